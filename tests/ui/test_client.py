"""The real `ai` client reads our streams, and `ui.receive` reads what it posts."""

import json
import os
import subprocess
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import pytest

from chatspec import Agent, State, Tool, tool, ui
from chatspec.testing import ScriptedModel
from tests.build import call, calling, chunk, outline

CLIENT = Path(__file__).parent / "client"


@tool(approval=True)
def refund(cents: int):
    return {"paid": cents}


def crash():
    raise OSError("secret")


TOOLS = [refund, crash, Tool({"name": "locate"}, external=True)]
REFUND = call("a", "refund", {"cents": 5})


class Page:
    def __init__(self, process):
        self.process, self.state, self.stops_at = process, State(system="secret"), None

    def _exchange(self, value):
        print(json.dumps(value), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def do(self, method, *arguments, replies=(), status="ready"):
        model = replies if callable(replies) else ScriptedModel(replies)
        said = self._exchange({"method": method, "arguments": arguments})
        while "post" in said:
            message = ui.receive(said["post"], self.state, may_approve=["refund"])
            with closing(
                ui.to_sse(Agent(model, tools=TOOLS).stream(message, state=self.state))
            ) as sse:
                text = "".join(takewhile(lambda line: f'"{self.stops_at}"' not in line, sse))
            assert "secret" not in text
            said = self._exchange(text)
        assert said["status"] == status, said
        self.messages = said["messages"]
        return self.messages[-1]["parts"]

    def assert_a_reload_shows_the_same(self):
        def shown():
            keys = ("type", "text", "toolCallId", "input", "output", "url")
            parts = [part for message in self.messages for part in message["parts"]]
            states = [part["state"] for part in parts if "toolCallId" in part]
            return [[part.get(key) for key in keys] for part in parts], states, len(self.messages)

        before = shown()
        self.do("reload", ui.to_messages(self.state))
        assert shown() == before and "secret" not in str(self.messages)


@pytest.fixture
def page():
    if not (CLIENT / "node_modules").exists():
        is_required = "ai" in os.environ.get("CHATSPEC_REQUIRE", "").split()
        (pytest.fail if is_required else pytest.skip)("run npm install in tests/ui/client")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", CLIENT / "page.js"], **pipes) as process:
        yield Page(process)


def test_text_reasoning_files_and_failing_tools(page):
    first = calling(call("a", "crash"), call("a", "refund", "{"), content="I will\n\ntry.")
    image = {"type": "file", "mediaType": "image/gif", "url": "data:image/gif;base64,R0lGODlh"}
    replies = [first | {"reasoning": "Hm."}, "Sorry 🙂"]
    parts = page.do("sendMessage", {"text": "Hi", "files": [image]}, replies=replies)
    assert [(part["type"], part.get("state")) for part in parts] == [
        ("step-start", None),
        ("reasoning", "done"),
        ("text", "done"),
        ("tool-crash", "output-error"),
        ("tool-refund", "output-error"),
        ("step-start", None),
        ("text", "done"),
    ]
    assert page.messages[-1]["id"] == page.state.records[1].id
    page.assert_a_reload_shows_the_same()


@pytest.mark.parametrize("reloads", [False, True])
@pytest.mark.parametrize(("approved", "ending"), [(True, "available"), (False, "denied")])
def test_a_decision(page, approved, ending, reloads):
    asked = page.do("sendMessage", {"text": "Hi"}, replies=[calling(REFUND)])[-1]
    assert (asked["state"], asked["input"]) == ("approval-requested", {"cents": 5})
    if reloads:
        page.assert_a_reload_shows_the_same()
    page.do("addToolApprovalResponse", {"id": asked["approval"]["id"], "approved": approved})
    parts = page.do("sendMessage", replies=[calling(REFUND)])
    assert [part["state"] for part in parts[1::2]] == [f"output-{ending}", "approval-requested"]
    assert parts[1].get("output") == ({"paid": 5} if approved else None)
    page.assert_a_reload_shows_the_same()
    page.do("sendMessage", {"text": "Never mind"}, replies=["OK"])
    page.do("reload", ui.to_messages(page.state))
    assert page.messages[1]["parts"][-1]["state"] == "output-error"


def test_an_outside_result(page):
    asked = page.do("sendMessage", {"text": "Hi"}, replies=[calling(call("a", "locate"))])[-1]
    page.do(
        "addToolOutput", {"tool": "locate", "toolCallId": asked["toolCallId"], "output": [1, 2]}
    )
    assert page.do("sendMessage", replies=["Found."])[-1]["text"] == "Found."
    assert page.state.messages[3]["content"] == "[1,2]"
    page.assert_a_reload_shows_the_same()


def test_an_error_and_then_a_retry(page):
    def broken(**request):
        yield chunk({"content": "So"})
        yield chunk({"tool_calls": [{"index": 0, **call("a", "refund", '{"c')}]})
        raise OSError("secret")

    parts = page.do("sendMessage", {"text": "Hi"}, replies=broken, status="error")
    assert not any("streaming" in part.get("state", "") for part in parts)
    page.do("regenerate", replies=["Hello"])
    assert outline(page.state.messages) == "S U A"
    page.assert_a_reload_shows_the_same()


def test_a_stop(page):
    page.stops_at = " three"
    assert (
        page.do("sendMessage", {"text": "Hi"}, replies=["One two three four"])[-1]["text"]
        == "One two"
    )
    assert page.state.last_message["content"] == "One two three"
    assert page.state.records[-1].finish_reason == "interrupted"


@pytest.mark.parametrize("reloads", [False, True])
def test_regenerating_and_editing(page, reloads):
    for text in ("Same", "Same", "Last"):
        page.do("sendMessage", {"text": text}, replies=["Old"])
    if reloads:
        page.assert_a_reload_shows_the_same()

    def stored():
        return [message["content"] for message in page.state.messages[1:]]

    page.do("regenerate", {"messageId": page.messages[3]["id"]}, replies=["New"])
    assert stored() == ["Same", "Old", "Same", "New"]
    for text in ("Edited", "Again"):
        page.do("sendMessage", {"text": text, "messageId": page.messages[2]["id"]}, replies=["So"])
        assert stored() == ["Same", "Old", text, "So"]
    page.do("sendMessage", {"text": "First", "messageId": page.messages[0]["id"]}, replies=["So"])
    assert stored() == ["First", "So"]
    page.assert_a_reload_shows_the_same()
