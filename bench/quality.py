"""What int8 costs, and what drafting gains, on real weights."""

import json
import math
import statistics
from itertools import islice
from pathlib import Path

import numpy as np

from .clients import send
from .product import MINILM, Json, Server, malbeot, pairs, probe, prompt, read_dialogues
from .workload import Workload


def ctranslate2_scores(model: Path, examples: list[tuple[list[int], list[int]]]) -> list[tuple[int, float]]:
    """As the probe's `score`. The likeliest token is the one that follows each true prefix."""
    from .peers import CORES, tokenizer_of, translator

    engine, tokenizer = translator(str(model), 1, CORES), tokenizer_of(str(model))
    scores = []
    for ids, reply in examples:
        source, target = tokenizer.convert_ids_to_tokens(ids), tokenizer.convert_ids_to_tokens(reply[1:])
        options = {
            "beam_size": 1,
            "min_decoding_length": 0,
            "return_logits_vocab": True,
            "return_end_token": True,
        }
        result = engine.translate_batch([source], [target], max_decoding_length=len(target), **options)[0]
        for logits, true in zip(map(np.array, result.logits[0]), reply[1:], strict=True):
            scores.append(
                (int(logits.argmax()), float(logits[true] - np.logaddexp.reduce(logits.astype(float))))
            )
    return scores


def quality(load: Workload) -> None:
    from sentence_transformers import SentenceTransformer

    from .peers import tokenizer_of

    model, corpus = load.english_model(), load.data / "xpersona-en.jsonl"
    tokenizer = tokenizer_of(str(model))
    examples = [
        (tokenizer(prompt(history)).input_ids, [2, *tokenizer(f" {reply}").input_ids])
        for history, reply in pairs(read_dialogues(corpus))[::36]
    ]
    scores = {"CTranslate2 int8": ctranslate2_scores(model, examples)}
    for name, precision, env in [
        ("f32", "f32", {}),
        ("int8", "int8", {}),
        ("int8 on AVX2", "int8", {"MALBEOT_MAX_ISA": "avx2"}),
    ]:
        with probe(model, precision, env) as ours:
            scores[name] = ours.ask("score", examples=examples)
    for name, each in scores.items():
        same = statistics.mean(a[0] == b[0] for a, b in zip(each, scores["f32"], strict=True))
        perplexity = math.exp(-statistics.mean(score for _, score in each))
        print(
            f"{name}: agrees with f32 on {100 * same:.2f}% of {len(each)} tokens; perplexity {perplexity:.3f}"
        )

    for precision in ("f32", "int8"):
        flags = ["--model", model, "--precision", precision, "--json", "--served-only"]
        served = json.loads(malbeot("eval", corpus, "--public", *flags).stdout)["served"]
        row = next(table for table in served["tables"] if table["unit"] == "word")["rows"][-1]
        print(
            f"{precision}: served ROUGE {[round(score['value'], 2) for score in row['rouge']]} on {served['replies']} replies"
        )

    texts = [turn for turns in load.hulic[1] for turn in turns][::20]
    with probe(MINILM) as ours:
        vectors = np.array(ours.ask("embed", texts=texts)["vectors"])
    cosines = (vectors * SentenceTransformer(MINILM).encode(texts, normalize_embeddings=True)).sum(1)
    print(f"Embeddings of {len(texts)} turns: mean cosine {cosines.mean():.4f}, least {cosines.min():.4f}")


def compare_drafting(name: str, model: object, bodies: list[Json], *flags: object) -> None:
    """The two servers take turns, request by request."""
    with Server("--model", model, *flags) as on, Server("--model", model, "--no-draft", *flags) as off:
        answers = [[send(server.port, [body], 1).answers[0] for server in (on, off)] for body in bodies]
    same = sum(a["reply"] == b["reply"] for a, b in answers)
    drafted, plain = (
        statistics.mean(pair[at]["timings_ms"]["generate"] for pair in answers) for at in (0, 1)
    )
    print(
        f"{name}: {drafted:.1f} ms with drafts, {plain:.1f} ms without ({plain / drafted:.2f}x); {same} of {len(bodies)} replies the same"
    )


def drafting(load: Workload) -> None:
    english, manual = load.data / "xpersona-en.jsonl", load.data / "hgtods-manual.jsonl"
    korean = load.trained(manual.name, "paper", "--base", "starter")
    for name, model, corpus in [
        ("bart-base on xpersona-en", load.english_model(), english),
        ("starter on hgtods-manual", korean, manual),
    ]:
        # The index holds other dialogues than those asked, so a reference is never the true reply's own.
        dialogues, index = read_dialogues(corpus), load.work / f"{corpus.stem}-index"
        load.index(dialogues[40:], index)
        compare_drafting(
            name,
            model,
            [{"history": history} for history, _ in pairs(dialogues[:40])[:150]],
            "--index",
            index,
        )
    compare_drafting(
        "Every draft misses (random weights)", load.kobart, list(islice(load.real(), 150)), "--min-score", 0
    )
