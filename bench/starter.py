"""Whether the starter gives back, exactly, references that it never saw."""

import random
import re

from .clients import send
from .product import Json, Server, pairs, read_dialogues
from .workload import Workload

NAMES = "김도윤 박서연 최쥬리 황보름 뚜레쥬르 을지로3가 곽튜브 쏘렌토 남궁현 뷔페 짬뽕타운 괌".split()
LATIN = "iPhone Galaxy USB-C Wi-Fi Netflix KTX MacBook PDF Bluetooth OLED YouTube ThinkPad".split()
FRAMES = [
    ("얼마예요?", "{latin} 가격은 {price}원입니다."),
    ("누구한테 물어봐요?", "{name} 담당자가 {day}일에 연락드릴게요."),
    ("예산이 얼마나 들까요?", "{name} 쪽은 {price}원, {latin} 포함하면 {other}원 정도예요."),
    ("뭐 샀어?", "어제 {name}에서 {latin} {day}개를 {price}원에 샀어!"),
]


def with_details(rng: random.Random) -> Json:
    question, frame = rng.choice(FRAMES)
    price, other = (
        f"{rng.choice([1, 5, 10, rng.randint(1, 9999)]) * 10 ** rng.randint(2, 6):,}" for _ in range(2)
    )
    details = {"name": rng.choice(NAMES), "latin": rng.choice(LATIN), "day": rng.randint(1, 31)}
    return {"history": [question], "reference": frame.format(price=price, other=other, **details)}


def copying(load: Workload) -> None:
    rng, sets = random.Random(0), {}
    for corpus in ("hgtods-manual", "hulic"):
        unseen = pairs(read_dialogues(load.data / f"{corpus}.jsonl"))
        fitting = [
            {"history": history, "reference": reply} for history, reply in unseen if 10 <= len(reply) <= 80
        ]
        sets[corpus] = rng.sample(fitting, 500)
    sets["names, prices and Latin letters"] = [with_details(rng) for _ in range(500)]
    with Server("--explain") as server:
        for name, bodies in sets.items():
            texts = [(a["reference"]["text"], a["reply"]) for a in send(server.port, bodies, 8).answers]
            number = re.compile(r"\d(?:[\d,.]*\d)?")
            altered = sum(bool({*number.findall(reply)} - {*number.findall(given)}) for given, reply in texts)
            wrong = [(given, reply) for given, reply in texts if given != reply]
            print(
                f"{name}: {100 - 100 * len(wrong) / len(texts):.1f}% of {len(texts)} exact, {altered} with an altered number"
            )
            for given, reply in wrong[:3]:
                print(f"    {given} -> {reply}")
