"""Training from a base like KoBART, and serving what comes of it in every form."""

import shutil

import pytest
import torch
from conftest import logit_gap, trace
from transformers import AutoTokenizer, BartForConditionalGeneration, PreTrainedTokenizerFast

from bench.product import Server, malbeot, probe, prompt

CHAT = ["먹었엉 ㅋㅋ", "ㅋㅠ", "너무 슬퍼 ㅠㅠ", "BIG 세일 😂", "좋아^^요", "안녕</s>뭐해", "🫠"]
HISTORY = ["안녕 반가워!", "응 안녕 ^^ 반가워 ㅋㅠ", "오늘 점심 뭐먹었어? 🫠"]


@pytest.fixture(scope="module")
def bart(trained):
    return BartForConditionalGeneration.from_pretrained(trained).eval()


@pytest.fixture(scope="module")
def ours(trained):
    with probe(trained, "f32") as running:
        yield running


@pytest.fixture(scope="module")
def expected(trained):
    with Server("--model", trained, "--no-index", "--precision", "f32") as server:
        return server.reply(*HISTORY, min_tokens=6, max_tokens=6)["reply"]


@pytest.mark.parametrize("text", CHAT)
def test_chat_text_survives_the_tokenizer(ours, text):
    tokens = ours.ask("tokens", history=[text], reference=text, reply=text)
    # A reply never spells a control token either.
    assert tokens["text"] == text.replace("</s>", "")
    assert not {1, 5} & {*tokens["prompt"], *tokens["reply"]}


@pytest.mark.parametrize("reference", [None, "응, 나는 김치찌개 먹었엉 ㅋㅋ"])
def test_transformers_gives_the_same_ids_and_logits(ours, trained, bart, reference, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    tokens = ours.ask("tokens", history=HISTORY, reference=reference, reply=CHAT[0])
    assert tokens["prompt"] == tokenizer(prompt(HISTORY, reference)).input_ids
    assert tokenizer.decode(tokens["reply"]) == CHAT[0]
    assert logit_gap(ours, bart, [(tokens["prompt"], [1, *tokens["reply"]])], tmp_path) < 1e-3


def test_a_model_from_elsewhere_keeps_its_ids_and_is_repaired_on_decoding(kobart, tmp_path):
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(kobart / "tokenizer.json"))
    bart = BartForConditionalGeneration.from_pretrained(kobart)
    tokenizer.add_tokens(["<user>", "<agent>", "<refer>", "<empty>"], special_tokens=True)
    bart.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for part in (tokenizer, bart):
        part.save_pretrained(tmp_path)
    with probe(tmp_path) as ours:
        for text in ["먹었엉 ㅋㅋ", "너무 슬퍼 ㅠㅠ", "BIG 세일 😂"]:
            tokens = ours.ask("tokens", history=HISTORY, reference=text, reply=text)
            assert tokens["prompt"] == tokenizer(prompt(HISTORY, text)).input_ids
            assert tokens["text"] == text
    with Server("--model", tmp_path) as server:
        assert server.reply("안녕", min_tokens=3, max_tokens=4)["reference"] is None


@pytest.mark.parametrize("form", ["traced", "frozen", "altered"])
def test_a_torchscript_file_is_lifted_only_if_it_is_plain_bart(form, trained, bart, expected, tmp_path):
    graph = trace(bart, 2.0 if form == "altered" else 1.0)
    (torch.jit.freeze(graph) if form == "frozen" else graph).save(tmp_path / "model.pt")
    for file in trained.glob("*.json"):
        shutil.copy(file, tmp_path)
    with Server("--model", tmp_path / "model.pt", "--precision", "f32") as server:
        assert server.reply(*HISTORY, min_tokens=6, max_tokens=6)["reply"] == expected
        assert ("slower" in server.log()) == (form != "traced")
    with Server("--model", tmp_path / "model.pt") as server:
        assert server.call("/info")[1]["engine"].startswith("int8") == (form == "traced")
        assert server.reply(*HISTORY, min_tokens=6, max_tokens=6)["usage"]["reply_tokens"] == 6


def test_an_export_runs_in_pytorch_at_any_shape_and_serves(trained, bart, expected, tmp_path):
    malbeot("export", "--model", trained, "--out", tmp_path / "model.pt")
    ids, mask = torch.arange(30, 63).view(3, 11), torch.ones(3, 11, dtype=torch.long)
    mask[1, 6:] = 0
    logits = torch.jit.load(tmp_path / "model.pt")(ids, mask, ids[:, :7])
    assert torch.allclose(logits, bart(ids, mask, ids[:, :7]).logits, atol=1e-3)
    with Server("--model", tmp_path / "model.pt", "--precision", "f32") as server:
        assert server.reply(*HISTORY, min_tokens=6, max_tokens=6)["reply"] == expected
        assert "slower" not in server.log()


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_model_bin_loads(zipped, trained, bart, expected, tmp_path):
    torch.save(bart.state_dict(), tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    for file in trained.glob("*.json"):
        shutil.copy(file, tmp_path)
    with Server("--model", tmp_path, "--no-index", "--precision", "f32") as server:
        assert server.reply(*HISTORY, min_tokens=6, max_tokens=6)["reply"] == expected
