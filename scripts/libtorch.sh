#!/usr/bin/env bash
# Prints libtorch's folder, after fetching it into the user's cache if it is not there.
# Usage: libtorch.sh [cpu|cuda]. A conda client gives the small CPU build; pip's brings CUDA.
set -euo pipefail
version=2.13.0
cache=${MALBEOT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/malbeot}
from_conda=$cache/libtorch-$version
from_pip=$cache/pytorch-$version
conda=$(type -P micromamba mamba conda | head -n 1 || true)

if [ "${1:-cpu}" = cpu ] && [ -e "$from_conda/.whole" ]; then
    echo "$from_conda"
elif [ -e "$from_pip/.whole" ]; then
    echo "$from_pip/torch"
elif [ "${1:-cpu}" = cpu ] && [ -n "$conda" ]; then
    echo "Fetching libtorch $version into $from_conda, which is done once" >&2
    build=cpu_generic
    [ "$(uname -m)" != x86_64 ] || build=cpu_mkl
    rm -rf "$from_conda"
    "$conda" create --yes --prefix "$from_conda" --override-channels --channel conda-forge \
        "libtorch=$version=$build*" >&2
    touch "$from_conda/.whole"
    echo "$from_conda"
elif python3 -m pip --version > /dev/null 2>&1; then
    echo "Fetching PyTorch $version (several GB) into $from_pip, which is done once" >&2
    rm -rf "$from_pip"
    python3 -m pip install --no-compile --target "$from_pip" "torch==$version" >&2
    touch "$from_pip/.whole"
    echo "$from_pip/torch"
else
    echo "error: fetching libtorch needs micromamba, mamba, conda or pip; or set LIBTORCH to libtorch $version" >&2
    exit 1
fi
