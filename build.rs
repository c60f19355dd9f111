//! Makes the binary find libtorch by itself, with no environment variable set.

fn main() {
    let lib = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names libtorch's folder");
    // An RPATH, unlike a RUNPATH, also serves the libraries that libtorch loads. The first
    // place is where `make package` puts them.
    println!("cargo:rustc-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib/malbeot:{lib}");
    // No symbol of libtorch.so is used, but it is what loads the CUDA back end.
    println!("cargo:rustc-link-arg=-Wl,--no-as-needed,-ltorch");
    println!("cargo:rerun-if-changed=build.rs");
}
