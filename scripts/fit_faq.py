"""Fits models/faq: the weights that turn the matcher's signals into probabilities, and the pairs of
syllables that ordinary words have. It prints how the probabilities hold in fields left out of the fit.

Usage: python -m scripts.fit_faq DATA
"""

import json
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import torch

from bench.product import EMBEDDER, MINILM, ROOT, probe, read_dialogues
from bench.sheets import FOLDER, Groups, Sheet, draw, meaningless, near_fields, read_groups, written_answers

OUT = ROOT / "models/faq"
HIDDEN = 12
FOLDS = 4
CANDIDATES = 6


def write_bigrams(data: Path) -> None:
    """Of everyday text and a dictionary's words. Typos are rare there, so a pair must come twice."""
    files = [*(ROOT / "models/embedder/questions").glob("*.tsv"), *(ROOT / "index/starter").glob("*.[jc]s*")]
    files += [data / "3i4k.txt", data / "krdict-dialogues.jsonl", data / "pairs/klue-nli.train.jsonl"]
    files += [data / "pairs/krdict-words.jsonl"] * 2
    words = [word for file in files for word in re.findall("[가-힣]+", file.read_text()) if len(word) <= 6]
    for name, counts in [
        ("bigrams", Counter(word[at : at + 2] for word in words for at in range(len(word) - 1))),
        ("word-starts", Counter(word[:2] for word in words if len(word) > 1)),
    ]:
        pairs = sorted(pair for pair, count in counts.items() if count >= 2)
        lines = [" ".join(pairs[at : at + 40]) for at in range(0, len(pairs), 40)]
        (OUT / f"{name}.txt").write_text("\n".join(lines) + "\n")


def unspaced(sheet: Sheet) -> Sheet:
    rows = [(question.replace(" ", ""), answer) for question, answer in sheet.rows]
    return replace(sheet, rows=rows, questions=[question.replace(" ", "") for question in sheet.questions])


