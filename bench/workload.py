"""The models and requests that the benchmarks use. Models are made once, and kept in a work folder."""

import random
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from .product import MINILM, Json, malbeot, pairs, prompt, read_dialogues, write_dialogues


@dataclass
class Workload:
    data: Path
    work: Path

    @cached_property
    def hulic(self) -> tuple[list[list[str]], list[list[str]]]:
        """Dialogues to index, and others to ask."""
        dialogues = read_dialogues(self.data / "hulic.jsonl")
        return dialogues[::2], dialogues[1::2]

    @cached_property
    def kobart(self) -> Path:
        """KoBART's shape and tokenizer with random weights, as `train` writes it, with an index of hulic."""
        base, out = self.work / "kobart-base", self.work / "kobart"
        if not out.exists():
            import torch
            from transformers import BartConfig, BartModel

            torch.manual_seed(0)
            BartModel(BartConfig.from_pretrained(self.data / "kobart")).save_pretrained(base)
            shutil.copyfile(self.data / "kobart/tokenizer.json", base / "tokenizer.json")
            corpus = write_dialogues(self.work / "indexed.jsonl", self.hulic[0])
            flags = ["--embedder", MINILM, "--references", "retrieved=1", "--steps", 1, "--holdout", 0]
            malbeot("train", corpus, "--public", "--base", base, "--out", out, *flags)
        return out

    def trained(self, corpus: str, name: str, *flags: object) -> Path:
        out = self.work / f"{Path(corpus).stem}-{name}"
        if not out.exists():
            malbeot("train", self.data / corpus, "--public", "--out", out, *flags)
        return out

    def index(self, dialogues: list[list[str]], out: Path, *flags: object) -> Path:
        corpus = write_dialogues(out.with_suffix(".jsonl"), dialogues)
        malbeot("index", corpus, "--public", "--out", out, "--force", *flags)
        return out

    def english_model(self, references: str = "robust") -> Path:
        """facebook/bart-base fine-tuned on xpersona-en."""
        flags = [
            "--base",
            "facebook/bart-base",
            "--embedder",
            MINILM,
            "--epochs",
            1,
            "--references",
            references,
        ]
        return self.trained("xpersona-en.jsonl", references, *flags)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self.kobart / "tokenizer.json"))

    def forced(self, history: list[str], tokens: int) -> Json:
        return {"history": history, "min_tokens": tokens, "max_tokens": tokens}

    def sized(self, tokens_in: int, tokens_out: int) -> Iterator[Json]:
        """Runs of hulic's words whose prompts have exactly so many tokens."""
        words = (word for turns in self.hulic[1] for turn in turns for word in turn.split())
        text = ""
        for word in words:
            text = f"{text} {word}".strip()
            count = len(self.tokenizer.encode(prompt([text])).ids)
            if count == tokens_in:
                yield self.forced([text], tokens_out)
            if count >= tokens_in:
                text = ""

    def real(self) -> Iterator[Json]:
        """hulic's histories, no two of which share a turn, each forced to its true reply's length and
        one more token for the end."""
        chosen = [pair for turns in self.hulic[1] for pair in pairs([turns])[1::2]]
        random.Random(0).shuffle(chosen)
        for history, reply in chosen:
            yield self.forced(history, len(self.tokenizer.encode(reply).ids) + 1)

    def english(self) -> Iterator[Json]:
        """xpersona-en's histories, with free lengths."""
        chosen = pairs(read_dialogues(self.data / "xpersona-en.jsonl"))
        random.Random(0).shuffle(chosen)
        return ({"history": history} for history in dict.fromkeys(tuple(h) for h, _ in chosen))
