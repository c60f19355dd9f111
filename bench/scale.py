"""An index at the paper's scale, and hnswlib on the same vectors. SIZES=7500,75000 runs fewer."""

import json
import os
import random
import shutil
import statistics
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .clients import send
from .product import Server, pairs, probe, read_dialogues
from .retrieval import search
from .workload import Workload

CORPORA = [
    "hulic.jsonl",
    "hgtods-manual.jsonl",
    "hgtods-music.jsonl",
    "smilestyle.jsonl",
    "xpersona-ko.jsonl",
]
REPLIES = 5
# hnswlib stores each context whole, in f32: 7.7 kB.
HNSWLIB_MOST = 75_000


def varied(real: list[list[str]], seed: int) -> Iterator[list[str]]:
    """Runs of real dialogues, in which most turns take their second half from another turn."""
    rng, turns = random.Random(seed), [turn.split() for dialogue in real for turn in dialogue]
    exchanges = [dialogue[at : at + 2] for dialogue in real for at in range(0, len(dialogue) - 1, 2)]

    def vary(turn: str) -> str:
        words, other = turn.split(), rng.choice(turns)
        return (
            turn
            if rng.random() < 0.4
            else " ".join(words[: (len(words) + 1) // 2] + other[len(other) // 2 :])
        )

    while True:
        start = rng.randrange(len(exchanges) - REPLIES)
        yield [vary(turn) for exchange in exchanges[start : start + REPLIES] for turn in exchange]


def beside_hnswlib(index: Path, histories: list[list[str]], recall: float) -> str:
    """On our vectors, weighted and concatenated. Its breadth grows until its recall is ours."""
    import hnswlib

    def concatenated(records: Path, listed: Any) -> Any:
        stored = np.fromfile(records, [("scale", "<f4"), ("bytes", "i1", 640)])
        turns = np.vstack([stored["bytes"] * stored["scale"][:, None], np.zeros((1, 640), np.float32)])
        return (turns[listed] * np.sqrt(np.array([[0.7], [0.2], [0.1]], np.float32))).reshape(len(listed), -1)

    contexts = json.loads((index / "entries.json").read_text())["contexts"]
    vectors = concatenated(index / "turns.bin", [(context["turns"] + [-1, -1])[:3] for context in contexts])
    with probe(index) as ours:
        ours.ask(
            "records", texts=[text for history in histories for text in history[::-1]], out=f"{index}.bin"
        )
    queries = concatenated(Path(f"{index}.bin"), np.arange(3 * len(histories)).reshape(-1, 3))
    best = (queries @ vectors.T).max(1)
    started, graph = time.perf_counter(), hnswlib.Index("ip", vectors.shape[1])
    graph.init_index(len(vectors), M=16, ef_construction=96)
    graph.add_items(vectors)
    built = time.perf_counter() - started
    for breadth in (16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024):
        graph.set_ef(breadth)
        seconds, hits = [], 0
        for query, score in zip(queries, best, strict=True):
            started = time.perf_counter()
            distance = graph.knn_query(query, num_threads=1)[1][0, 0]
            seconds.append(time.perf_counter() - started)
            hits += 1 - distance > score - 1e-4
        if hits / len(queries) >= recall:
            break
    return f"linked in {built:.0f} s, {vectors.nbytes / 1e6:.0f} MB of vectors, {spread(seconds)} ms, recall {hits / len(queries):.3f}"


def spread(seconds: list[float]) -> str:
    return f"{1e3 * statistics.median(seconds):.2f} / {1e3 * statistics.quantiles(seconds, n=100)[-1]:.2f}"


def scale(load: Workload) -> None:
    real = [turns for name in CORPORA for turns in read_dialogues(load.data / name)]
    # The queries come from dialogues of which the index has no turn.
    indexed = [turns for at, turns in enumerate(real) if at % 10]
    histories = [history for history, _ in pairs(real[::10]) if len(history) == 3]
    histories = random.Random(0).sample(histories, 500)
    print("| Contexts | Distinct turns | Built | Ready | Resident | Search p50 / p99 | Recall | hnswlib |")
    print("|---|---|---|---|---|---|---|---|")
    for size in map(int, os.environ.get("SIZES", "7500,75000,750000").split(",")):
        index, built = load.work / f"scale-{size}", load.work / f"scale-{size}.seconds"
        if not built.exists():
            shutil.rmtree(index, ignore_errors=True)
            dialogues = list(islice(varied(indexed, 0), size // REPLIES))
            started = time.perf_counter()
            load.index(dialogues, index)
            built.write_text(f"{time.perf_counter() - started:.0f}")
        with Server("--index", index) as server:
            send(server.port, [{"history": history} for history in histories], 8)
            count = server.call("/info")[1]["indexes"][0]["contexts"]
            serving = f"{server.seconds_to_start:.1f} s | {server.megabytes():.0f} MB"
        found, exact = search(index, histories), search(index, histories, exact=True)
        recall = statistics.mean(a["context"] == b["context"] for a, b in zip(found, exact, strict=True))
        peer = beside_hnswlib(index, histories, recall) if size <= HNSWLIB_MOST else ""
        turns, seconds = (index / "turns.bin").stat().st_size // 644, spread([f["seconds"] for f in found])
        print(
            f"| {count:,} | {turns:,} | {built.read_text()} s | {serving} | {seconds} ms | {recall:.3f} | {peer} |",
            flush=True,
        )
