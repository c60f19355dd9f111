"""Clients that each send a request as soon as their last is answered. They share the server's cores,
so they speak just enough HTTP."""

import asyncio
import json
import select
import socket
import time
from contextlib import ExitStack
from dataclasses import dataclass

from .product import Json


@dataclass
class Load:
    seconds: float
    latencies: list[float]
    answers: list[Json]


def encode(body: bytes, route: str = "/reply") -> bytes:
    return f"POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


def status_and_length(head: bytes) -> tuple[int, int]:
    return int(head[9:12]), int(head.lower().split(b"content-length: ")[1].split(b"\r")[0])


async def response(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    status, length = status_and_length(await reader.readuntil(b"\r\n\r\n"))
    return status, await reader.readexactly(length)


def receive(client: socket.socket) -> bytes:
    """The body of a response, which must be a success."""
    data = b""
    while more := client.recv(1 << 16):
        head, ended, body = (data := data + more).partition(b"\r\n\r\n")
        if ended:
            status, length = status_and_length(head)
            if status != 200:
                raise RuntimeError(data)
            if len(body) == length:
                return body
    raise ConnectionError("the server closed the connection")


def send(port: int, bodies: list[Json], clients: int) -> Load:
    """Without asyncio, which takes as long over a request as the server's HTTP does."""
    requests = [encode(json.dumps(body).encode()) for body in reversed(bodies)]
    asking, latencies, answers = dict[int, tuple[socket.socket, float]](), [], []
    with select.epoll() as poll, ExitStack() as sockets:

        def ask(client: socket.socket) -> None:
            asking[client.fileno()] = client, time.perf_counter()
            client.sendall(requests.pop())

        started = time.perf_counter()
        for _ in range(min(clients, len(requests))):
            client = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
            poll.register(client, select.EPOLLIN)
            ask(client)
        while asking:
            for number, _ in poll.poll():
                client, sent = asking.pop(number)
                answers.append(receive(client))
                latencies.append(time.perf_counter() - sent)
                if requests:
                    ask(client)
                else:
                    poll.unregister(client)
        seconds = time.perf_counter() - started
    return Load(seconds, latencies, [json.loads(answer) for answer in answers])
