"""Our SBERT against sentence-transformers."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from bench.product import EMBEDDER, MINILM, ROOT, malbeot, probe

TEXTS = [
    "안녕",
    "오늘 점심 뭐먹었어? ㅋㅋ",
    "배송비는 3,000원입니다 😂",
    "Where is my order #12?",
    "긴 글 " * 400,
    "漢字 café",
]


def least_cosine(name, precision):
    theirs = SentenceTransformer(str(name)).encode(TEXTS, normalize_embeddings=True)
    with probe(name, precision) as ours:
        return (np.array(ours.ask("embed", texts=TEXTS)["vectors"]) * theirs).sum(1).min()


@pytest.mark.parametrize("name", [MINILM, "FacebookAI/roberta-base"])
@pytest.mark.parametrize(("precision", "floor"), [("f32", 0.9999), ("auto", 0.995)])
def test_embeddings_agree(name, precision, floor):
    assert least_cosine(name, precision) >= floor


@pytest.mark.parametrize("mode", ["cls", "max"])
def test_pooling_is_what_the_folder_says(mode, tmp_path):
    model = SentenceTransformer(MINILM)
    model[1] = type(model[1])(384, mode)
    model.save(str(tmp_path))
    assert least_cosine(tmp_path, "f32") >= 0.9999


def test_the_built_in_embedder_is_its_folder():
    theirs = (
        SentenceTransformer(str(ROOT / "models/embedder")).float().encode(TEXTS, normalize_embeddings=True)
    )
    with probe(EMBEDDER, "f32") as ours:
        assert (np.array(ours.ask("embed", texts=TEXTS)["vectors"]) * theirs).sum(1).min() >= 0.9999


def test_a_trained_embedder_loads_in_sentence_transformers(tmp_path):
    groups = ROOT / "bench/questions/fields/laundry.tsv"
    malbeot("train", groups, "--arch", "sbert", "--steps", 3, "--out", tmp_path / "embedder")
    assert least_cosine(tmp_path / "embedder", "f32") >= 0.9999
