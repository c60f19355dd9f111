"""The other engines, each in a process of its own: `python -m bench.peers` answers lines of JSON."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer

from .product import MINILM, Json, pairs, prompt, read_dialogues

CORES = len(os.sched_getaffinity(0))
torch.set_grad_enabled(False)
# Starts a group of prompts with their requests, and gives what waits for the replies.
Generate = Callable[[list[str], list[Json]], Callable[[], list[str]]]
Embed = Callable[[list[str]], Any]


def converted(model: str) -> Path:
    from ctranslate2.converters import TransformersConverter

    out = Path(f"{model}-ctranslate2")
    if not out.exists():
        TransformersConverter(model).convert(str(out), quantization="int8")
        config = json.loads((out / "config.json").read_text()) | {"bos_token": "<s>", "unk_token": "<unk>"}
        (out / "config.json").write_text(json.dumps(config))
    return out


@cache
def translator(model: str, workers: int, threads: int) -> Any:
    from ctranslate2 import Translator

    return Translator(
        str(converted(model)), compute_type="int8", inter_threads=workers, intra_threads=threads
    )


@cache
def tokenizer_of(model: str) -> Any:
    return AutoTokenizer.from_pretrained(model)


def ctranslate2(model: str, workers: int, threads: int, batch: int) -> Generate:
    tokenizer, engine = tokenizer_of(model), translator(model, workers, threads)

    def generate(prompts: list[str], requests: list[Json]) -> Callable[[], list[str]]:
        first, limits = requests[0], [request.get("max_tokens", 128) for request in requests]
        options: Json = {"beam_size": first.get("beams", 1), "max_decoding_length": max(limits)}
        options["min_decoding_length"] = max(request.get("min_tokens", 0) for request in requests)
        if "top_p" in first:
            options |= {"sampling_topk": 0, "sampling_topp": first["top_p"]}
        if len(set(limits)) > 1:
            # Each reply leaves its batch at its own length.
            options["callback"] = lambda step: step.step + 1 >= limits[step.batch_id]
        tokens = [encoding.tokens for encoding in tokenizer(prompts).encodings]
        results = engine.translate_batch(tokens, max_batch_size=batch, asynchronous=True, **options)
        return lambda: [tokenizer.convert_tokens_to_string(r.result().hypotheses[0]) for r in results]

    return generate


def through_generate(model: str, engine: Any, batch: int) -> Generate:
    tokenizer = tokenizer_of(model)

    def run(part: list[tuple[str, Json]]) -> list[str]:
        first = part[0][1]
        options = {"num_beams": first.get("beams", 1)}
        options["max_new_tokens"] = max(request.get("max_tokens", 128) for _, request in part)
        options["min_new_tokens"] = max(request.get("min_tokens", 0) for _, request in part)
        if "top_p" in first:
            options |= {"do_sample": True, "top_k": 0, "top_p": first["top_p"]}
        inputs = tokenizer([text for text, _ in part], padding=True, return_tensors="pt")
        return list(tokenizer.batch_decode(engine.generate(**inputs, **options), skip_special_tokens=True))

    def generate(prompts: list[str], requests: list[Json]) -> Callable[[], list[str]]:
        ordered = sorted(zip(prompts, requests, strict=True), key=lambda pair: len(pair[0]))
        return lambda: [
            reply for at in range(0, len(ordered), batch) for reply in run(ordered[at : at + batch])
        ]

    return generate


@cache
def openvino_model(model: str, int8: bool) -> Any:
    from optimum.intel import OVModelForSeq2SeqLM

    out = Path(f"{model}-openvino{'-int8' * int8}")
    if not out.exists():
        OVModelForSeq2SeqLM.from_pretrained(
            model, export=True, load_in_8bit=int8, compile=False
        ).save_pretrained(out)
    # Held to older instructions, it would still choose bf16, and then emulate it or fail.
    held = {"INFERENCE_PRECISION_HINT": "f32"} if "ONEDNN_MAX_CPU_ISA" in os.environ else {}
    return OVModelForSeq2SeqLM.from_pretrained(out, ov_config=held)


def openvino(model: str, int8: bool, batch: int) -> Generate:
    return through_generate(model, openvino_model(model, int8), batch)


@cache
def torch_model(model: str, dtype: str) -> Any:
    from transformers import BartForConditionalGeneration

    return BartForConditionalGeneration.from_pretrained(model, dtype=dtype).eval()


def transformers(model: str, dtype: str, batch: int) -> Generate:
    return through_generate(model, torch_model(model, dtype), batch)


@cache
def sentence_transformer(dtype: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, model_kwargs={"dtype": dtype})


@cache
def onnx_embedder(work: str) -> Path:
    """The MiniLM in ONNX, with ONNX Runtime's fusions and int8 weights; and plain, beside it."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = sentence_transformer("float32")[0].auto_model

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
            return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    plain, fused, out = (Path(work) / f"minilm{kind}.onnx" for kind in ("", "-fused", "-int8"))
    if not out.exists():
        names, ids = ["input_ids", "attention_mask"], torch.arange(10).view(2, 5)
        axes = {name: {0: "texts", 1: "tokens"} for name in names}
        torch.onnx.export(
            Encoder().eval(),
            (ids, (ids < 9).long()),
            plain,
            input_names=names,
            dynamic_axes=axes,
            dynamo=False,
        )
        optimize_model(str(plain), "bert", 12, 384).save_model_to_file(str(fused))
        quantize_dynamic(fused, out, extra_options={"DefaultTensorType": 1})
    return out


