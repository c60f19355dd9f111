"""How well an FAQ answers, in fields that neither the embedder nor the matcher has learnt."""

import csv
import random
import statistics
import time
from collections import Counter
from collections.abc import Iterable

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from .product import EMBEDDER, MINILM, Json, Server, Worker, malbeot, probe
from .sheets import FOLDER, Sheet, draw, meaningless, near_fields, read_groups, written_answers
from .workload import Workload

SEEDS = range(10)
COLUMNS = ["Top-1", "Precision", "Rightly answered", "Answered or suggested"]


def answers(outcome: Json, kind: str = "answers") -> list[str]:
    return [row["answer"] for row in outcome[kind]]


def score(matcher: Worker, sheet: Sheet) -> list[float | None]:
    """The percentages of `COLUMNS`. An answer to a question that the sheet lacks is wrong."""
    counts: Counter[str] = Counter()
    outcomes = matcher.ask("faq", rows=sheet.rows, questions=sheet.questions)
    for outcome, expected in zip(outcomes, sheet.expected, strict=True):
        counts["answerable"] += expected is not None
        counts["first"] += answers(outcome, "nearest")[:1] == [expected]
        counts["answered"] += bool(outcome["answers"])
        counts["right"] += answers(outcome) == [expected]
        counts["offered"] += expected in answers(outcome) + answers(outcome, "suggestions")
    parts = [
        ("first", "answerable"),
        ("right", "answered"),
        ("right", "answerable"),
        ("offered", "answerable"),
    ]
    return [100 * counts[part] / counts[whole] if counts[whole] else None for part, whole in parts]


def tf_idf(sheet: Sheet) -> list[float | None]:
    model = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True), RidgeClassifier()
    )
    found = model.fit(*zip(*sheet.rows, strict=True)).predict(sheet.questions)
    return [100 * statistics.mean(int(a == b) for a, b in zip(found, sheet.expected, strict=True) if b)]


def print_means(label: str, scores: Iterable[list[float | None]]) -> None:
    columns = [[x for x in column if x is not None] for column in zip(*scores, strict=True)]
    print(
        f"| {label} |", " | ".join(f"{statistics.mean(c):.1f}" if c else "" for c in columns), "|", flush=True
    )


def compare(by_wordings: dict[str, list[Sheet]], by_field: bool = False) -> None:
    print(f"| | {' | '.join(COLUMNS)} |\n|---|---|---|---|---|")
    with probe(EMBEDDER) as ours, probe(MINILM) as minilm:
        for label, sheets in by_wordings.items():
            scores = [score(ours, sheet) for sheet in sheets]
            print_means(label, scores)
            for field in dict.fromkeys(sheet.field for sheet in sheets if by_field):
                print_means(
                    f"… {field}", (s for s, sheet in zip(scores, sheets, strict=True) if sheet.field == field)
                )
            print_means("… with the MiniLM", (score(minilm, sheet) for sheet in sheets))
            print_means("… TF-IDF and a linear classifier", map(tf_idf, sheets))


def intents(load: Workload) -> None:
    """Questions that people wrote."""
    sets = {path.stem: read_groups(path) for path in sorted((load.data / "intents").glob("*.jsonl"))}
    out_of_scope = random.Random(0).sample(sets["kochat"].pop("oos"), 500)
    by_wordings = {
        label: [
            draw(name, groups, min(wordings, 2) if name == "hoseo-campus" else wordings, random.Random(seed))
            for name, groups in sets.items()
            for seed in SEEDS
        ]
        for label, wordings in [("One wording", 1), ("Five wordings", 5)]
    }
    compare(by_wordings, by_field=True)
    print("\n| Out of scope | Answered | Given suggestions |\n|---|---|---|")
    with probe(EMBEDDER) as matcher:
        for label, sheets in by_wordings.items():
            asked = [matcher.ask("faq", rows=sheet.rows, questions=out_of_scope) for sheet in sheets]
            print_means(
                label,
                ([100 * bool(o[kind]) for kind in ["answers", "suggestions"]] for all in asked for o in all),
            )


