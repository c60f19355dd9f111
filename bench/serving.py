"""Generation and embedding, beside CTranslate2, OpenVINO, ONNX Runtime and transformers."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .clients import send
from .product import MINILM, Json, Server, Worker, probe
from .race import HEADER, Run, race
from .workload import Workload

CORES = len(os.sched_getaffinity(0))
DTYPE = "bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32"
QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "PYTHONWARNINGS": "ignore"}
# What holds us, oneDNN, MKL and CTranslate2's own loops to an instruction set.
LIMITS = ["MALBEOT_MAX_ISA", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA"]
ISAS = {
    "AVX-512 VNNI": ["avx512-vnni", "AVX512_CORE_VNNI", "AVX512_E1", "AVX512"],
    "AVX2": ["avx2", *["AVX2"] * 3],
}


def peer_worker(env: dict[str, str]) -> Worker:
    return Worker(sys.executable, "-m", "bench.peers", env=QUIET | env)


def settings(peer: str, clients: int) -> list[Json]:
    batches = [1] if clients == 1 else [clients // 2, clients]
    if peer == "ctranslate2":
        layouts = [(1, CORES), (1 if clients == 1 else CORES, 1)]
        return [
            {"workers": w, "threads": t, "batch": b} for w, t in layouts for b in batches if w * b <= clients
        ]
    kinds = [{"int8": False}, {"int8": True}] if peer == "openvino" else [{"dtype": DTYPE}]
    return [kind | {"batch": batch} for kind in kinds for batch in batches[-1:]]


def label(setting: Json) -> str:
    return "(" + ", ".join(f"{key} {value}" for key, value in setting.items()) + ")"


class Arena(ExitStack):
    """The peers' processes, under one limit of instructions."""

    def __init__(self, isa: str | None = None) -> None:
        super().__init__()
        self.env = dict(zip(LIMITS, ISAS[isa], strict=True)) if isa else {}
        # CTranslate2 multiplies with MKL or oneDNN. MKL has no fast int8 path on other makers' CPUs.
        libraries = ["oneDNN"] + ["MKL"] * ("GenuineIntel" in Path("/proc/cpuinfo").read_text())
        wanted = [("ctranslate2", name, {"CT2_USE_MKL": str(int(name == "MKL"))}) for name in libraries]
        # OpenVINO fails when it is held to AVX2 on a CPU that has more.
        wanted += [("openvino", "", {})] * (isa != "AVX2") + [("transformers", "", {})] * (isa is None)
        self.workers = [
            (peer, note, self.enter_context(peer_worker(self.env | env))) for peer, note, env in wanted
        ]

    def peers(self, model: Path, clients: int, retrieve: bool) -> dict[str, dict[str, Run]]:
        def run(peer: str, worker: Worker, setting: Json, requests: list[Json]) -> float:
            question = {"peer": peer, "model": str(model), "clients": clients, "retrieve": retrieve}
            return float(worker.ask("reply", setting=setting, requests=requests, **question)["seconds"])

        found: dict[str, dict[str, Run]] = {}
        for peer, note, worker in self.workers:
            if retrieve and peer != "ctranslate2":
                continue
            for setting in settings(peer, clients):
                found.setdefault(peer, {})[note + label(setting)] = partial(run, peer, worker, setting)
        return found

    def row(
        self,
        name: str,
        model: Path,
        requests: Iterator[Json],
        count: int,
        clients: int = 1,
        flags: str = "--no-index",
    ) -> None:
        with Server("--model", model, *flags.split(), env=self.env) as server:
            peers = self.peers(model, clients, retrieve="--no-index" not in flags)
            race(
                name,
                lambda bodies: send(server.port, bodies, clients).seconds,
                peers,
                requests,
                count,
                clients > 1,
            )


def core_rows(arena: Arena, load: Workload, prefix: str = "") -> None:
    arena.row(
        f"{prefix}One request, 48 in, 16 out",
        load.kobart,
        load.sized(48, 16),
        9,
        flags="--no-index --no-draft",
    )
    arena.row(f"{prefix}32 clients, real lengths", load.kobart, load.real(), 192, 32)


def core(load: Workload) -> None:
    print(HEADER)
    with Arena() as arena:
        core_rows(arena, load)


def generation(load: Workload) -> None:
    print(HEADER)
    with Arena() as arena:
        core_rows(arena, load)
        strategies: dict[str, Json] = {"5 beams": {"beams": 5}, "top-p 0.9": {"top_p": 0.9}}
        for name, options in strategies.items():
            arena.row(f"One request, {name}", load.kobart, (body | options for body in load.sized(48, 16)), 6)
        arena.row("One request, 512 in, 64 out", load.kobart, load.sized(512, 64), 2)
        arena.row("With retrieval, one client", load.kobart, load.real(), 18, flags="")
        arena.row("With retrieval, 32 clients", load.kobart, load.real(), 192, 32, flags="")
        arena.row("bart-base, free lengths, one client", load.english_model(), load.english(), 9)
        arena.row("bart-base, free lengths, 32 clients", load.english_model(), load.english(), 192, 32)


def instructions(load: Workload) -> None:
    print(HEADER)
    for isa in ISAS:
        with Arena(isa) as arena:
            core_rows(arena, load, f"{isa}: ")


def embedding(load: Workload) -> None:
    print(HEADER)
    work = str(load.kobart.parent)
    with probe(MINILM) as ours, peer_worker({}) as worker:

        def run_ours(group: int, texts: list[str]) -> float:
            groups = [texts[at : at + group] for at in range(0, len(texts), group)]
            return float(sum(ours.ask("embed", texts=texts, discard=True)["seconds"] for texts in groups))

        def run_peer(engine: str, batch: int, group: int, texts: list[str]) -> float:
            setting = {"engine": engine, "batch": batch}
            return float(worker.ask("embed", setting=setting, texts=texts, work=work, group=group)["seconds"])

        engines = {
            "sentence-transformers bf16": "bfloat16",
            "ONNX Runtime int8": "onnxruntime",
            "OpenVINO int8": "openvino",
        }
        for name, group, count, batches in [
            ("in bulk", 1200, 1200, [8, 32, 64]),
            ("one at a time", 1, 120, [1]),
        ]:
            texts = iter(dict.fromkeys(turn for turns in load.hulic[1] for turn in turns))
            peers: dict[str, dict[str, Run]] = {
                peer: {f"(batch {batch})": partial(run_peer, engine, batch, group) for batch in batches}
                for peer, engine in engines.items()
            }
            race(f"Embedding turns {name}", partial(run_ours, group), peers, texts, count, group > 1)
