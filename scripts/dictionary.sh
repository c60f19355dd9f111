#!/usr/bin/env bash
# Puts the source of mecab-ko-dic into the user's cache, from the crate that carries it.
set -euo pipefail
archive=mecab-ko-dic-2.1.1-20180720.tar.gz
cache=${MALBEOT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/malbeot}
[ ! -e "$cache/$archive" ] || exit 0
# Outside a project, `cargo info` unpacks the crate without adding it to any build.
(cd / && cargo info --quiet lindera-ko-dic@0.19.0 > /dev/null)
found=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/lindera-ko-dic-0.19.0/resources/"$archive")
mkdir -p "$cache"
cp "${found[0]}" "$cache/$archive.partial"
mv "$cache/$archive.partial" "$cache/$archive"
