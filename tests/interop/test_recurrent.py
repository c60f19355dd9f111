"""Our LSTM and MTRNN against PyTorch's, on the same weights."""

import random

import numpy as np
import pytest
import torch
from conftest import CORPUS

from bench.product import malbeot, probe
from bench.recurrent import Seq2Seq

RNG = random.Random(0)
EXAMPLES = [
    [RNG.choices(range(6, 400), k=k) for k in lengths] for lengths in [(3, 9), (11, 4), (1, 2), (11, 6)]
]


class Leaky(torch.nn.Module):
    """The MTRNN's update rule, for one sequence, with an nn.RNN's weights."""

    def __init__(self, rnn, taus):
        super().__init__()
        self.rnn, self.taus = rnn, taus

    def forward(self, x, state=None):
        ends = []
        for layer, (tau, (w_x, w_h, b_x, b_h)) in enumerate(
            zip(self.taus, self.rnn.all_weights, strict=True)
        ):
            u, outputs = torch.zeros(len(b_x)) if state is None else state[layer], []
            for step in x[0]:
                u = (1 - 1 / tau) * u + (w_x @ step + b_x + w_h @ u.tanh() + b_h) / tau
                outputs.append(u.tanh())
            x, ends = torch.stack(outputs)[None], [*ends, u]
        return x, ends


@pytest.fixture(scope="module", params=["lstm", "mtrnn --tau 1,1", "mtrnn --tau 2,3"])
def models(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rnn") / "model"
    malbeot(
        "train",
        CORPUS,
        "--public",
        "--out",
        folder,
        "--steps",
        4,
        "--holdout",
        0,
        "--arch",
        *request.param.split(),
    )
    theirs = Seq2Seq(folder).eval()
    if request.param.endswith("2,3"):
        theirs.encoder, theirs.decoder = Leaky(theirs.encoder, [2, 3]), Leaky(theirs.decoder, [2, 3])
    return folder, theirs


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-4), ("auto", 0.1)])
def test_logits_agree(models, precision, tolerance, tmp_path):
    folder, theirs = models
    with probe(folder, precision) as ours:
        ours.ask("logits", examples=EXAMPLES, out=str(tmp_path / "logits"))
    expected = torch.cat([theirs(torch.tensor([p]), torch.tensor([r[:-1]]))[0] for p, r in EXAMPLES])
    assert np.abs(np.fromfile(tmp_path / "logits", np.float32) - expected.numpy().ravel()).max() < tolerance


def test_a_batch_of_unequal_lengths_has_the_loss_and_gradients_of_its_examples_alone(models):
    folder, theirs = models
    with probe(folder, "f32") as running:
        ours = running.ask("gradients", examples=EXAMPLES)
    with torch.enable_grad():
        tokens = sum(len(reply) - 1 for _, reply in EXAMPLES)
        loss = sum(theirs.loss([p], [r]) * (len(r) - 1) / tokens for p, r in EXAMPLES)
        loss.backward()
    assert ours["loss"] == pytest.approx(loss.item(), rel=1e-5)
    for name, parameter in theirs.named_parameters():
        gradient = torch.tensor(ours["gradients"][name.replace(".rnn.", ".")])
        assert torch.allclose(gradient, parameter.grad.flatten(), atol=1e-5), name
