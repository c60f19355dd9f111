"""The LSTM and the MTRNN beside the same models in PyTorch, which is given token ids.

PyTorch has no MTRNN, so ours races nn.RNN: the same weights and products, without the leak.
"""

import random
import time
from functools import cache, partial
from pathlib import Path
from typing import Any

from .clients import send
from .product import Json, Server, probe, read_dialogues, write_dialogues
from .race import HEADER, Run, race
from .second_paper import CELLS, DEFAULT_RATE, model, sides
from .training import examples_per_second
from .workload import Workload

BATCH = 64
Ids = dict[str, list[int]]


def kinds() -> list[str]:
    """Where the CPU lacks bf16, PyTorch would take minutes to show that it is the slowest."""
    import torch

    return ["float32", *["bfloat16"] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]


def serve(load: Workload, name: str, folder: Path, inputs: list[str], ids: Ids) -> None:
    import torch

    from .recurrent import Seq2Seq

    @cache
    def peer(kind: str) -> Any:
        network = Seq2Seq(folder).eval()
        if kind == "int8":
            return torch.ao.quantization.quantize_dynamic(network, {torch.nn.LSTM, torch.nn.Linear})
        return network.to(getattr(torch, kind))

    def generate(kind: str, clients: int, bodies: list[Json]) -> float:
        network, started = peer(kind), time.perf_counter()
        with torch.inference_mode():
            for at in range(0, len(bodies), clients):
                prompts = [ids[body["history"][0]] for body in bodies[at : at + clients]]
                network.generate(prompts, bodies[at]["max_tokens"])
        return time.perf_counter() - started

    def through_http(port: int, clients: int, bodies: list[Json]) -> float:
        return send(port, bodies, clients).seconds

    for clients, count, tokens in [(1, 200, 10), (32, 1920, 10), (32, 576, 40)]:
        with Server("--model", folder) as server:
            settings: dict[str, Run] = {kind: partial(generate, kind, clients) for kind in [*kinds(), "int8"]}
            bodies = (load.forced([text], tokens) for text in inputs)
            ours, title = (
                partial(through_http, server.port, clients),
                f"{name}, {tokens} tokens, {clients} at once",
            )
            race(title, ours, {"PyTorch": settings}, bodies, count, clients > 1)


def train(load: Workload, name: str, folder: Path, dialogues: list[list[str]], ids: Ids) -> None:
    """Each of our rounds is a new process, where PyTorch stays warm."""
    import torch

    from .recurrent import Seq2Seq

    def ours(chosen: list[list[str]]) -> float:
        corpus = write_dialogues(load.work / "rnn-speed.jsonl", chosen)
        flags = [
            "--base",
            folder,
            "--references",
            "none",
            "--batch-size",
            BATCH,
            "--epochs",
            1,
            "--holdout",
            0,
        ]
        return len(chosen) / examples_per_second(corpus, load.work / "rnn-speed", *flags)

    network = Seq2Seq(folder).train()
    optimiser = torch.optim.Adam(network.parameters(), 5e-5, fused=True)

    def theirs(kind: str, chosen: list[list[str]]) -> float:
        examples = sorted(((ids[q], [0, *ids[a], 0]) for q, a in chosen), key=lambda e: len(e[0]) + len(e[1]))
        started = time.perf_counter()
        for at in range(0, len(examples), BATCH):
            with torch.enable_grad(), torch.autocast("cpu", torch.bfloat16, kind == "bfloat16"):
                loss = network.loss(*map(list, zip(*examples[at : at + BATCH], strict=True)))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return time.perf_counter() - started

    settings: dict[str, Run] = {kind: partial(theirs, kind) for kind in kinds()}
    race(f"{name}, training at batch {BATCH}", ours, {"PyTorch": settings}, iter(dialogues), 24 * BATCH, True)


def rnn(load: Workload) -> None:
    dialogues = read_dialogues(load.data / "chatbot-data.csv")
    texts = [text for turns in dialogues for text in turns]
    random.Random(0).shuffle(dialogues)
    corpus, _ = sides(load)
    folders = {name: model(load, corpus, CELLS[name], DEFAULT_RATE) for name in ("LSTM", "MTRNN (3,4)")}
    with probe(folders["LSTM"]) as ours:
        tokens = ours.ask("texts", texts=texts)
    ids = {text: each for text, (each, _) in zip(texts, tokens, strict=True)}
    restored = sum(text == again for text, (_, again) in zip(texts, tokens, strict=True))
    print(f"{restored} of {len(texts)} sentences are restored from their morphemes.\n\n{HEADER}")
    for name, folder in folders.items():
        serve(load, name, folder, list(dict.fromkeys(turns[0] for turns in dialogues)), ids)
        train(load, name, folder, dialogues, ids)