@cache
def runtime_session(engine: str, work: str) -> Callable[[Json], Any]:
    path = onnx_embedder(work)
    if engine == "onnxruntime":
        from onnxruntime import InferenceSession

        session = InferenceSession(path)
        return lambda inputs: session.run(None, inputs)[0]
    import nncf
    import openvino as ov

    out = path.with_suffix(".xml")
    if not out.exists():
        texts = [turn for turns in read_dialogues(Path(work) / "indexed.jsonl")[:4] for turn in turns]
        samples = nncf.Dataset([embedder_inputs([text]) for text in texts])
        plain = ov.Core().read_model(path.with_name("minilm.onnx"))
        ov.save_model(nncf.quantize(plain, samples, model_type=nncf.ModelType.TRANSFORMER), out)
    compiled = ov.compile_model(out, "CPU")
    return lambda inputs: compiled(inputs)[0]


def embedder_inputs(texts: list[str]) -> Json:
    options = {"padding": True, "truncation": True, "max_length": 128, "return_token_type_ids": False}
    return dict(tokenizer_of(MINILM)(texts, return_tensors="np", **options))


def embedder(engine: str, batch: int, work: str) -> Embed:
    if engine in ("float32", "bfloat16"):
        return lambda texts: sentence_transformer(engine).encode(
            texts, batch_size=batch, normalize_embeddings=True
        )
    session = runtime_session(engine, work)

    def embed(texts: list[str]) -> Any:
        lengths = [len(ids) for ids in tokenizer_of(MINILM)(texts).input_ids]
        order = np.argsort(lengths)
        vectors: Any = np.empty((len(texts), 384), np.float32)
        for at in range(0, len(texts), batch):
            inputs = embedder_inputs([texts[i] for i in order[at : at + batch]])
            vectors[order[at : at + batch]] = (session(inputs) * inputs["attention_mask"][..., None]).sum(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return embed


def contexts(histories: list[list[str]], embed: Embed) -> Any:
    """The paper's vectors: each history's turns, concatenated."""
    texts = list(dict.fromkeys(text for history in histories for text in history))
    known = dict(zip(texts, embed(texts), strict=True))
    return np.array([np.concatenate([np.zeros(384 * (3 - len(h))), *map(known.get, h)]) for h in histories])


@cache
def reference_index(work: str) -> tuple[Any, list[str]]:
    import hnswlib

    histories, replies = zip(*pairs(read_dialogues(Path(work) / "indexed.jsonl")), strict=True)
    index = hnswlib.Index("cosine", 3 * 384)
    index.init_index(len(replies))
    index.add_items(contexts(list(histories), embedder("bfloat16", 32, work)))
    index.set_ef(64)
    return index, list(replies)


def reply(peer: str, model: str, setting: Json, requests: list[Json], clients: int, retrieve: bool) -> Json:
    """Answers `clients` requests at a time. Without retrieval the next group is always waiting."""
    generate = globals()[peer](model, **setting)
    work, waiting, replies = str(Path(model).parent), [], []
    index, references = reference_index(work) if retrieve else (None, [])
    started = time.perf_counter()
    for at in range(0, len(requests), clients):
        group = requests[at : at + clients]
        histories = [request["history"] for request in group]
        found: list[str | None] = [None] * len(group)
        if index is not None:
            labels, _ = index.knn_query(contexts(histories, embedder("bfloat16", 16, work)), num_threads=1)
            found = [references[label] for label in labels[:, 0]]
        waiting.append(generate(list(map(prompt, histories, found)), group))
        if clients == 1 or retrieve:
            replies += waiting.pop()()
    replies += [text for wait in waiting for text in wait()]
    return {"seconds": time.perf_counter() - started, "replies": replies}


def embed(setting: Json, texts: list[str], work: str, group: int) -> Json:
    run = embedder(**setting, work=work)
    started = time.perf_counter()
    for at in range(0, len(texts), group):
        run(texts[at : at + group])
    return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    # Libraries print as they please, so the answers get standard output to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        question = json.loads(line)
        print(json.dumps(globals()[question.pop("op")](**question)), file=answers, flush=True)
