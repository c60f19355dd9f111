"""Two replicas behind a real nginx, with docker/'s configuration, and a real Redis."""

import socket
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from bench.product import ROOT, Server, call

ID = "0123456789abcdef"


@pytest.fixture
def cluster(tmp_path, request):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        front, store, *ports = (taken.getsockname()[1] for taken in sockets)
    config = (ROOT / "docker/nginx.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{front}")
    config = config.replace("Host $http_host", f"Host {getattr(request, 'param', '$http_host')}")
    for number, port in enumerate(ports, 1):
        config = config.replace(f"malbeot-{number}:8080", f"127.0.0.1:{port}")
    folders = "".join(
        f"{kind}_temp_path {tmp_path};" for kind in "client_body proxy fastcgi uwsgi scgi".split()
    )
    (tmp_path / "nginx.conf").write_text(config.replace("http {", "http {" + folders))

    with ExitStack() as stack:

        def start(port, *command):
            process = stack.enter_context(subprocess.Popen([*map(str, command)], cwd=tmp_path))
            stack.callback(process.terminate)
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert process.poll() is None
                time.sleep(0.02)
            return process

        def redis():
            return start(
                store,
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                store,
                "--save",
                "",
                "--loglevel",
                "warning",
            )

        def replica(port):
            flags = [
                "--no-index",
                "--explain",
                "--allow-host",
                "chat.example.com",
                "--threads",
                1,
                "--conversations",
                f"redis://127.0.0.1:{store}",
            ]
            return stack.enter_context(Server(*flags, port=port))

        replicas = [replica(port) for port in ports]
        start(
            front,
            "nginx",
            "-p",
            tmp_path,
            "-e",
            "stderr",
            "-c",
            "nginx.conf",
            "-g",
            "daemon off; pid nginx.pid;",
        )
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{front}", replicas=replicas, replica=replica, redis=redis
        )


def say(cluster, text, **options):
    return call(f"{cluster.url}/reply", {"history": [text], **options})


def test_a_conversation_crosses_replicas_and_a_rolling_restart_fails_no_request(cluster):
    cluster.redis()
    restarting = True

    def talk(client):
        turn = 0
        while restarting or turn < 3:
            status, answer = say(cluster, f"{turn}번째 말", conversation=f"{ID}{client}")
            assert status == 200 and (turn == 0 or f"<user> {turn - 1}번째 말" in answer["prompt"]), answer
            turn += 1

    with ThreadPoolExecutor(8) as pool:
        talks = [pool.submit(talk, client) for client in range(8)]
        try:
            for old in cluster.replicas:
                while "/reply" not in old.log():
                    time.sleep(0.02)
                old.process.terminate()
                assert old.process.wait() == 0
                cluster.replica(old.port)
        finally:
            restarting = False
        assert [talk.exception() for talk in talks] == [None] * 8


def test_while_redis_is_down_only_kept_conversations_suffer(cluster):
    for _ in range(2):
        assert say(cluster, "안녕")[0] == 200
        assert say(cluster, "안녕", conversation=ID)[1]["error"]["code"] == "conversations_unavailable"
        _, answer = call(f"{cluster.url}/kakao", {"userRequest": {"utterance": "안녕", "user": {"id": "1"}}})
        assert answer["template"]["outputs"] == [{"simpleText": {"text": say(cluster, "안녕")[1]["reply"]}}]
        redis = cluster.redis()
        assert [say(cluster, "안녕", conversation=ID)[0] for _ in range(4)] == [200] * 4
        redis.terminate()
        redis.wait()


@pytest.mark.parametrize(
    "cluster", ["$http_host", "localhost"], indirect=True, ids=["keeps Host", "rewrites Host"]
)
def test_behind_a_proxy_only_pages_of_the_allowed_host_are_answered(cluster):
    def status(host, page):
        headers = {"Host": host, "Origin": f"https://{page}"}
        request = urllib.request.Request(f"{cluster.url}/reply", '{"history": ["안녕"]}'.encode(), headers)
        try:
            return urllib.request.urlopen(request).status
        except urllib.error.HTTPError as error:
            return error.code

    assert status("chat.example.com", "chat.example.com") == 200
    assert status("chat.example.com", "other.example.com") == 403
    assert status("other.example.com", "other.example.com") == 403
