#!/usr/bin/env bash
# Trains the starter. Usage: models/starter/recipe.sh DATA OUT [more flags for `malbeot train`]
# DATA holds the public corpora named in README.md beside this file. PYTHON needs transformers.
set -euo pipefail
data=$1 out=$2
shift 2
root=$(cd "$(dirname "$0")/../.." && pwd)
malbeot=$root/target/release/malbeot
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$malbeot" convert --public "$root"/index/starter/*.{jsonl,csv} "$data"/chatbot-data.csv \
    "$data"/{xpersona-ko,hgtods-music,hgtods-concept}.jsonl > "$work/corpus.jsonl"
"${PYTHON:-python3}" "$root/scripts/starter_inputs.py" "$work" "$work/corpus.jsonl"
"$malbeot" train "$work"/{corpus,neutral}.jsonl --public --out "$out" --base "$work/base" \
    --embedder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 \
    --references random=55,true=20,none=25 --holdout 0 --half \
    --batch-size 32 --learning-rate 1e-3 --dropout 0 --steps "${STEPS:-4000}" "$@"
sed -i 's/"copy_bias": 0.0/"copy_bias": 16.0/' "$out/malbeot.json"
# Its index is built with the built-in embedder, which models trained from it inherit.
sed -i '0,/"embedder": ".*"/s//"embedder": "malbeot-ko-1"/' "$out/malbeot.json"
