"""Our BART against transformers, on facebook/bart-base's real weights."""

import pytest
import torch
from conftest import logit_gap, trace
from transformers import AutoTokenizer, BartForConditionalGeneration

from bench.product import probe

BART = "facebook/bart-base"
OPENINGS = [
    "My sister <mask> last winter",
    "Nobody knows why the <mask>",
    "I would like <mask>",
    "The shop <mask>",
]
ENDINGS = [".", " on Monday morning.", ", so we went home.", " because of the rain!", " and <mask> again."]


@pytest.fixture(scope="module")
def bart():
    return BartForConditionalGeneration.from_pretrained(BART).eval()


@pytest.fixture(scope="module")
def prompts():
    return AutoTokenizer.from_pretrained(BART)([a + b for a in OPENINGS for b in ENDINGS]).input_ids


@pytest.fixture(scope="module", params=["safetensors", "torchscript"])
def ours(request, bart, tmp_path_factory):
    name = BART
    if request.param == "torchscript":
        name = tmp_path_factory.mktemp("traced") / "bart.pt"
        trace(bart).save(name)
        bart.config.save_pretrained(name.parent)
        bart.generation_config.save_pretrained(name.parent)
    with probe(name, "f32") as running:
        yield running


@pytest.fixture(scope="module", params=[1, 4])
def generated(request, bart, prompts):
    options = {
        "num_beams": request.param,
        "max_new_tokens": 12,
        "no_repeat_ngram_size": 3,
        "early_stopping": True,
    }
    tokens = {"forced_bos_token_id": 0, "forced_eos_token_id": 2}
    replies = [bart.generate(torch.tensor([ids]), **options, **tokens)[0].tolist() for ids in prompts]
    return request.param, [reply[2:-1] for reply in replies]


def test_logits_are_within_a_thousandth(ours, bart, prompts, tmp_path):
    assert logit_gap(ours, bart, [(ids, [2, *ids[:6]]) for ids in prompts], tmp_path) < 1e-3


def test_greedy_and_beam_search_give_the_same_tokens(ours, prompts, generated):
    beams, replies = generated
    decoding = {
        "beams": beams,
        "max_tokens": 12,
        "no_repeat_ngram": 3,
        "loop_ngram": 0,
        "early_stopping": "when_full",
    }
    assert ours.ask("generate", prompts=prompts, decoding=decoding) == replies
