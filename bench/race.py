"""Measures contenders in turns, each peer in the best of its settings, and prints a table's row."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

# Does some items of work, and gives the seconds taken.
Run = Callable[[list[Any]], float]
ROUNDS = 5
# A peer this many times slower than the best one gets a single, shorter round.
OUTRUN = 1.4


def timed(run: Run, items: list[Any]) -> float:
    """Seconds for each item."""
    time.sleep(0.25)  # The last contender's threads stop spinning.
    return run(items) / len(items)


def race(
    name: str, ours: Run, peers: dict[str, dict[str, Run]], items: Iterator[Any], count: int, rate: bool
) -> None:
    """No contender meets an item twice. With `rate` the row shows items a second, or else milliseconds."""
    warm, trial = list(islice(items, max(1, count // 6))), list(islice(items, max(1, count // 3)))
    ours(warm + trial)
    chosen: dict[str, tuple[float, str, Run]] = {}
    for peer, settings in peers.items():
        tried = []
        for setting, run in settings.items():
            run(warm)
            tried.append((timed(run, trial), setting, run))
        chosen[peer] = min(tried, key=lambda one: one[0])
        print(name, peer, {setting: round(1e3 * s, 2) for s, setting, _ in tried}, file=sys.stderr)
    best = min(seconds for seconds, _, _ in chosen.values())
    times: dict[str, list[float]] = {contender: [] for contender in ["malbeot", *chosen]}
    for number in range(ROUNDS):
        batch = list(islice(items, count))
        times["malbeot"].append(timed(ours, batch))
        for peer, (seconds, _, run) in chosen.items():
            if number == 0 or seconds < OUTRUN * best:
                times[peer].append(timed(run, batch if seconds < OUTRUN * best else batch[: len(trial)]))

    def cell(seconds: list[float]) -> str:
        shown = sorted(1 / s if rate else 1e3 * s for s in seconds)
        digits = int(shown[0] < 100)
        spread = f" ({shown[0]:.{digits}f}-{shown[-1]:.{digits}f})" * (len(shown) > 1)
        return f"{statistics.median(shown):.{digits}f}{spread}"

    fastest = min(chosen, key=lambda peer: statistics.median(times[peer]))
    ratio = statistics.median(times[fastest]) / statistics.median(times["malbeot"])
    others = "; ".join(f"{peer} {cell(times[peer])}" for peer in chosen if peer != fastest)
    peer = f"{cell(times[fastest])}, {fastest} {chosen[fastest][1]}"
    print(
        f"| {name}, {'per second' if rate else 'ms'} | {cell(times['malbeot'])} | {peer} | **{ratio:.2f}x** | {others} |",
        flush=True,
    )


HEADER = "| Case | malbeot | Fastest peer | Ratio | Other peers |\n|---|---|---|---|---|"
