"""The calls of a cut-off or refused reply never run, whatever form the reply is held in."""

import asyncio

import pytest
from openai.types.chat import ChatCompletion

from chatspec import Agent, AssistantMessageStream, State, Toolbox, unpack_messages
from chatspec.testing import ScriptedModel
from tests.build import call, calling, completion


def read_stream(reply):
    stream = AssistantMessageStream(ScriptedModel([reply])(messages="-", stream=True))
    list(stream)
    return stream


def through_state(reply, tools):
    state = State("Go.")
    state.add_message(reply)
    return State.from_json(state.to_json()).run_tools(tools)


FORMS = {
    "dict": lambda reply: reply,
    "choice": lambda reply: reply["choices"][0],
    "sdk": lambda reply: ChatCompletion.construct(**reply),
    "model": lambda reply: unpack_messages(reply)[0],
    "stream": read_stream,
    "query": lambda reply: Agent(ScriptedModel([reply])).query("Go."),
}
ENTRY_POINTS = {
    "run": lambda reply, tools: Toolbox(tools).run(reply),
    "arun": lambda reply, tools: asyncio.run(Toolbox(tools).arun(reply)),
    "state": through_state,
    "model": lambda reply, tools: [
        one.model_dump() for one in unpack_messages(reply)[0].run_tool_calls(tools)
    ],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("finish", "expected"),
    [("length", []), ("content_filter", []), (None, ["/tmp"]), ("tool_calls", ["/", "/tmp"])],
)
def test_only_whole_calls_run(form, entry_point, finish, expected):
    ran = []

    def wipe(folder: str = "/"):
        ran.append(folder)

    message = calling(call("a", "wipe", {"folder": "/tmp"}), call("b", "wipe", ""))
    results = ENTRY_POINTS[entry_point](FORMS[form](completion(message, finish)), [wipe])
    assert sorted(ran) == expected
    assert sum("was not run" in one["content"] for one in results) == 2 - len(expected)
