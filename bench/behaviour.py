"""How the server behaves: under rising load, at rest, at start, and beside the memory's limit."""

import statistics
import threading
import time
from itertools import islice

import psutil

from .clients import send
from .product import ROOT, Server
from .serving import Arena
from .workload import Workload


def curve(load: Workload) -> None:
    """Draws docs/latency.png. A peer's client waits for its whole group."""
    from matplotlib import pyplot

    points: dict[str, list[tuple[int, float, float]]] = {"malbeot (HTTP)": [], "CTranslate2 int8": []}
    ours, theirs = points.values()
    requests = load.real()
    with Arena() as arena, Server("--model", load.kobart, "--no-index") as server:
        for clients in [1, 4, 8, 16, 32, 64]:
            trial, bodies = list(islice(requests, clients)), list(islice(requests, 16 + 5 * clients))
            runs = arena.peers(load.kobart, clients, False)["ctranslate2"].values()
            rate = len(bodies) / min(runs, key=lambda run: run(trial))(bodies)
            theirs.append((clients, rate, 1e3 * clients / rate))
            time.sleep(0.25)
            sent = send(server.port, bodies, clients)
            ours.append((clients, len(bodies) / sent.seconds, 1e3 * statistics.mean(sent.latencies)))
    _, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, line in points.items():
        axes.plot([point[1] for point in line], [point[2] for point in line], "o-", label=name)
        for clients, rate, latency in line:
            axes.annotate(str(clients), (rate, latency), xytext=(6, -4), textcoords="offset points")
            print(f"{name}: {clients} clients, {rate:.0f} replies/s, {latency:.0f} ms")
    axes.set(
        xlabel="replies per second", ylabel="mean latency, ms", title="KoBART's shape, by number of clients"
    )
    axes.set(xlim=0, ylim=0)
    axes.legend()
    pyplot.savefig(ROOT / "docs/latency.png", dpi=110)


def bandwidth() -> float:
    """Bytes a second that all cores read from memory."""
    import torch

    values, times = torch.ones(1 << 27), []
    for _ in range(8):
        started = time.perf_counter()
        values.sum()
        times.append(time.perf_counter() - started)
    return 4 * len(values) / min(times)


def server(load: Workload) -> None:
    starts = []
    for _ in range(3):
        with Server("--model", load.kobart) as running:
            starts.append(running.seconds_to_start)
    print(f"Ready in {statistics.median(starts):.2f} s.")
    with Server("--model", load.kobart) as running:
        send(running.port, list(islice(load.real(), 320)), 32)
        print(
            f"Resident after 32 clients: {running.megabytes():.0f} MB; peak {running.megabytes('VmHWM'):.0f} MB."
        )
        time.sleep(0.5)
        process = psutil.Process(running.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(3)
        print(f"CPU time in 3 idle seconds: {sum(process.cpu_times()[:2]) - before:.2f} s.")

    with Server("--model", load.kobart, "--no-index") as running:
        short = load.sized(48, 16)
        long = [send(running.port, list(islice(load.sized(48, n), 12)), 1).latencies for n in (16, 48)]
        step = (statistics.median(long[1]) - statistics.median(long[0])) / 32
        crowd = list(islice(load.sized(512, 256), 8))
        thread = threading.Thread(target=send, args=(running.port, crowd, 8))
        started = time.perf_counter()
        thread.start()
        time.sleep(0.05)
        alone = send(running.port, [next(short)], 1).seconds
        thread.join()
        print(
            f"Among 8 long requests that take {time.perf_counter() - started:.2f} s, a short one takes {alone:.2f} s."
        )
    # Six decoder layers of 14 x 768 x 768 weights, and the output layer.
    weights, speed = 6 * 14 * 768**2 + 30256 * 768, bandwidth()
    print(
        f"A step takes {1e3 * step:.2f} ms; reading {weights / 1e6:.1f} MB at {speed / 1e9:.1f} GB/s takes {1e3 * weights / speed:.2f} ms."
    )
