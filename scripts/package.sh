#!/usr/bin/env bash
# Packs the built binary with the libraries that it loads into target/malbeot.tar.gz.
set -euo pipefail
cd "$(dirname "$0")/.."
binary=target/release/malbeot
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/malbeot
mkdir -p "$root"/{bin,lib/malbeot,share/completions,share/licenses}

loaded=$(ldd "$binary" | awk '$3 ~ /^\// { print $3 }')
torch=$(dirname "$(grep '/libtorch_cpu\.so' <<< "$loaded")")
if grep -q '/libcudart' <<< "$loaded"; then
    echo "error: this build uses pip's libtorch, which brings CUDA; package one from a conda client" >&2
    exit 1
fi
# Everything but the system's C library; and MKL, which loads its parts for the CPU at run time.
{ grep "^$torch/" <<< "$loaded"; find "$torch" -regextype egrep -regex \
    '.*/libmkl_(core|def|mc3|avx2|avx512|avx10|intel_lp64|intel_thread|gnu_thread|vml_[a-z0-9]+)\.so\.[0-9]+'; } |
    xargs -d '\n' realpath | sort -u | xargs -d '\n' cp --dereference --target-directory "$root/lib/malbeot"
# One library may be asked for under several names.
find "$torch/" -maxdepth 1 -type l -name '*.so*' -exec cp --no-dereference --target-directory "$root/lib/malbeot" {} +
find "$root/lib/malbeot" -xtype l -delete
cp "$binary" "$root/bin"
for shell in bash zsh fish; do "$binary" completions $shell > "$root/share/completions/malbeot.$shell"; done
cp LICENSE README.md "$root"
cp models/starter/NOTICE "$root/share/licenses/starter"
for model in embedder faq classifiers; do
    cp "models/$model/README.md" "$root/share/licenses/$model.md"
done
# conda keeps each package's licence beside its unpacked copy.
sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$torch"/../conda-meta/*.json | while read -r package; do
    [ ! -d "$package/info/licenses" ] || cp -r "$package/info/licenses" "$root/share/licenses/$(basename "$package")"
done
tar --create --use-compress-program 'gzip -1' --owner 0 --group 0 --file target/malbeot.tar.gz --directory "$work" malbeot
echo target/malbeot.tar.gz
