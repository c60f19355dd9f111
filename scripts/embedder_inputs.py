"""Writes what the built-in embedder is trained from: its base, and the files of its three stages.

The base is the multilingual MiniLM with only the tokens that Korean chat needs.
Usage: embedder_inputs.py DATA OUT
"""

import json
import random
import re
import shutil
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LATIN_TOKENS = 7000
HANJA_TOKENS = 300
# KLUE-STS has no test set with scores, so its dev set is the test, and these training rows are for choices.
KLUE_VALIDATION_ROWS = 500
Row = dict[str, Any]


def read(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def write(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def kept_tokens(vocabulary: list[tuple[str, float]], uses: Counter[int]) -> list[int]:
    """All Hangul, short numbers, single signs and emoji, and the commonest Latin tokens and Hanja."""

    def matching(pattern: str) -> list[int]:
        found = [row for row, (token, _) in enumerate(vocabulary) if re.fullmatch(pattern, token)]
        return sorted(found, key=lambda row: (-uses[row], -vocabulary[row][1]))

    signs = "[!-\u00ff\u2010-\u27bf\u3000-\u303f\U0001f300-\U0001faff]"
    return sorted(
        {0, 1, 2, 3, len(vocabulary) - 1}
        | set(matching(f".*[가-힣\u1100-\u11ff].*|▁?(?:{signs}|[0-9]{{1,3}}|20[0-3][0-9]|[0-9]0+|[.!?~^]+)?"))
        | set(matching("▁?[A-Za-z]{2,}")[:LATIN_TOKENS])
        | set(matching("[\u4e00-\u9fff]")[:HANJA_TOKENS])
    )


def missing_syllables(rows: dict[str, int]) -> dict[str, int]:
    """Each everyday syllable that the MiniLM lacks, with the row of the known one that is most like it."""
    known = [ord(token) - 0xAC00 for token in rows if re.fullmatch("[가-힣]", token)]
    missing = {}
    for high in range(0xB0, 0xC9):
        for low in range(0xA1, 0xFF):
            if (syllable := bytes([high, low]).decode("euc-kr")) not in rows:
                code = ord(syllable) - 0xAC00
                nearest = min(
                    known, key=lambda k: (k // 588 != code // 588, abs(k // 28 - code // 28), k % 28)
                )
                missing[syllable] = rows[chr(0xAC00 + nearest)]
    return missing


def write_base(texts: list[str], out: Path) -> None:
    source = Path(snapshot_download(MINILM, allow_patterns=["*.json", "model.safetensors"]))
    (out / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name in ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]:
        shutil.copyfile(source / name, out / name)

    encodings = Tokenizer.from_file(str(source / "tokenizer.json")).encode_batch(texts)
    uses = Counter(token for encoding in encodings for token in encoding.ids)
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    *rows, mask = kept_tokens(vocabulary, uses)
    added = missing_syllables({vocabulary[row][0]: row for row in rows})
    rarest = min(score for _, score in vocabulary)
    entries = [vocabulary[row] for row in rows] + [[token, rarest] for token in added] + [vocabulary[mask]]
    tokenizer["model"]["vocab"] = entries
    tokenizer["added_tokens"][-1]["id"] = len(entries) - 1
    (out / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False))
    special = {"cls": "<s>", "sep": "</s>", "pad": "<pad>", "unk": "<unk>", "mask": "<mask>"}
    settings = {f"{role}_token": token for role, token in special.items()}
    settings |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    (out / "tokenizer_config.json").write_text(json.dumps(settings | {"model_max_length": 128}, indent=2))

    weights = {k: v for k, v in load_file(source / "model.safetensors").items() if v.is_floating_point()}
    name = "embeddings.word_embeddings.weight"
    weights[name] = weights[name][torch.tensor([*rows, *added.values(), mask])]
    save_file(weights, out / "model.safetensors")
    config = json.loads((source / "config.json").read_text()) | {"vocab_size": len(entries)}
    (out / "config.json").write_text(json.dumps(config, indent=2))


def translations(pairs: list[tuple[str, str]]) -> list[Row]:
    return [{"a": a, "b": b, "label": "translation"} for a, b in pairs]


def main(data: Path, out: Path) -> None:
    rng = random.Random(0)
    sets = {path.name.removesuffix(".jsonl"): read(path) for path in sorted((data / "pairs").glob("*.jsonl"))}

    def pairs(name: str, count: int | None = None) -> list[tuple[str, str]]:
        rows = rng.sample(sets[name], count) if count else sets[name]
        return [(row["a"], row["b"]) for row in rows]

    def itself(texts: list[str], count: int) -> list[tuple[str, str]]:
        return [(text, text) for text in rng.sample(sorted(set(texts)), count)]

    def sentences(name: str) -> list[str]:
        return [text for pair in pairs(name) for text in pair]

    def inference(premises: int) -> list[Row]:
        chosen = set(rng.sample(sorted({row["a"] for row in sets["klue-nli.train"]}), premises))
        return [row for row in sets["klue-nli.train"] if row["a"] in chosen]

    def requests(count: int) -> list[Row]:
        """StyleKQC's groups, with those of one topic and speech act as each other's negatives."""
        rows = rng.sample(sets["stylekqc.train"], len(sets["stylekqc.train"]))
        chosen = set(rng.sample(sorted({row["group"] for row in rows}), count))
        return [row | {"topic": f"{row['topic']}-{row['act']}"} for row in rows if row["group"] in chosen]

    english = [b for name in sets if ".ko-en" in name for _, b in pairs(name)]
    write_base(english + sentences("korsts.train") + sentences("klue-sts.train"), out / "base")

    dialogues = read(data / "krdict-dialogues.jsonl")
    spoken = [turn["content"] for dialogue in dialogues for turn in dialogue["messages"]]
    spoken += (data / "3i4k.txt").read_text().splitlines()
    korean = spoken + [
        t for name in ["korsts.train", "klue-sts.train", "klue-nli.train"] for t in sentences(name)
    ]
    starts = Counter(
        word[:end] for text in korean for word in text.split() for end in range(1, len(word) + 1)
    )
    words = [(row["a"], row["en"]) for row in sets["krdict-words"] if row.get("en")]
    used = [pair for pair in words if starts[pair[0].removesuffix("다").removesuffix("하")] >= 1]
    common = [pair for pair in used if starts[pair[0].removesuffix("다").removesuffix("하")] >= 10]
    parallel = pairs("tatoeba.ko-en") + pairs("jhe.ko-en")
    klue = rng.sample(sets["klue-sts.train"], len(sets["klue-sts.train"]))
    write(out / "klue-sts.validation.jsonl", klue[:KLUE_VALIDATION_ROWS])
    klue = klue[KLUE_VALIDATION_ROWS:]

    general = {
        "words": translations(used * 2 + common),
        "definitions": translations(pairs("krdict-definitions.ko-en", 20_000)),
        "parallel": translations(parallel * 2 + pairs("stylekqc.ko-en.train", 5000)),
        "korean": translations(
            itself(sentences("korsts.train"), 10_000) * 2
            + itself(sentences("klue-nli.train"), 6000)
            + itself(spoken, 10_000)
        ),
        "english": translations(itself([b for _, b in parallel], 3000)),
        "korsts": sets["korsts.train"],
        "klue-sts": klue,
        "klue-nli": inference(5000),
        "synonyms": sets["krdict-synonyms"],
        "requests": requests(600),
    }
    customers = {
        "words": translations(rng.sample(common, 4000)),
        "sentences": translations(rng.sample(parallel, 1500) + itself(sentences("korsts.train"), 2000)),
        "korsts": sets["korsts.train"],
        "klue-sts": klue[: len(klue) // 2],
        "klue-nli": inference(1000),
        "requests": requests(400),
        "phrases": rng.sample(sets["sae4k"], 1000),
    }
    similarity = {
        "korsts": sets["korsts.train"] * 4,
        "klue-sts": klue,
        "sentences": translations(itself(sentences("korsts.train"), 10_000)),
    }
    for stage, files in [("general", general), ("customers", customers), ("similarity", similarity)]:
        for name, rows in files.items():
            write(out / stage / f"{name}.jsonl", rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
