use std::process::ExitCode;

/// Activations come and go at every layer; mimalloc reuses them, and backs weights with huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    malbeot::cli::main()
}
