"""The second paper's Table 2 and Table 3 on chatbot-data, and its LSTM's speed beside PyTorch."""

import json
import random
import re
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

from .clients import send
from .product import Json, Server, malbeot, probe, read_dialogues, write_dialogues
from .race import HEADER, Run, race
from .workload import Workload

CELLS = {"LSTM": ["lstm"], "MTRNN (2,3)": ["mtrnn", "--tau", "2,3"], "MTRNN (3,4)": ["mtrnn", "--tau", "3,4"]}
RATES = ["1e-3", "3e-3"]
EPOCHS = 3


def sides(load: Workload) -> list[Path]:
    """A fifth of the inputs are for the test alone. `train` holds out its validation from the rest."""
    dialogues = read_dialogues(load.data / "chatbot-data.csv")
    test = set(random.Random(0).sample(sorted({turns[0] for turns in dialogues}), len(dialogues) // 5))
    return [
        write_dialogues(
            load.work / f"chatbot-{name}.jsonl", [turns for turns in dialogues if (turns[0] in test) == side]
        )
        for name, side in (("training", False), ("test", True))
    ]


def model(load: Workload, corpus: Path, arch: list[str], rate: str) -> Path:
    return load.trained(
        str(corpus), f"{arch[-1]}-{rate}", "--arch", *arch, "--learning-rate", rate, "--epochs", EPOCHS
    )


def validation_loss(folder: Path) -> float:
    return float(json.loads((folder / "malbeot.json").read_text())["training"]["held_out_loss"])


def table2(load: Workload) -> None:
    training, test = sides(load)
    index = load.index(read_dialogues(training), load.work / "chatbot-index")
    rows, samples = {}, {}
    for name, arch in CELLS.items():
        losses = {rate: validation_loss(model(load, training, arch, rate)) for rate in RATES}
        rate = min(losses, key=losses.__getitem__)
        flags = ["--model", model(load, training, arch, rate), "--index", index, "--json"]
        result = json.loads(malbeot("eval", test, *flags).stdout)
        *others, own = result["served"]["tables"][0]["rows"]
        rows[f"{name}, rate {rate}"], samples[name] = own, result["samples"]
        print(f"{name}: validation loss {losses}; {result['served']['replies']} test replies")
    print("\n| By morpheme | BLEU-1 | BLEU-2 | BLEU-3 | BLEU-4 |\n|---|---|---|---|---|")
    for name, row in (rows | {row["name"]: row for row in others}).items():
        print(
            f"| {name} |",
            " | ".join(f"{s['value']:.1f} ±{(s['high'] - s['low']) / 2:.1f}" for s in row["bleu"]),
            "|",
        )
    print("\n| Input | True reply |", " | ".join(CELLS), "|\n|---|---|---|---|---|")
    for each in zip(*samples.values(), strict=True):
        print(
            "|",
            " | ".join([each[0]["history"][-1], each[0]["truth"], *(sample["reply"] for sample in each)]),
            "|",
        )


def lstm(load: Workload) -> None:
    """PyTorch is given token ids, and its time leaves out tokenising and HTTP, which ours has."""
    import torch

    from .recurrent import Seq2Seq

    training, test = sides(load)
    folder, dialogues = model(load, training, ["lstm"], RATES[0]), read_dialogues(test)
    everything = read_dialogues(load.data / "chatbot-data.csv")
    with probe(folder) as ours:
        tokens = ours.ask("texts", texts=(texts := [text for turns in everything for text in turns]))
    ids = {text: each for text, (each, _) in zip(texts, tokens, strict=True)}
    restored = sum(text == again for text, (_, again) in zip(texts, tokens, strict=True))
    print(f"{restored} of {len(texts)} sentences are restored from their morphemes.\n\n{HEADER}")

    @cache
    def peer(kind: str) -> Any:
        network = Seq2Seq(folder).eval()
        return (
            torch.ao.quantization.quantize_dynamic(network, {torch.nn.LSTM, torch.nn.Linear})
            if kind == "int8"
            else network.to(getattr(torch, kind))
        )

    def generate(kind: str, clients: int, bodies: list[Json]) -> float:
        network, started = peer(kind), time.perf_counter()
        with torch.inference_mode():
            for at in range(0, len(bodies), clients):
                network.generate([ids[body["history"][0]] for body in bodies[at : at + clients]], 10)
        return time.perf_counter() - started

    def through_http(port: int, clients: int, bodies: list[Json]) -> float:
        return send(port, bodies, clients).seconds

    for clients, count in [(1, 60), (32, 384)]:
        with Server("--model", folder) as server:
            settings: dict[str, Run] = {
                kind: partial(generate, kind, clients) for kind in ("float32", "bfloat16", "int8")
            }
            bodies = (load.forced(turns[:1], 10) for turns in dialogues)
            race(
                f"LSTM, 10 tokens, {clients} at once",
                partial(through_http, server.port, clients),
                {"PyTorch": settings},
                bodies,
                count,
                clients > 1,
            )

    flags = ["--base", folder, "--references", "none", "--batch-size", 64, "--epochs", 1, "--holdout", 0]
    log = malbeot("train", test, "--out", load.work / "lstm-speed", "--force", *flags).stderr
    print("\nTraining at batch 64: malbeot", re.findall(r"at ([\d.]+ examples/s)", log)[0])
    examples = sorted(
        ((ids[q], [0, *ids[a], 0]) for q, a in dialogues), key=lambda pair: len(pair[0]) + len(pair[1])
    )
    for bf16 in (False, True):
        network = Seq2Seq(folder).train()
        optimiser, started = torch.optim.Adam(network.parameters(), fused=True), time.perf_counter()
        for at in range(0, len(examples), 64):
            with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16, bf16):
                loss = network.loss(*map(list, zip(*examples[at : at + 64], strict=True)))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        print(
            f"PyTorch {'bf16' if bf16 else 'f32'}: {len(examples) / (time.perf_counter() - started):.0f} examples/s"
        )
