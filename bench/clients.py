"""Clients that each send a request as soon as their last is answered. They share the server's cores,
so they speak just enough HTTP."""

import asyncio
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .product import Json


@dataclass
class Load:
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    answers: list[Json] = field(default_factory=list)


def encode(body: bytes, route: str = "/reply") -> bytes:
    return f"POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


async def response(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = int(head.lower().split(b"content-length: ")[1].split(b"\r")[0])
    return int(head[9:12]), await reader.readexactly(length)


def send(port: int, bodies: list[Json], clients: int) -> Load:
    """Every request must succeed."""
    load = Load()

    async def client(requests: Iterator[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            sent = time.perf_counter()
            writer.write(request)
            status, body = await response(reader)
            if status != 200:
                raise RuntimeError(body)
            load.latencies.append(time.perf_counter() - sent)
            load.answers.append(json.loads(body))
        writer.close()

    async def run() -> None:
        requests = iter([encode(json.dumps(body).encode()) for body in bodies])
        started = time.perf_counter()
        await asyncio.gather(*(client(requests) for _ in range(clients)))
        load.seconds = time.perf_counter() - started

    asyncio.run(run())
    return load
