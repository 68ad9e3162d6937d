"""The loop's own cost, around a model that replies at once and checks nothing.

Each agent is built beforehand, and each peer starts from the history as its own objects. Ours
always writes the Chat request and reads a completion. The peers' own test models skip both, so one
set of rows puts every library around the same stand-in for the SDK's `create`.
"""

import asyncio
from functools import partial
from itertools import cycle

import agents
import pydantic_ai
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage

import chatspec
from benchmarks import data
from benchmarks.harness import Job
from chatspec.providers import responses

QUESTION, ARGUMENTS, ANSWER = "Where is A1?", '{"order": "A1"}', "Done."
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def lookup(order: str) -> str:
    """Find an order."""
    return "shipped"


async def alookup(order: str) -> str:
    """Find an order. The peers would send a sync tool to a thread."""
    return "shipped"


def script(turns, call, answer):
    """Repeat the replies of one run: calls, and then an answer."""
    return cycle([*(call(f"c{turn}") for turn in range(turns - 1)), answer])


def completions(turns, tool, build=dict):
    def completion(finish_reason, **message):
        message = {"role": "assistant", **message}
        choice = {"index": 0, "finish_reason": finish_reason, "message": message}
        envelope = {"id": "r", "object": "chat.completion", "created": 1, "model": "m"}
        return build({**envelope, "choices": [choice], "usage": USAGE})

    def call(call_id):
        function = {"name": tool.__name__, "arguments": ARGUMENTS}
        calls = [{"id": call_id, "type": "function", "function": function}]
        return completion("tool_calls", content=None, tool_calls=calls)

    return script(turns, call, completion("stop", content=ANSWER))


def sync_agent(turns):
    replies = completions(turns, lookup)
    return chatspec.Agent(lambda **request: next(replies), model="m", tools=[lookup])


def async_create(replies):
    async def create(**request):
        return next(replies)

    return create


def sdk_client(turns):
    """The SDK's client, with a `create` that sends nothing."""
    client = AsyncOpenAI(api_key="unused")
    replies = completions(turns, alookup, ChatCompletion.model_validate)
    client.chat.completions.create = async_create(replies)
    return client


def pydantic_ai_double(turns):
    parts = script(turns, partial(ToolCallPart, "alookup", ARGUMENTS), TextPart(ANSWER))

    async def reply(messages, info):
        # Without usage, FunctionModel would count the words of the whole history.
        return ModelResponse([next(parts)], usage=RequestUsage(input_tokens=100, output_tokens=10))

    return FunctionModel(reply)


def openai_agents_double(turns):
    def call(call_id):
        return ResponseFunctionToolCall(
            type="function_call", call_id=call_id, name="alookup", arguments=ARGUMENTS
        )

    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    answer = ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[text]
    )
    items = script(turns, call, answer)

    class Scripted(agents.Model):
        async def get_response(self, *args, **kwargs):
            return agents.ModelResponse([next(items)], agents.Usage(), None)

        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    return Scripted()


def peer_runs(loop, history, for_pydantic_ai, for_openai_agents):
    """Return a run of each peer around the model that is given for it."""
    first = pydantic_ai.Agent(for_pydantic_ai, tools=[alookup])
    earlier = data.for_pydantic_ai(history)
    second = agents.Agent("a", model=for_openai_agents, tools=[agents.function_tool(alookup)])
    items = responses.to_request([*history, QUESTION])["input"]
    wait = loop.run_until_complete
    return {
        "pydantic-ai": lambda: wait(first.run(QUESTION, message_history=earlier)),
        "openai-agents": lambda: wait(agents.Runner.run(second, items)),
    }


def with_doubles(loop, history, turns):
    return peer_runs(loop, history, pydantic_ai_double(turns), openai_agents_double(turns))


def with_clients(loop, history, turns):
    first = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=sdk_client(turns)))
    second = agents.OpenAIChatCompletionsModel("m", sdk_client(turns))
    return peer_runs(loop, history, first, second)


def run_jobs(loop, size):
    history = data.realistic(size) if size else []
    asked = [*history, QUESTION]
    name = f"5 turns after {size:,} messages" if size else "5 turns"
    job = partial(Job, target=4 if size else 2, items=5)
    around_sdk = chatspec.Agent(sdk_client(5).chat.completions.create, model="m", tools=[alookup])
    peers = with_clients(loop, history, 5)

    def arun():
        return loop.run_until_complete(around_sdk.arun(asked))

    yield job(f"Agent.arun, {name}, all around the SDK's create", arun, peers, headline=True)
    if not size:
        alone = {"pydantic-ai": peers["pydantic-ai"]}
        yield job(f"Agent.arun, {name}, against pydantic-ai", arun, alone, target=10, headline=True)

    agent, doubles = sync_agent(5), with_doubles(loop, history, 5)
    unlike = "the peers write no request, and run an event loop"
    yield job(f"Agent.run, {name} ({unlike})", lambda: agent.run(asked), doubles)
    if not size:
        yield job(
            f"Agent.stream, {name} of whole replies ({unlike})",
            lambda: list(agent.stream(asked)),
            doubles,
        )


def turn_jobs(loop, size):
    """Our thread grows by two messages on each call, and the peers' stay as they are."""
    history = data.realistic(size)
    name = f"A turn of a State that holds {size:,} messages"
    agent, state = sync_agent(1), chatspec.State(history)
    yield Job(
        f"{name} (the peers write no request)",
        lambda: agent.run(QUESTION, state=state),
        with_doubles(loop, history, 1),
        target=4,
    )
    around_sdk = chatspec.Agent(sdk_client(1).chat.completions.create, model="m", tools=[alookup])
    other_state = chatspec.State(history)
    yield Job(
        f"{name}, all around the SDK's create",
        lambda: loop.run_until_complete(around_sdk.arun(QUESTION, state=other_state)),
        with_clients(loop, history, 1),
        target=4,
        headline=True,
    )


def jobs():
    loop = asyncio.new_event_loop()
    yield from run_jobs(loop, 0)
    yield from run_jobs(loop, 1000)
    yield from turn_jobs(loop, 1000)
