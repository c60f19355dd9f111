"""The second paper's Table 2 and Table 3, on chatbot-data."""

import json
import random
from itertools import combinations
from pathlib import Path

from .paper import interval
from .product import Json, Server, malbeot, read_dialogues, write_dialogues
from .workload import Workload

# In the paper's order, from the worst.
CELLS = {"LSTM": ["lstm"], "MTRNN (2,3)": ["mtrnn", "--tau", "2,3"], "MTRNN (3,4)": ["mtrnn", "--tau", "3,4"]}
RATES = ["1e-5", "3e-5", "1e-4", "3e-4", "1e-3", "3e-3", "1e-2", "3e-2"]
DEFAULT_RATE = "1e-3"
# Model-written, and not in the corpus.
SAMPLES = [
    "내일 아침에 면접이라 너무 떨려",
    "저녁으로 뭘 먹으면 좋을까?",
    "어제 여자친구랑 크게 싸웠어",
    "요즘 밤에 잠이 잘 안 와",
    "드디어 시험에 붙었어!",
    "주말에 혼자 바다 보러 갈까 해",
]


def sides(load: Workload) -> list[Path]:
    """A fifth of the inputs are for the test alone. `train` holds out its validation from the rest."""
    dialogues = read_dialogues(load.data / "chatbot-data.csv")
    test = set(random.Random(0).sample(sorted({turns[0] for turns in dialogues}), len(dialogues) // 5))
    return [
        write_dialogues(
            load.work / f"chatbot-{name}.jsonl", [turns for turns in dialogues if (turns[0] in test) == side]
        )
        for name, side in (("training", False), ("test", True))
    ]


def model(load: Workload, corpus: Path, arch: list[str], rate: str) -> Path:
    return load.trained(str(corpus), f"{arch[-1]}-{rate}", "--arch", *arch, "--learning-rate", rate)


def training_record(folder: Path) -> Json:
    return dict(json.loads((folder / "malbeot.json").read_text())["training"])


def tune(load: Workload, corpus: Path, name: str) -> Path:
    """Moves along RATES until both neighbours of the best have a higher validation loss."""
    best, tried = RATES.index(DEFAULT_RATE), dict[int, Json]()
    while untried := [at for at in (best, best + 1, best - 1) if 0 <= at < len(RATES) and at not in tried]:
        at = untried[0]
        tried[at] = record = training_record(model(load, corpus, CELLS[name], RATES[at]))
        print(
            f"{name} at {RATES[at]}: validation loss {record['held_out_loss']} after step",
            f"{record['kept_step']} of {record['steps']}, on {record['pairs']} pairs",
            flush=True,
        )
        best = min(tried, key=lambda at: tried[at]["held_out_loss"])
    return model(load, corpus, CELLS[name], RATES[best])


def table2(load: Workload) -> None:
    training, test = sides(load)
    models = {name: tune(load, training, name) for name in CELLS}
    index = load.index(read_dialogues(training), load.work / "chatbot-index")

    def evaluate(name: str, *flags: object) -> Json:
        flags = ("--model", models[name], "--index", index, "--json", *flags)
        return dict(json.loads(malbeot("eval", test, "--public", *flags).stdout))

    def show(name: str, row: Json) -> None:
        variety = f"{row['distinct'][1]:.0f}%" if "distinct" in row else ""
        cells = [interval(score, "over" in row) for score in row["bleu"]]
        print("|", " | ".join([name, *cells, variety]), "|")

    results = {name: evaluate(name) for name in CELLS}
    served = results["LSTM"]["served"]
    print(
        f"\n| {served['replies']} replies, by {served['tables'][0]['unit']} | BLEU-1 | BLEU-2 | BLEU-3 | BLEU-4 | Distinct-2 |"
    )
    print("|---" * 6 + "|")
    for name, result in results.items():
        rate = training_record(models[name])["learning_rate"]
        show(f"{name}, rate {rate}", result["served"]["tables"][0]["rows"][-1])
    for row in served["tables"][0]["rows"][:-1]:
        show(row["name"], row)
    for worse, better in combinations(CELLS, 2):
        gains = evaluate(better, "--baseline", models[worse])["served"]["tables"][0]["gains"]
        show(f"{better} less {worse}", next(gain for gain in gains if gain["over"] == "baseline model"))

    print("\n| Input |", " | ".join(CELLS), "|\n" + "|---" * 4 + "|")
    replies = []
    for folder in models.values():
        with Server("--model", folder) as server:
            replies.append([server.reply(text)["reply"] for text in SAMPLES])
    for cells in zip(SAMPLES, *replies, strict=True):
        print("|", " | ".join(cells), "|")
