"""Fits the n-gram classifiers in models/classifiers. Usage: python -m scripts.fit_classifiers DATA"""

import json
import random
import re
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from bench.product import ROOT, probe, read_dialogues, read_table

FOLDER = ROOT / "models/classifiers"
# Smaller weights are left out of the file.
NEGLIGIBLE = 0.05
MAY_BE_CRISIS = "자살|자해|죽고 ?싶|폭행|폭력|쓰러[지졌]|불이 ?났|가스 ?냄새"
# The odds at which a classifier says yes.
STAFF_ODDS = 1.5
CRISIS_ODDS = 1.0


def labelled(*paths: Path) -> list[tuple[str, str]]:
    return [(row["text"], row["label"]) for path in paths for row in read_table(path)]


def fit(name: str, rows: list[tuple[str, str]], questions: list[set[str]], odds: float) -> None:
    """One column of weights for each of `questions`, which holds the labels that mean yes."""
    rows = rows + [(text.replace(" ", ""), label) for text, label in rows[::3]]
    with probe() as running:
        features = running.ask("ngrams", texts=[text for text, _ in rows])
    vectoriser = CountVectorizer(analyzer=list, min_df=2)
    x = vectoriser.fit_transform(features)
    columns = []
    for yes in questions:
        model = LogisticRegression(C=2, max_iter=1000).fit(x, [label in yes for _, label in rows])
        columns.append([model.intercept_[0] - np.log(odds), *model.coef_[0]])
    table = zip(["", *vectoriser.get_feature_names_out()], np.array(columns).T, strict=True)
    lines = [
        "\t".join([ngram, *(f"{w:.2f}" for w in row)]) for ngram, row in table if abs(row).max() >= NEGLIGIBLE
    ]
    (FOLDER / f"{name}.weights").write_text("\n".join(lines) + "\n")


def main(data: Path) -> None:
    tuning = ROOT / "bench/safety"
    fit(
        "staff", labelled(FOLDER / "staff.tsv", tuning / "staff-tuning.tsv"), [{"deed", "person"}], STAFF_ODDS
    )

    rng = random.Random(0)
    paths = sorted(ROOT.glob("models/embedder/questions/*.tsv"))
    questions = [row["text"] for path in paths for row in read_table(path)]
    dialogues = [json.loads(line) for line in (data / "krdict-dialogues.jsonl").read_text().splitlines()]
    spoken = [turn["content"] for dialogue in dialogues for turn in dialogue["messages"]]
    spoken += (data / "3i4k.txt").read_text().splitlines()
    chat = [
        text
        for name in ("xpersona-ko", "hgtods-music", "hgtods-concept")
        for turns in read_dialogues(data / f"{name}.jsonl")
        for text in turns
    ]
    # These corpora are not labelled, so a line that may be a real crisis is not taken as harmless.
    everyday = [
        text
        for text in rng.sample(questions, 12_000) + rng.sample(spoken, 30_000) + chat
        if not re.search(MAY_BE_CRISIS, text)
    ]
    rows = labelled(FOLDER / "crisis.tsv", tuning / "crisis-tuning.tsv") + [
        (text, "none") for text in everyday
    ]
    fit("crisis", rows, [{"suicide"}, {"violence"}, {"emergency"}], CRISIS_ODDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
