#!/usr/bin/env bash
# Trains the built-in embedder. Usage: models/embedder/recipe.sh DATA OUT
# DATA holds the public corpora named in README.md beside this file. PYTHON needs transformers.
set -euo pipefail
data=$1 out=$2 python=${PYTHON:-python3}
root=$(cd "$(dirname "$0")/../.." && pwd)
questions=$root/models/embedder/questions
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

train() {
    "$root/target/release/malbeot" train --arch sbert --epochs 1 --holdout 0 \
        --teacher sentence-transformers/paraphrase-multilingual-mpnet-base-v2 "$@"
}
# A little of the earlier weights keeps what a later stage forgets.
average() {
    "$python" "$root/scripts/average_weights.py" "$@"
}

"$python" "$root/scripts/embedder_inputs.py" "$data" "$work"
train "$work/general" --base "$work/base" --learning-rate 1.2e-4 --dropout 0 --out "$work/1"
train "$work/customers" "$questions"{,,,} --base "$work/1" --learning-rate 1e-4 --dropout 0.05 --out "$work/2"
average "$work/mean" "$work/base:0.15" "$work/1:0.15" "$work/2:0.7"
train "$work/similarity" "$questions" --base "$work/mean" --learning-rate 5e-5 --dropout 0.1 --out "$work/3"
average "$out" "$work/base:0.075" "$work/1:0.075" "$work/3:0.85"