def fields(load: Workload) -> None:
    """Model-written questions, with real answers. The matcher's weights are fitted on them."""
    written = written_answers()
    sets = {path.stem: read_groups(path) for path in sorted((FOLDER / "fields").glob("*.tsv"))}
    compare(
        {
            label: [
                draw(name, groups, wordings, random.Random(0), written.get(name))
                for name, groups in sets.items()
            ]
            for label, wordings in [("One wording", 1), ("Five wordings", 5)]
        }
    )


def near(load: Workload) -> None:
    """How many questions get the answer of the row that they were made from."""
    kinds = ["away", "retyped", "reworded"]
    print("| | One word away | Retyped | Reworded |\n|---|---|---|---|")
    with probe(EMBEDDER) as matcher:
        for name in ["near-tuning.tsv", "near-held-out.tsv"]:
            got: list[list[float | None]] = []
            for rows in near_fields(name).values():
                sheet = [(row["question"], meaningless(at)) for at, row in enumerate(rows)]
                asked = [
                    matcher.ask("faq", rows=sheet, questions=[row[kind] for row in rows]) for kind in kinds
                ]
                got += [
                    [100 * (own in answers(all[at])) for all in asked] for at, (_, own) in enumerate(sheet)
                ]
            print_means(f"{name}, {len(got)} rows", got)


def shop(load: Workload) -> None:
    """A sheet with real answers, through the server."""
    index = load.work / "faq"
    malbeot("index", "--faq", FOLDER / "faq.csv", "--out", index, "--force")
    with (FOLDER / "faq.csv").open() as file:
        said = [answer for _, answer in csv.reader(file)]
    with Server("--index", index) as server, (FOLDER / "shop-questions.csv").open() as file:
        asked = [(server.reply(row["question"]), row["row"]) for row in csv.DictReader(file)]
    given = [(reply["reply"], row) for reply, row in asked if reply["source"] == "faq"]
    right = sum(bool(row) and reply == said[int(row)] for reply, row in given)
    print(
        f"{right} of {len(given)} answers are right, of {sum(bool(row) for _, row in asked)} answerable questions"
    )


def sheet_size(load: Workload) -> None:
    """One field's rows among more and more rows of others."""
    field = draw("laundry", read_groups(FOLDER / "fields/laundry.tsv"), 2, random.Random(0))
    others = read_groups(load.data / "pairs/stylekqc.train.jsonl") | {
        f"other {at}": [text] for at, text in enumerate((load.data / "3i4k.txt").read_text().splitlines())
    }
    filler = [(text, name) for name, texts in others.items() for text in texts]
    print(
        "| Rows | Indexing, s | Reply, ms | Answered | Mean probability | Right |\n|---|---|---|---|---|---|"
    )
    for count in [6, 500, 5000, 50_000]:
        rows, sheet, index = (
            (field.rows + filler)[:count],
            load.work / "sheet.csv",
            load.work / f"sheet-{count}",
        )
        with sheet.open("w") as file:
            csv.writer(file).writerows([("question", "answer"), *rows])
        started = time.perf_counter()
        malbeot("index", "--faq", sheet, "--out", index, "--force")
        seconds = time.perf_counter() - started
        with Server("--index", index) as server:
            replies = [server.reply(question) for question in field.questions]
        given = [
            (r, expected) for r, expected in zip(replies, field.expected, strict=True) if r["source"] == "faq"
        ]
        print(
            f"| {len(rows)} | {seconds:.1f} | {statistics.median(r['timings_ms']['retrieve'] for r in replies):.1f} "
            f"| {len(given)} | {statistics.mean(r['reference']['score'] for r, _ in given):.2f} "
            f"| {sum(r['reply'] == expected for r, expected in given)} |",
            flush=True,
        )
