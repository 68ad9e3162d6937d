"""Checked by mypy and pyright, and never run. It must need no cast."""

from dataclasses import dataclass

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam
from typing_extensions import assert_type

import chatspec
from chatspec import ui
from chatspec.providers import chat
from chatspec.types import MessageParam, ToolChoiceParam


@chatspec.tool
def lookup(order: str, db: chatspec.Injected[dict[str, int]]) -> int:
    return db[order]


@dataclass
class Answer:
    text: str


def use(client: OpenAI, theirs: list[ChatCompletionMessageParam]) -> None:
    toolbox, state = chatspec.Toolbox([lookup]), chatspec.State(theirs)
    completion = client.chat.completions.create(
        model="m", messages=state.messages, tools=toolbox.definitions
    )
    state.add_message(completion)
    state.add_message(completion.choices[0].message)
    state.add_messages(toolbox.run(completion))
    state.add_message([chatspec.image_part(b"")])
    chunks = client.chat.completions.create(
        model="m",
        messages=state.window(max_tokens=100, tools=toolbox),
        response_format=chatspec.convert_to_response_format(Answer),
        stream=True,
    )
    state.add_message(chatspec.AssistantMessageStream(chunks))
    ours: list[MessageParam] = [*theirs, *chatspec.pack_messages([chatspec.UserMessage("a"), "b"])]
    choice: ToolChoiceParam = {"type": "function", "function": {"name": "lookup"}}
    client.chat.completions.create(model="m", messages=ours, tool_choice=choice)

    agent = chatspec.Agent(chat.adapt(client.chat.completions.create), tools=toolbox)
    assert_type(lookup("a", {}), int)
    assert_type(chatspec.parse_response(completion, Answer), Answer)
    assert_type(agent.query("a", format=Answer).formatted, Answer)
    assert_type(agent.run("a", format=Answer).formatted, Answer)
    assert_type(agent.run("a", state=state).text, str)
    assert_type(chatspec.run_task(agent, "a", Answer), Answer)


async def serve(agent: chatspec.Agent, state: chatspec.State, body: bytes) -> None:
    events = agent.astream(ui.receive(body, state), state=state, temperature=0, stop=["a"])
    async for event in events:
        assert_type(event.text_delta, str)
        if event.type == "done":
            assert_type(event.run.pending, list[chatspec.CallInfo])
        elif event.type == "tool_end":
            assert_type(event.tool_call.name + event.message.text, str)
    assert_type(await anext(ui.to_sse(events)), str)
    # Under --strict, an ignore that is not needed is an error too.
    agent.astream(stat=state)  # type: ignore[arg-type]
    agent.stream(autonomy="ful")  # type: ignore[arg-type]
    state.to_request("antropic")  # type: ignore[arg-type]
