"""The first paper's Table 4, and its future work: replies in the style asked for."""

import json
import re
from pathlib import Path

from .clients import send
from .product import Json, Server, malbeot, pairs
from .workload import Workload


def interval(score: Json, signed: bool) -> str:
    return f"{score['value']:{'+' * signed}.1f} ±{(score['high'] - score['low']) / 2:.1f}"


def table(corpus: Path, model: Path, baseline: Path, unit: str, *flags: str) -> None:
    result = json.loads(
        malbeot("eval", corpus, "--public", "--model", model, "--baseline", baseline, "--json", *flags).stdout
    )
    for section in filter(None, (result["paper"], result["served"])):
        scores = next(table for table in section["tables"] if table["unit"] == unit)
        print(f"\n{model.name}, by {unit}, {section['replies']} replies. {section['title']}\n")
        print("| | ROUGE-1 | ROUGE-2 | ROUGE-L | Copied |\n|---|---|---|---|---|")
        for row in scores["rows"] + scores["gains"]:
            cells = [interval(score, "over" in row) for score in row["rouge"]]
            copied = "" if row.get("copied") is None else f"{row['copied']:.0f}%"
            print("|", " | ".join([row.get("name") or f"gain over {row['over']}", *cells, copied]), "|")


def korean(load: Workload) -> None:
    corpus = "hgtods-manual.jsonl"
    baseline, *models = (
        load.trained(corpus, r, "--base", "starter", "--references", r) for r in ("none", "robust", "paper")
    )
    for model in models:
        table(load.data / corpus, model, baseline, "morpheme")


def english(load: Workload) -> None:
    for recipe in ("paper", "robust"):
        table(load.data / "xpersona-en.jsonl", load.english_model(recipe), load.english_model("none"), "word")


def is_formal(reply: str) -> bool:
    """Whether any sentence has a polite ending. `-으니까` and nouns such as `필요` are not one."""
    return bool(re.search(r"((?<![필중주])요|죠|니다|[습입합됩십]니까|시오)([^가-힣]|$)", reply))


def styles(load: Workload) -> None:
    """Each unseen history, in either style, is answered in both."""
    rows = [json.loads(line) for line in (load.data / "smilestyle.jsonl").read_text().splitlines()]
    unseen = {name for name in sorted({row["id"].rsplit("-", 1)[0] for row in rows})[::8]}
    corpus = load.work / "smilestyle.jsonl"
    corpus.write_text("\n".join(json.dumps(row) for row in rows if row["id"].rsplit("-", 1)[0] not in unseen))
    asked = [row for row in rows if row["id"].rsplit("-", 1)[0] in unseen and row["style"] != "chat"]
    histories = [
        history for history, _ in pairs([[turn["content"] for turn in row["messages"]] for row in asked])
    ]
    with Server("--model", load.trained(str(corpus), "styles", "--base", "starter")) as server:
        for style in ("formal", "informal"):
            answers = send(
                server.port, [{"history": history, "style": style} for history in histories], 8
            ).answers
            right = sum(is_formal(answer["reply"]) == (style == "formal") for answer in answers)
            print(f"{style}: {100 * right / len(answers):.1f}% of {len(answers)} replies")