def sheets(data: Path, rng: random.Random) -> Iterator[Sheet]:
    """Of 5 to 2,000 rows, with and without real answers, from groups that the embedder has not learnt."""

    def some(groups: Groups, count: int) -> Groups:
        return dict(rng.sample(sorted(groups.items()), min(count, len(groups))))

    answers = written_answers()
    for path in sorted((FOLDER / "fields").glob("*.tsv")):
        for wordings, count in [(1, 30), (1, 30), (2, 30), (5, 30), (1, 6), (rng.choice([3, 5]), 5)]:
            said = answers.get(path.stem) if rng.random() < 0.5 else None
            yield draw(path.stem, some(read_groups(path), count), wordings, rng, said)
    for field, rows in near_fields("near-tuning.tsv").items():
        is_real = rng.random() < 0.5
        own = [answers[field][str(at + 1)] if is_real else meaningless(at) for at in range(len(rows))]
        questions = [row[kind] for kind in ["away", "reworded"] for row in rows]
        asked = [(row["question"], answer) for row, answer in zip(rows, own, strict=True)]
        # One row's subject with another's predicate: every word is the sheet's, and no row answers it.
        pairs = (rng.sample([row["question"].split() for row in rows], 2) for _ in range(15))
        questions += [" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in pairs]
        yield Sheet(field, asked, questions, [None] * len(rows) + [*own] + [None] * 15, nearest=own)
    for name in ["stylekqc.dev", "parakqc"]:
        groups = read_groups(data / f"pairs/{name}.jsonl")
        for wordings, count in [(1, 5), (1, 40), (1, 400), (2, 100), (5, 5), (5, 30), (5, 500)]:
            yield draw(name, some(groups, count), wordings, rng, most=120)


def off_topic(data: Path) -> list[str]:
    turns = [turn for turns in read_dialogues(data / "krdict-dialogues.jsonl") for turn in turns]
    chat = [turn for turn in turns if len(turn) < 25]
    return (FOLDER / "off-topic.txt").read_text().splitlines() * 4 + random.Random(0).sample(chat, 2400)


@dataclass
class Examples:
    """A row for each question."""

    signals: torch.Tensor
    # Which of the candidates exist.
    present: torch.Tensor
    # The right candidate, from 1; 0 for none, and -1 if the question is not used.
    answer: torch.Tensor
    suggestion: torch.Tensor
    fold: torch.Tensor


def examples(data: Path) -> Examples:
    found, folds, stray = [], dict[str, int](), off_topic(data)
    for embedder, rounds in [(EMBEDDER, 3), (MINILM, 1)]:
        rng = random.Random(embedder)
        with probe(embedder) as matcher:
            for sheet in (sheet for _ in range(rounds) for sheet in sheets(data, rng)):
                sheet = unspaced(sheet) if rng.random() < 0.2 else sheet
                questions = sheet.questions + rng.sample(stray, 50)
                fold = folds.setdefault(sheet.field, len(folds) % FOLDS)
                for at, candidates in enumerate(
                    matcher.ask("faq", rows=sheet.rows, questions=questions, signals=True)
                ):
                    answers, values = zip(*candidates, strict=True)
                    place = {answer: number + 1 for number, answer in enumerate(answers)}
                    if at >= len(sheet.questions):
                        # A third of them, so that about one message in ten is off topic.
                        answer, suggestion = -(at % 3 > 0), 0
                    else:
                        answer = place.get(sheet.expected[at], 0)
                        suggestion = answer or place.get(
                            sheet.nearest[at] if at < len(sheet.nearest) else None, -1
                        )
                    padded = [*values, *[values[0]] * (CANDIDATES - len(values))]
                    found.append(
                        (padded, [n < len(values) for n in range(CANDIDATES)], answer, suggestion, fold)
                    )
    return Examples(*map(torch.tensor, zip(*found, strict=True)))


class Network(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.direct = torch.nn.Linear(width, 1)
        self.hidden = torch.nn.Linear(width, HIDDEN)
        self.output = torch.nn.Linear(HIDDEN, 1, bias=False)

    def forward(self, signals: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        logits = (self.direct(signals) + self.output(self.hidden(signals).tanh())).squeeze(-1)
        return torch.nn.functional.pad(logits.masked_fill(~present, -1e4), (1, 0))


def fit(signals: torch.Tensor, present: torch.Tensor, right: torch.Tensor) -> Network:
    torch.manual_seed(0)
    network, steps = Network(signals.shape[-1]), 1500
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        batch = torch.randint(len(right), (512,))
        optimiser.zero_grad()
        torch.autograd.backward(
            torch.nn.functional.cross_entropy(network(signals[batch], present[batch]), right[batch])
        )
        optimiser.step()
        schedule.step()
    return network.requires_grad_(False)


def write_network(name: str, network: Network, mean: torch.Tensor, scale: torch.Tensor) -> None:
    """With the standardisation of the signals folded into the weights."""

    def unit(layer: torch.nn.Linear, row: int) -> tuple[list[float], float]:
        weights = layer.weight[row] / scale
        return [round(x, 4) for x in weights.tolist()], round(float(layer.bias[row] - weights @ mean), 4)

    direct, bias = unit(network.direct, 0)
    hidden = [
        dict(zip(["weights", "bias"], unit(network.hidden, row), strict=True), output=round(output, 4))
        for row, output in enumerate(network.output.weight[0].tolist())
    ]
    (OUT / f"{name}.json").write_text(json.dumps({"direct": direct, "bias": bias, "hidden": hidden}) + "\n")


def print_calibration(
    signals: torch.Tensor, present: torch.Tensor, right: torch.Tensor, fold: torch.Tensor
) -> None:
    probabilities = torch.zeros(len(right), CANDIDATES + 1)
    for out in (fold == number for number in range(FOLDS)):
        network = fit(signals[~out], present[~out], right[~out])
        probabilities[out] = network(signals[out], present[out]).softmax(-1)
    sure, best = probabilities[:, 1:].max(-1)
    print("| Probability | Questions | Right |\n|---|---|---|")
    for low, high in pairwise([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1]):
        inside = (sure > low) & (sure <= high)
        print(
            f"| {low} to {high} | {inside.sum()} | {100 * (best + 1 == right)[inside].float().mean():.0f}% |"
        )


def main(data: Path) -> None:
    write_bigrams(data)
    found = examples(data)
    mean, scale = found.signals.mean((0, 1)), found.signals.std((0, 1))
    for name, right in [("suggestion", found.suggestion), ("answer", found.answer)]:
        used = right >= 0
        columns = ((found.signals[used] - mean) / scale, found.present[used], right[used])
        write_network(name, fit(*columns), mean, scale)
    print_calibration(*columns, found.fold[used])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
