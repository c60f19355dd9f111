"""The HTTP API against the official OpenAI client, and against its own schema."""

import subprocess
import sys
from pathlib import Path

import openai
import pytest

from bench.product import Server

MESSAGES = [
    {"role": "system", "content": "You are a helpful assistant."},
    {"role": "user", "content": [{"type": "text", "text": "오늘 점심 뭐 먹었어?"}]},
]


@pytest.fixture(scope="module")
def client():
    with Server("--api-key", "secret") as server:
        yield openai.OpenAI(base_url=f"{server.url}/v1", api_key="secret", _strict_response_validation=True)


def test_a_completion_is_the_same_streamed_and_not(client):
    assert [model.id for model in client.models.list()] == ["malbeot", "malbeot:casual", "malbeot:polite"]
    options = {"model": "malbeot", "messages": MESSAGES, "max_tokens": 4096, "presence_penalty": 0}
    whole = client.chat.completions.create(**options)
    assert whole.choices[0].finish_reason == "stop" and "먹" in whole.choices[0].message.content
    with client.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.usage == whole.usage
    assert (
        client.chat.completions.create(**options, max_completion_tokens=2).choices[0].finish_reason
        == "length"
    )


def test_errors_have_openais_shape(client):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(model="malbeot", messages=MESSAGES, n=2)
    assert (refusal.value.type, refusal.value.param) == ("invalid_request_error", "n")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_schemathesis_finds_no_server_error_and_no_mismatch(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,negative_data_rejection"
    with Server("--explain") as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        done = subprocess.run(
            [*command, "--checks", checks, "--seed", "1", "--max-examples", "60"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout
