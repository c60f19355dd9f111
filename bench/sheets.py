"""FAQ sheets drawn from groups of questions, each with the questions that it is then asked."""

import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .product import ROOT, read_table

FOLDER = ROOT / "bench/questions"
Groups = dict[str, list[str]]


@dataclass
class Sheet:
    field: str
    rows: list[tuple[str, str]]
    questions: list[str]
    # For each question its answer, or None if the sheet has none.
    expected: list[str | None]
    # For the first questions, if they are one word from a row, that row's answer.
    nearest: Sequence[str] = ()


def read_groups(path: Path) -> Groups:
    """From a TSV or JSON Lines file with `group` and `text`."""
    rows = read_table(path) if path.suffix == ".tsv" else map(json.loads, path.read_text().splitlines())
    groups: Groups = defaultdict(list)
    for row in rows:
        if row["text"] not in groups[str(row["group"])]:
            groups[str(row["group"])].append(row["text"])
    return dict(groups)


def written_answers() -> dict[str, dict[str, str]]:
    """By field and group."""
    answers: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_table(FOLDER / "answers.tsv"):
        answers[row["field"]][row["group"]] = row["answer"]
    return answers


def meaningless(number: int) -> str:
    return f"answer {number}"


def draw(
    field: str,
    groups: Groups,
    wordings: int,
    rng: random.Random,
    answers: dict[str, str] | None = None,
    most: int = 500,
) -> Sheet:
    """Leaves out a quarter of the groups, and asks up to eight other wordings of each, `most` in all."""
    names = rng.sample(sorted(groups), len(groups))
    rows: list[tuple[str, str]] = []
    asked: list[tuple[str, str | None]] = []
    for at, name in enumerate(names):
        texts = rng.sample(groups[name], len(groups[name]))
        if at < len(names) // 4:
            asked += [(text, None) for text in texts[:8]]
        else:
            answer = answers[name] if answers else meaningless(at)
            rows += [(text, answer) for text in texts[:wordings]]
            asked += [(text, answer) for text in texts[wordings : wordings + 8]]
    asked = rng.sample(asked, min(len(asked), most))
    return Sheet(field, rows, [text for text, _ in asked], [answer for _, answer in asked])


def near_fields(name: str) -> dict[str, list[dict[str, str]]]:
    fields = defaultdict(list)
    for row in read_table(FOLDER / name):
        fields[row["field"]].append(row)
    return dict(fields)
