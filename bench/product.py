"""Runs malbeot as its users do, and its library through examples/probe.rs."""

import csv
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent
BINARIES = Path(os.environ.get("MALBEOT_BINARIES", ROOT / "target/release"))
MALBEOT = BINARIES / "malbeot"
EMBEDDER = "malbeot-ko-1"
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
Json = dict[str, Any]


def malbeot(*arguments: object) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed."""
    done = subprocess.run([MALBEOT, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a TSV file with a header."""
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def write_dialogues(path: Path, dialogues: list[list[str]]) -> Path:
    """As native JSON Lines. The user opens each dialogue."""
    with path.open("w") as file:
        for texts in dialogues:
            messages = [{"role": ["user", "assistant"][at % 2], "content": t} for at, t in enumerate(texts)]
            print(json.dumps({"messages": messages}, ensure_ascii=False), file=file)
    return path


def read_dialogues(path: Path) -> list[list[str]]:
    """The turns of each dialogue, as malbeot reads them, from the user's first."""
    lines = malbeot("convert", path, "--public").stdout.splitlines()
    dialogues = [json.loads(line)["messages"] for line in lines]
    return [[turn["content"] for turn in turns[turns[0]["role"] != "user" :]] for turns in dialogues]


def pairs(dialogues: list[list[str]]) -> list[tuple[list[str], str]]:
    """Each reply, after its history of up to three turns."""
    return [(d[max(0, at - 3) : at], d[at]) for d in dialogues for at in range(1, len(d), 2)]


def prompt(history: list[str], reference: str | None = None) -> str:
    turns = [f"{['<agent>', '<user>'][(len(history) - at) % 2]} {text}" for at, text in enumerate(history)]
    return f"{' '.join(turns)} <refer> {reference or '<empty>'}"


def call(url: str, body: Json | None = None) -> tuple[int, Json]:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


class Child:
    """A process that ends with its `with` block."""

    process: subprocess.Popen[str]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


class Server(Child):
    """`malbeot serve` on a free port of the loopback address."""

    def __init__(self, *flags: object, env: dict[str, str] | None = None, port: int = 0) -> None:
        self.log_file = tempfile.NamedTemporaryFile()
        command = [str(MALBEOT), "serve", "--listen", f"127.0.0.1:{port}", *map(str, flags)]
        started = time.perf_counter()
        self.process = subprocess.Popen(
            command, stderr=self.log_file, env=os.environ | (env or {}), text=True
        )
        while not (found := re.search(r"listening on (http://[\d.]+:(\d+))", self.log())):
            if self.process.poll() is not None:
                raise RuntimeError(self.log())
            time.sleep(0.02)
        self.seconds_to_start = time.perf_counter() - started
        self.url, self.port = found[1], int(found[2])

    def log(self) -> str:
        return Path(self.log_file.name).read_text()

    def call(self, route: str, body: Json | None = None) -> tuple[int, Json]:
        return call(self.url + route, body)

    def reply(self, *history: str, **options: Any) -> Json:
        status, body = self.call("/reply", {"history": history, **options})
        if status != 200:
            raise RuntimeError(body)
        return body

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Worker(Child):
    """A process that answers each line of JSON with one."""

    def __init__(self, *command: object, env: dict[str, str] | None = None) -> None:
        pipe, environment = subprocess.PIPE, os.environ | (env or {})
        self.process = subprocess.Popen(
            [*map(str, command)], stdin=pipe, stdout=pipe, text=True, env=environment, cwd=ROOT
        )

    def ask(self, op: str, **fields: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"op": op, **fields}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def probe(name: object = "starter", precision: str = "auto", env: dict[str, str] | None = None) -> Worker:
    return Worker(BINARIES / "examples/probe", name, "--precision", precision, env=env)
