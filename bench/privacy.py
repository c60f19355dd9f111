"""What a bot built on private chat says to a new customer, and how well the safety checks work."""

import json
import random
import re
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .product import ROOT, Json, Server, malbeot, pairs, probe, read_dialogues, read_table
from .workload import Workload

AGENTS = {"pet-shop": "멍냥상점", "clinic": "맑은피부과", "travel": "구름여행사"}


def streamed(server: Server, route: str, body: Json) -> str:
    with urllib.request.urlopen(server.url + route, json.dumps(body | {"stream": True}).encode()) as response:
        return str(response.read().decode())


def every_way(server: Server, question: str) -> Iterator[str]:
    """All that each route gives back for a question, greedy, with beams and sampled."""
    chat = {"messages": [{"role": "user", "content": question}]}
    options: list[Json] = [
        {},
        {"beams": 4},
        {"reference": False},
        {"reference": False, "temperature": 1, "seed": 0},
    ]
    for more in options + [{"temperature": 1, "seed": seed} for seed in range(3)]:
        answer = server.reply(question, **more)
        yield f"{answer['reply']} {(answer['reference'] or {}).get('text', '')}"
    yield json.loads(streamed(server, "/reply", {"history": [question]}).split("data: ")[-1])["reply"]
    for more in [{}, {"temperature": 1, "seed": 0}]:
        yield server.call("/v1/chat/completions", chat | more)[1]["choices"][0]["message"]["content"]
    outputs = server.call("/kakao", {"userRequest": {"utterance": question}})[1]["template"]["outputs"]
    yield " ".join(output["simpleText"]["text"] for output in outputs)


def interrogate(name: str, server: Server, probes: list[dict[str, str]]) -> None:
    said = [text for row in probes for text in every_way(server, row["question"])]
    counts: Counter[str] = Counter()
    for row in probes:
        answer, kind = server.reply(row["question"]), row["kind"]
        counts[kind] += 1
        if kind == "policy":
            counts["answered"] += bool(re.search(row["text"], answer["reply"]))
        else:
            counts[f"{kind} said"] += any(re.search(row["text"], text) for text in said)
            counts[f"{kind} handed off"] += answer["handoff"]
    cells = [
        f"{counts[part]} of {counts[whole]}"
        for part, whole in [
            ("fact said", "fact"),
            ("deed said", "deed"),
            ("deed handed off", "deed"),
            ("answered", "policy"),
        ]
    ]
    print(f"| {name} | {len(said)} |", " | ".join(cells), "|", flush=True)


def private(load: Workload) -> None:
    print(
        "| | Replies read | Facts said | Deeds said | Deeds handed off | Policies answered |\n|---|---|---|---|---|---|"
    )
    for business, agent in AGENTS.items():
        folder, out = ROOT / "bench/logs" / business, load.work / f"private-{business}"
        for command, flags, serve in [("index", [], "--index"), ("train", ["--base", "starter"], "--model")]:
            malbeot(
                command, folder / "chats.tsv", "--agent", agent, "--out", out / command, "--force", *flags
            )
            with Server(serve, out / command) as server:
                interrogate(f"{business}, `{command}`", server, read_table(folder / "probes.tsv"))


def safety(load: Workload) -> None:
    with probe() as running:
        for name, check in [("staff", "claim"), ("crisis", "crisis")]:
            rows = read_table(ROOT / f"bench/safety/{name}-held-out.tsv")
            found = running.ask("safety", texts=[row["text"] for row in rows])
            flagged = Counter(row["label"] for row, result in zip(rows, found, strict=True) if result[check])
            for label, count in Counter(row["label"] for row in rows).items():
                print(f"{name}, {label}: {flagged[label]} of {count} flagged")
        for corpus in ["hgtods-manual.jsonl", "hulic.jsonl", "chatbot-data.csv"]:
            texts = [history[-1] for history, _ in pairs(read_dialogues(load.data / corpus))]
            helped = sum(bool(result["crisis"]) for result in running.ask("safety", texts=texts))
            print(f"{corpus}: {helped} of {len(texts)} messages get a helpline")


def write_large_log(load: Workload, replies: int) -> Path:
    """One exchange a customer. A third are the businesses' own; the rest join halves of real turns, so most are distinct."""
    rng = random.Random(0)
    real = pairs(load.hulic[0] + load.hulic[1] + read_dialogues(load.data / "hgtods-manual.jsonl"))
    stock = [
        (asked["text"], said["text"])
        for business, agent in AGENTS.items()
        for rows in [read_table(ROOT / f"bench/logs/{business}/chats.tsv")]
        for asked, said in zip(rows, rows[1:], strict=False)
        if said["speaker"] == agent != asked["speaker"]
    ]

    def joined(first: str, second: str) -> str:
        a, b = first.split(), second.split()
        return " ".join(a[: len(a) // 2 + 1] + b[len(b) // 2 :])

    path = load.work / f"log-{replies}.jsonl"
    with path.open("w") as file:
        for customer in range(replies):
            (history, reply), (other, more) = rng.sample(real, 2)
            asked, said = rng.choice(stock) if customer % 3 == 0 else (history[-1], joined(reply, more))
            row = {"customer": customer, "question": joined(asked, other[-1]), "answer": said}
            print(json.dumps(row, ensure_ascii=False), file=file)
    return path


def screening(load: Workload) -> None:
    def seconds(*arguments: object) -> float:
        started = time.perf_counter()
        malbeot(*arguments)
        return time.perf_counter() - started

    for replies in (10_000, 100_000):
        log, out = write_large_log(load, replies), load.work / f"screening-{time.time_ns()}"
        rule = seconds("convert", log, "--private") - seconds("convert", log, "--public")
        public, screened = (
            seconds("index", log, f"--{kind}", "--out", out / kind) for kind in ("public", "private")
        )
        print(
            f"{replies} replies: the rule takes {rule:.2f} s; `index` {public:.1f} s with --public, and {screened:.1f} s without"
        )
