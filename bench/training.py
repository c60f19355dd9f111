"""Fine-tuning KoBART's shape at batch 16 on hulic, beside PyTorch."""

import random
import re
import time
from contextlib import nullcontext
from pathlib import Path

from .product import MINILM, malbeot, pairs, prompt, write_dialogues
from .workload import Workload

BATCH = 16


def examples_per_second(corpus: Path, out: Path, *flags: object) -> float:
    """As `train` reports it."""
    log = malbeot("train", corpus, "--out", out, "--force", "--public", *flags).stderr
    return float(re.findall(r"at ([\d.]+) examples/s", log)[0])


def pytorch(load: Workload, chosen: list[tuple[list[str], str]], best: bool, pure: bool = False) -> float:
    """Examples a second, after two steps of warm-up. `pure` keeps even the weights in bf16."""
    import torch
    from transformers import AutoTokenizer, BartForConditionalGeneration

    tokenizer = AutoTokenizer.from_pretrained(load.kobart)
    model = BartForConditionalGeneration.from_pretrained(
        load.kobart, dtype="bfloat16" if pure else "float32"
    ).train()
    optimiser = torch.optim.AdamW(model.parameters(), 5e-5, fused=best or None)
    examples = [(tokenizer(prompt(h)).input_ids, tokenizer(f" {reply}</s>").input_ids) for h, reply in chosen]
    if best:
        examples.sort(key=lambda example: len(example[0]) + len(example[1]))
    batches = [examples[at : at + BATCH] for at in range(0, len(examples), BATCH)]
    with torch.enable_grad():
        for step, batch in enumerate(batches[:2] + batches):
            if step == 2:
                started = time.perf_counter()
            inputs = tokenizer.pad({"input_ids": [ids for ids, _ in batch]}, return_tensors="pt")
            labels = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for _, ids in batch], True, -100)
            with torch.autocast("cpu", torch.bfloat16) if best and not pure else nullcontext():
                loss = model(**inputs, labels=labels).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
    return len(examples) / (time.perf_counter() - started)


def training(load: Workload) -> None:
    dialogues = random.Random(0).sample(load.hulic[1], 20)
    corpus, chosen = write_dialogues(load.work / "training.jsonl", dialogues), pairs(dialogues)
    flags = [
        "--base",
        load.kobart,
        "--embedder",
        MINILM,
        "--references",
        "none",
        "--holdout",
        0,
        "--epochs",
        1,
    ]
    ours = examples_per_second(corpus, load.work / "training", *flags)
    print(f"malbeot: {ours:.1f} examples/s on {len(chosen)} pairs")
    sample = random.Random(0).sample(chosen, 8 * BATCH)
    for name, rate in [
        ("f32", pytorch(load, sample, False)),
        ("bf16 autocast, length-grouped, fused AdamW", pytorch(load, chosen, True)),
        ("the same with bf16 weights, which lose small updates", pytorch(load, chosen, True, True)),
    ]:
        print(f"PyTorch {name}: {rate:.1f} examples/s; malbeot is {ours / rate:.2f}x")
