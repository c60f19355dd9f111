"""One training step against PyTorch, and the scores against sacrebleu and rouge-score."""

import random
from types import SimpleNamespace

import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU
from torch.nn.utils.rnn import pad_sequence
from transformers import BartForConditionalGeneration

from bench.product import ROOT, probe


def test_loss_and_gradients_match_pytorchs():
    rng, starter = random.Random(0), ROOT / "models/starter"
    bart = BartForConditionalGeneration.from_pretrained(starter, dtype=torch.float32).eval()
    examples = [[rng.choices(range(4, 5000), k=k) for k in lengths] for lengths in [(9, 4), (23, 11), (2, 2)]]
    with probe(starter, "f32") as running:
        ours = running.ask("gradients", examples=examples)

    def padded(rows, fill):
        return pad_sequence([torch.tensor(row) for row in rows], True, fill)

    ids, replies = padded([p for p, _ in examples], 1), [r for _, r in examples]
    with torch.enable_grad():
        loss = bart(
            ids, ids != 1, padded([r[:-1] for r in replies], 1), labels=padded([r[1:] for r in replies], -100)
        ).loss
        loss.backward()
    assert ours["loss"] == pytest.approx(loss.item(), rel=1e-5)
    theirs = dict(bart.model.named_parameters())
    assert ours["gradients"].keys() == theirs.keys()
    for name, parameter in theirs.items():
        gap = (torch.tensor(ours["gradients"][name]) - parameter.grad.flatten()).norm()
        assert gap <= 1e-3 * parameter.grad.norm() + 1e-5, name


@pytest.mark.parametrize("seed", range(12))
def test_bleu_is_sacrebleus_and_rouge_is_rouge_scores(seed):
    rng = random.Random(seed)

    def tokens(shortest):
        return rng.choices("가나다라마바사아"[: 3 + seed % 6], k=rng.randint(shortest, 3 + seed))

    replies = [(tokens(0), [tokens(1) for _ in range(3)]) for _ in range(1 + 3 * seed)]
    with probe() as running:
        ours = running.ask("metrics", replies=replies)
    texts = [" ".join(reply) for reply, _ in replies]
    truths = [[" ".join(truths[at]) for _, truths in replies] for at in range(3)]
    bleu = [BLEU(tokenize="none", max_ngram_order=n).corpus_score(texts, truths).score for n in (1, 2, 3, 4)]
    assert ours["bleu"] == pytest.approx(bleu)
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], tokenizer=SimpleNamespace(tokenize=str.split))
    for rouge, text, truth in zip(ours["rouge"], texts, truths[0], strict=True):
        assert rouge == pytest.approx([100 * score.fmeasure for score in scorer.score(truth, text).values()])
