"""Models and helpers that several tests share."""

import json
import os
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import BartConfig, BartModel

from bench.product import MINILM, ROOT, malbeot, read_dialogues

torch.set_grad_enabled(False)
CORPUS = ROOT / "index/starter/casual.jsonl"


class Logits(torch.nn.Module):
    """The signature that a TorchScript generator has."""

    def __init__(self, bart, scale=1.0):
        super().__init__()
        self.bart, self.scale = bart, scale

    def forward(self, input_ids, attention_mask, decoder_input_ids):
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        return self.bart(**inputs, decoder_input_ids=decoder_input_ids, use_cache=False).logits * self.scale


def trace(bart, scale=1.0):
    ids, mask = torch.arange(10, 24).view(2, 7), torch.ones(2, 7, dtype=torch.long)
    mask[1, -2:] = 0
    return torch.jit.trace(Logits(bart, scale).eval(), (ids, mask, ids[:, :4]), check_trace=False)


def logit_gap(probe, bart, examples, scratch):
    """The largest difference between our logits and those of transformers."""
    probe.ask("logits", examples=examples, out=str(scratch / "logits"))
    theirs = [
        bart(torch.tensor([p]), decoder_input_ids=torch.tensor([r[:-1]])).logits[0] for p, r in examples
    ]
    return np.abs(np.fromfile(scratch / "logits", np.float32) - torch.cat(theirs).numpy().ravel()).max()


def like_kobarts_tokenizer():
    """KoBART's pipeline and special tokens, with a vocabulary learnt from the starter's corpus."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC()])
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = ["<s>", "</s>", "<usr>", "<pad>", "<sys>", "<unk>", "<mask>"]
    special += [f"<unused{n}>" for n in range(10)] + ["^^", "ㅠㅠ", "BI", "😂"]
    texts = [text for turns in read_dialogues(CORPUS) for text in turns] + ["먹었엉 ㅋㅋ 큐 G 세일 슬퍼"]
    texts = [unicodedata.normalize("NFKC", text) for text in texts]
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=1500, special_tokens=special))
    return tokenizer


@pytest.fixture(scope="session")
def kobart(tmp_path_factory):
    """Random weights saved as a BartModel. With KOBART_FILES naming a folder that has KoBART's
    config.json and tokenizer.json it has those; otherwise small ones of the same kind."""
    folder = tmp_path_factory.mktemp("kobart")
    if real := os.environ.get("KOBART_FILES"):
        config = BartConfig.from_pretrained(real)
        shutil.copyfile(Path(real) / "tokenizer.json", folder / "tokenizer.json")
    else:
        like_kobarts_tokenizer().save(str(folder / "tokenizer.json"))
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 160}
        shape = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        ids = {f"{name}_token_id": 1 for name in ("bos", "eos", "decoder_start", "forced_eos")}
        config = BartConfig(vocab_size=1500, d_model=96, pad_token_id=3, **shape, **ids)
    torch.manual_seed(0)
    BartModel(config).save_pretrained(folder)
    assert json.loads((folder / "config.json").read_text())["architectures"] == ["BartModel"]
    return folder


@pytest.fixture(scope="session")
def trained(kobart, tmp_path_factory):
    """What `train` writes from it."""
    out = tmp_path_factory.mktemp("trained") / "model"
    flags = ["--base", kobart, "--embedder", MINILM, "--steps", 3, "--holdout", 0]
    malbeot("train", CORPUS, "--public", "--out", out, *flags)
    return out
