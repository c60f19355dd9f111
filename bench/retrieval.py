"""How well each method retrieves."""

import json
import random
import statistics
from collections import Counter
from pathlib import Path

from .product import Json, malbeot, pairs, probe, read_dialogues
from .workload import Workload

METHODS = ["last-turn", "paper", "tuned"]


def search(index: Path, histories: list[list[str]], exact: bool = False) -> list[Json]:
    with probe(index) as running:
        return list(running.ask("search", histories=histories, exact=exact))


def character_rouge(reply: str, truth: str) -> float:
    a, b = (Counter("".join(text.split())) for text in (reply, truth))
    return 200 * (a & b).total() / (a.total() + b.total())


def split(path: Path) -> tuple[list[list[str]], list[tuple[list[str], str]]]:
    """Dialogues to index, and the pairs of every fifth."""
    dialogues = read_dialogues(path)
    return [turns for at, turns in enumerate(dialogues) if at % 5], pairs(dialogues[::5])


def retrieval(load: Workload) -> None:
    rows = [
        json.loads(line)
        for line in malbeot("convert", load.data / "smilestyle.jsonl", "--public").stdout.splitlines()
    ]
    turns = {row["id"]: [turn["content"] for turn in row["messages"]] for row in rows}
    formal = [texts for name, texts in turns.items() if name.endswith("-formal")]
    twins = [
        (turns.get(name.replace("-formal", "-chat"), []), texts)
        for name, texts in turns.items()
        if name.endswith("-formal")
    ]
    twins = [(chat, texts) for chat, texts in twins if len(chat) == len(texts)]
    chat, truths = (
        pairs([chat for chat, _ in twins]),
        [reply for _, reply in pairs([texts for _, texts in twins])],
    )
    rng, whole = random.Random(0), [pair for pair in pairs(formal) if len(pair[0]) == 3]
    swapped = [
        (rng.choice(whole)[0][:2] + history[2:], reply) for history, reply in whole if len(history[2]) >= 10
    ]
    film = [history for history, _ in pairs(load.hulic[1])[::5]]

    table: dict[str, list[float]] = {}

    def note(name: str, values: list[float]) -> None:
        table.setdefault(f"{name} ({len(values)})", []).append(statistics.mean(values))

    for method in METHODS:
        index = load.index(formal, load.work / "smilestyle-index", "--retrieval", method)
        found = search(index, [history for history, _ in chat])
        note(
            "smilestyle: chat finds its formal twin, %",
            [100 * (f["reply"] == t) for f, t in zip(found, truths, strict=True)],
        )
        found = search(index, [history for history, _ in swapped])
        note(
            "Earlier turns swapped: own reply found, %",
            [100 * (f["reply"] == t) for f, (_, t) in zip(found, swapped, strict=True)],
        )
        for corpus in ("xpersona-ko", "hgtods-music", "hgtods-manual"):
            indexed, unseen = split(load.data / f"{corpus}.jsonl")
            index = load.index(indexed, load.work / f"{corpus}-methods", "--retrieval", method)
            found = search(index, [history for history, _ in unseen])
            note(
                f"{corpus}: character ROUGE-1",
                [character_rouge(f["reply"], t) for f, (_, t) in zip(found, unseen, strict=True)],
            )
        note("Help-desk questions that get a reference, %", [100 * f["used"] for f in found])
        off_topic = search(index, film)
        note("Film chat that gets one from that index, %", [100 * f["used"] for f in off_topic])
        bar = statistics.quantiles([f["score"] for f in off_topic], n=20)[-1]
        note("Score that 5% of film chat reaches, x100", [100 * bar])
        note("Help-desk questions above that score, %", [100 * (f["score"] >= bar) for f in found])
    print("| |", " | ".join(METHODS), "|\n|---|---|---|---|")
    for name, values in table.items():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in values), "|")
