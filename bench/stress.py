"""The server at ten times its capacity, and over 100,000 mixed requests."""

import asyncio
import json
import random
import time
from collections import Counter, deque
from contextlib import suppress
from itertools import cycle, islice

from .clients import encode, response, send
from .product import Server
from .workload import Workload

SECONDS = 12


async def flood(
    port: int, requests: list[bytes], rate: float
) -> tuple[dict[int, list[float]], list[float], float]:
    """Sends at a fixed rate, whatever comes back. Gives the seconds taken by status and by /health,
    and the replies a second once the queue has filled."""
    waits: dict[int, list[float]] = {}
    free: deque[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = deque()
    replies, health, started = [], [], time.perf_counter()

    async def one(request: bytes) -> None:
        sent = time.perf_counter()
        reader, writer = free.pop() if free else await asyncio.open_connection("127.0.0.1", port)
        writer.write(request)
        status, _ = await response(reader)
        free.append((reader, writer))
        now = time.perf_counter()
        if request.startswith(b"GET"):
            return health.append(now - sent)
        waits.setdefault(status, []).append(now - sent)
        replies.extend([now - started] * (status == 200))

    async with asyncio.TaskGroup() as group:
        waiting = cycle(requests)
        for tick in range(SECONDS * 50):
            for request in [
                *islice(waiting, round(rate / 50)),
                b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n",
            ]:
                group.create_task(one(request))
            await asyncio.sleep(started + (tick + 1) / 50 - time.perf_counter())
    return waits, health, sum(2 <= at < SECONDS for at in replies) / (SECONDS - 2)


def overload(load: Workload) -> None:
    bodies = list(load.real())
    with Server("--model", load.kobart) as server:
        peak = max(
            len(part) / send(server.port, part, clients).seconds
            for clients, part in [(32, bodies[:600]), (96, bodies[600:1500])]
        )
    with Server("--model", load.kobart) as server:
        requests = [encode(json.dumps(body).encode()) for body in bodies]
        waits, health, rate = asyncio.run(flood(server.port, requests, 10 * peak))
    print(
        f"Peak {peak:.0f} replies/s. Offered {10 * peak:.0f}/s: {rate:.0f} replies/s ({100 * rate / peak:.0f}%)."
    )
    for name, seconds in [*waits.items(), ("/health", health)]:
        print(
            f"{name}: {len(seconds)} answers, median {1e3 * sorted(seconds)[len(seconds) // 2]:.0f} ms, longest {1e3 * max(seconds):.0f} ms"
        )


async def mixed(
    port: int, turns: list[str], rng: random.Random, count: int, statuses: Counter[object]
) -> None:
    async def client() -> None:
        for _ in range(count // 16):
            text, lot = rng.choice(turns), rng.random()
            route, body = rng.choice(
                [
                    (
                        "/reply",
                        {"history": [text], "conversation": f"{rng.randrange(500):016}", "max_tokens": 8},
                    ),
                    (
                        "/v1/chat/completions",
                        {"messages": [{"role": "user", "content": text}], "max_tokens": 8},
                    ),
                    ("/kakao", {"userRequest": {"utterance": text, "user": {"id": str(rng.randrange(500))}}}),
                ]
            )
            data = json.dumps(body).encode()
            if lot < 0.45:
                data = data[: rng.randrange(len(data))] if lot < 0.3 else data.replace(b'"', b'"x', 1)
            elif lot < 0.55:
                data = json.dumps({"history": ["x" * (1_100_000 if lot < 0.46 else 11_000)]}).encode()
            elif lot < 0.65:
                route, data = (
                    "/reply",
                    json.dumps({"history": [text], "stream": True, "min_tokens": 100}).encode(),
                )
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(encode(data, route)[: -5 if 0.65 <= lot < 0.8 else None])
            status: object = "abandoned or cut off"
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                if 0.55 <= lot < 0.65:
                    status = int((await reader.readuntil(b"\r\n\r\n"))[9:12])
                elif not 0.65 <= lot < 0.8:
                    status = (await response(reader))[0]
            statuses[status] += 1
            writer.close()

    await asyncio.gather(*(client() for _ in range(16)))


def soak(load: Workload) -> None:
    rng, turns = random.Random(0), [turn for turns in load.hulic[1] for turn in turns]
    statuses: Counter[object] = Counter()
    with Server() as server:
        for _ in range(10):
            asyncio.run(mixed(server.port, turns, rng, 10_000, statuses))
            print(f"{statuses.total()} requests: {server.megabytes():.0f} MB", flush=True)
    print(dict(statuses))
