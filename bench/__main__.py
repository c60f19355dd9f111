"""Runs benchmarks, and prints their results as Markdown. Nothing else should be running."""

import argparse
from pathlib import Path

from . import (
    behaviour,
    faq,
    paper,
    privacy,
    quality,
    retrieval,
    rnn_speed,
    scale,
    second_paper,
    serving,
    similarity,
    starter,
    stress,
    training,
)
from .product import ROOT
from .workload import Workload

SPEED = [
    serving.generation,
    serving.instructions,
    serving.embedding,
    behaviour.curve,
    behaviour.server,
    quality.quality,
    quality.drafting,
]
OTHERS = [
    serving.core,
    training.training,
    paper.korean,
    paper.english,
    paper.styles,
    starter.copying,
    retrieval.retrieval,
    faq.intents,
    faq.fields,
    faq.near,
    faq.shop,
    faq.sheet_size,
    similarity.similarity,
    privacy.private,
    privacy.safety,
    privacy.screening,
    scale.scale,
    second_paper.table2,
    rnn_speed.rnn,
    stress.overload,
    stress.soak,
]
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in SPEED + OTHERS}

parser = argparse.ArgumentParser("make bench FLAGS=", description=__doc__)
parser.add_argument("data", type=Path, help="the folder of public corpora that bench/README.md lists")
parser.add_argument("names", nargs="*", help=f"of {', '.join(BENCHMARKS)}; by default the first {len(SPEED)}")
parser.add_argument("--work", type=Path, default=ROOT / "target/bench", help="where models are kept")
arguments = parser.parse_args()
arguments.work.mkdir(parents=True, exist_ok=True)
workload = Workload(arguments.data.resolve(), arguments.work.resolve())
for benchmark in [BENCHMARKS[name] for name in arguments.names] or SPEED:
    print(f"\n## {benchmark.__name__}\n", flush=True)
    benchmark(workload)
