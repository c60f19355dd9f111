"""Writes what the starter is trained from: an untrained base, and replies for when it has no reference.

The base is a small BART whose embeddings and layers start as the multilingual MiniLM's, with each
cross-attention a copy of the self-attention beside it. Usage: starter_inputs.py OUT CORPUS.jsonl
"""

import json
import random
import re
import string
import sys
import unicodedata
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import BartConfig, BartModel

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CONTROL = ["<s>", "<pad>", "</s>", "<unk>"]
MARKERS = 5
POSITIONS = 510
ATTENTION = {
    "q_proj": "attention.self.query",
    "k_proj": "attention.self.key",
    "v_proj": "attention.self.value",
    "out_proj": "attention.output.dense",
}
# By whether the user is polite, and whether they ask.
NEUTRAL = {
    (False, False): ["그렇구나. 좀 더 얘기해 줄래?", "아, 그래? 더 듣고 싶어."],
    (False, True): ["음, 그건 잘 모르겠어. 너는 어떻게 생각해?", "글쎄, 그건 나도 잘 몰라."],
    (True, False): ["그렇군요. 조금 더 이야기해 주시겠어요?", "아, 그래요? 더 듣고 싶어요."],
    (True, True): ["음, 그건 잘 모르겠어요. 어떻게 생각하세요?", "글쎄요, 그건 저도 잘 몰라요."],
}


def vocabulary() -> list[tuple[str, float, int | None]]:
    """Each token, its score and its row in MiniLM. A digit or a Latin letter is always one token."""
    source = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_text())
    known = {token: (score, row) for row, (token, score) in enumerate(source["model"]["vocab"])}
    everyday = [
        bytes([high, low]).decode("euc-kr") for high in range(0xB0, 0xC9) for low in range(0xA1, 0xFF)
    ]
    singles = "▁" + string.ascii_letters + string.digits + string.punctuation + "…·♡♥☆★₩℃“”‘’😀😂😊😭👍🙏"
    jamo = [chr(code) for code in range(0x3131, 0x3164)] + ["ㅋㅋ", "ㅎㅎ", "ㅠㅠ"]
    words = [token for token in known if re.fullmatch("▁?[가-힣]+", token)]
    entries: list[tuple[str, float, int | None]] = []
    for token in dict.fromkeys([*CONTROL, *singles, *jamo, *words, *everyday]):
        fallback = known.get(unicodedata.normalize("NFKC", token), (-15.0, None))
        score, row = known.get(token, fallback)
        entries.append((token, score, row))
    spare = [f"<unused{number}>" for number in range(MARKERS)]
    return entries + [(token, -100.0, None) for token in spare + [f"<0x{b:02X}>" for b in range(256)]]


def write_tokenizer(entries: list[tuple[str, float, int | None]], out: Path) -> None:
    pieces = [(token, score) for token, score, _ in entries]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3, byte_fallback=True))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(CONTROL + [f"<unused{number}>" for number in range(MARKERS)])
    tokenizer.save(str(out / "tokenizer.json"), pretty=False)


def write_base(out: Path) -> None:
    torch.manual_seed(0)
    entries = vocabulary()
    source = load_file(hf_hub_download(MINILM, "model.safetensors"))
    config = BartConfig(
        vocab_size=len(entries),
        d_model=384,
        encoder_layers=3,
        decoder_layers=2,
        encoder_attention_heads=12,
        decoder_attention_heads=12,
        encoder_ffn_dim=1536,
        decoder_ffn_dim=1536,
        max_position_embeddings=POSITIONS,
    )
    model = BartModel(config)
    weights = model.state_dict()

    def copy(to: str, origin: str) -> None:
        for part in ("weight", "bias"):
            weights[f"{to}.{part}"].copy_(source[f"{origin}.{part}"])

    words = source["embeddings.word_embeddings.weight"]
    rows = words[[row or 0 for _, _, row in entries]]
    rows -= rows.mean(0)
    rows[[row is None for _, _, row in entries]] = 0
    # Near-synonyms are nearly one vector in MiniLM; noise and one length let a copy tell them apart.
    rows = torch.nn.functional.normalize(rows) + 0.7 * torch.nn.functional.normalize(torch.randn_like(rows))
    weights["shared.weight"].copy_(torch.nn.functional.normalize(rows))
    for side, layers in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        weights[f"{side}.embed_positions.weight"].copy_(
            source["embeddings.position_embeddings.weight"].roll(1, 0)
        )
        copy(f"{side}.layernorm_embedding", "embeddings.LayerNorm")
        for index in range(layers):
            ours, theirs = f"{side}.layers.{index}", f"encoder.layer.{index}"
            for attention in ["self_attn"] + ["encoder_attn"] * (side == "decoder"):
                for name, origin in ATTENTION.items():
                    copy(f"{ours}.{attention}.{name}", f"{theirs}.{origin}")
                copy(f"{ours}.{attention}_layer_norm", f"{theirs}.attention.output.LayerNorm")
            copy(f"{ours}.fc1", f"{theirs}.intermediate.dense")
            copy(f"{ours}.fc2", f"{theirs}.output.dense")
            copy(f"{ours}.final_layer_norm", f"{theirs}.output.LayerNorm")
    model.save_pretrained(out)
    write_tokenizer(entries, out)


def write_neutral(corpus: Path, out: Path) -> None:
    """Answers two in five of the corpus's histories neutrally too. Unsure of the topic, the model then
    finds a neutral reply likelier than any other."""
    rng = random.Random(0)
    with out.open("w") as file:
        for line in corpus.read_text().splitlines():
            messages = json.loads(line)["messages"]
            ends = [at for at, message in enumerate(messages) if message["role"] == "user"]
            for end in ends:
                text = messages[end]["content"]
                polite = bool(re.search(r"(요|니다|니까|죠)(\W|[ㄱ-ㅣ]|$)", text))
                asks = bool(re.search(r"\?|(줘|주세요|뭐야|뭐예요|까|까요|나요)\W*$", text))
                reply = rng.choices(NEUTRAL[polite, asks], [3, 1])[0]
                history = messages[max(0, end - 2) : end + 1]
                if rng.random() < 0.4:
                    print(
                        json.dumps({"messages": [*history, {"role": "assistant", "content": reply}]}),
                        file=file,
                    )


if __name__ == "__main__":
    write_base(Path(sys.argv[1]) / "base")
    write_neutral(Path(sys.argv[2]), Path(sys.argv[1]) / "neutral.jsonl")
