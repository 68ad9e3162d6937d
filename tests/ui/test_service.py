"""The example, under uvicorn on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2

from tests.ui.serve import EXAMPLE
from tests.ui.test_posts import post, text


@contextmanager
def serving(database):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "tests.ui.serve", str(listener.fileno()), database]
        server = subprocess.Popen(command, cwd=EXAMPLE.parents[2], pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    options = {"headers": {"x-user": "ada"}, "timeout": 60, "trust_env": False}
    try:
        with httpx2.Client(base_url=address, **options) as client:
            yield client
    finally:
        server.kill()
        server.wait()


def test_an_approval_outlasts_a_restart_and_a_stop_keeps_the_text(tmp_path):
    with serving(tmp_path / "chats.db") as client:
        asked = client.post("/chats/one", json=post(text("Cancel A1")))
        assert "tool-approval-request" in asked.text
        assert asked.headers["x-vercel-ai-ui-message-stream"] == "v1"

    with serving(tmp_path / "chats.db") as client:
        messages = client.get("/chats/one").json()
        part = messages[-1]["parts"][-1]
        part["state"], part["approval"]["approved"] = "approval-responded", True
        assert "Order A1 of ada" in client.post("/chats/one", json={"messages": messages}).text

        with client.stream("POST", "/chats/two", json=post(text("A story"))) as story:
            assert any("Once upon" in line for line in story.iter_lines())
        deadline = time.monotonic() + 10
        while "Once upon" not in client.get("/chats/two").text:
            assert time.monotonic() < deadline

        assert client.get("/chats").json() == ["two", "one"]
        assert client.get("/usage").json()["one"]["total_tokens"] > 0
        assert client.get("/chats/one", headers={"x-user": "bob"}).json() == []
        assert client.post("/chats/one", json={}).status_code == 422


def test_the_glue_is_short_and_typed():
    assert EXAMPLE.read_text().partition("# The glue starts here.")[2].count("\n") <= 50
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", EXAMPLE], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout
