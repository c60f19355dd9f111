"""How well an embedder's cosines rank pairs of sentences as people did: Spearman's correlation."""

import json

import numpy as np
from scipy.stats import spearmanr

from .product import EMBEDDER, MINILM, Json, Worker, probe
from .workload import Workload


def correlation(embedder: Worker, pairs: list[Json]) -> float:
    a, b = (np.array(embedder.ask("embed", texts=[pair[side] for pair in pairs])["vectors"]) for side in "ab")
    return float(100 * spearmanr((a * b).sum(1), [pair["score"] for pair in pairs]).statistic)


def similarity(load: Workload) -> None:
    korsts, klue = (
        [json.loads(line) for line in (load.data / f"pairs/{name}.jsonl").read_text().splitlines()]
        for name in ["korsts.test", "klue-sts.dev"]
    )
    print("| | KorSTS test | KLUE-STS dev | Without its paraKQC rows |\n|---|---|---|---|")
    for name in [EMBEDDER, MINILM]:
        with probe(name) as embedder:
            sets = [korsts, klue, [pair for pair in klue if "parakqc" not in pair["source"].lower()]]
            print(f"| {name} |", " | ".join(f"{correlation(embedder, pairs):.1f}" for pairs in sets), "|")
