"""The official clients, each on a mock transport."""

import asyncio
import json
from collections.abc import Iterator

import anthropic
import httpx2
import openai
import pytest
from google import genai
from pydantic import TypeAdapter

from chatspec import Agent, State, accumulate, audio_part, file_part, image_part
from chatspec.providers import gemini
from chatspec.providers._names import by_name
from chatspec.testing import ScriptedModel
from tests.providers import rules, samples
from tests.providers.test_conversion import answered, user

NAMES = ("chat", "responses", "anthropic", "gemini")  # test_bedrock.py has boto3.


def weather(city: str) -> str:
    return f"Sunny in {city}"


class Server:
    """Calls `weather`, then answers, and so on in turn."""

    def __init__(self, name, is_async=False):
        self.name, self.bodies = name, []
        http_client = (httpx2.AsyncClient if is_async else httpx2.Client)(
            transport=httpx2.MockTransport(self.handle)
        )
        options = {"api_key": "unused", "http_client": http_client}
        if name == "gemini":
            key = "httpx_async_client" if is_async else "httpx_client"
            self.client = genai.Client(api_key="unused", http_options={key: http_client})
            self.create = (self.client.aio if is_async else self.client).models.generate_content
        elif name == "anthropic":
            self.client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**options)
            self.create = self.client.messages.create
        else:
            self.client = client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)
            self.create = (client.chat.completions if name == "chat" else client.responses).create

    def handle(self, request):
        self.bodies.append(body := json.loads(request.content))
        getattr(rules, self.name)(body)
        calls, stream = (
            len(self.bodies) % 2 == 1,
            body.get("stream") or "stream" in request.url.path,
        )
        if self.name == "chat":
            reply = ScriptedModel([samples.chat(calls)])(messages="-", stream=stream)
        else:
            reply = samples.REPLIES[self.name](calls)
            reply = samples.EVENTS[self.name](reply) if stream else reply
        if not stream:
            return httpx2.Response(200, json=reply)
        text = "".join(
            f"event: {one['type']}\ndata: {json.dumps(one)}\n\n"
            if "type" in one
            else f"data: {json.dumps(one)}\n\n"
            for one in reply
        )
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})

    def agent(self):
        params = {"max_tokens": 100} if self.name == "anthropic" else {"temperature": 0.5}
        return Agent(
            by_name(self.name).adapt(self.create),
            model="m",
            tools=[weather],
            instructions="Be brief.",
            **params,
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_real_client_completes_a_tool_loop(name, stream, is_async):
    agent = (server := Server(name, is_async)).agent()
    run = (
        asyncio.run(agent.arun("Weather?", stream=stream))
        if is_async
        else agent.run("Weather?", stream=stream)
    )
    assert [message.text for message in run] == ["Looking.", "Sunny in Oslo", "Sunny."]
    assert run.usage["total_tokens"] > 0
    second = json.dumps(server.bodies[1]).replace("-", "+").replace("_", "/")
    assert "Be brief." in second
    assert name == "chat" or samples.SIGNATURE in second


def test_a_thread_moves_between_all_four_and_back():
    state = State()
    for name in (*NAMES, *NAMES):
        assert (server := Server(name)).agent().run("Weather?", state=state).text == "Sunny."
    assert len(state) == 32
    assert json.dumps(server.bodies[1]).count("Sunny in Oslo") == 8


def drained(value):
    """The SDKs' types are lazy: an Iterable is validated only when it is read."""
    if isinstance(value, dict):
        return {key: drained(item) for key, item in value.items()}
    return [drained(item) for item in value] if isinstance(value, (list, Iterator)) else value


@pytest.mark.parametrize("name", NAMES)
def test_requests_pass_the_sdks_own_types(name):
    media = [image_part(b"GIF89a"), image_part("https://example.com/a.png"), file_part(b"%PDF-")]
    media += [audio_part(b"ID3")] * (name in ("chat", "gemini"))
    messages = [
        {"role": "system", "content": "S"},
        user(*media),
        *(one for origin in samples.REPLIES for one in answered(origin)),
    ]
    request = by_name(name).to_request(
        messages, tools=[weather], tool_choice="required", response_format=list[str]
    )
    if name == "gemini":
        arguments = gemini.to_sdk(request)
        genai.types.GenerateContentConfig.model_validate(arguments["config"])
        TypeAdapter(list[genai.types.Content]).validate_python(arguments["contents"])
        return
    params = {
        "chat": openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
        "responses": openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
        "anthropic": anthropic.types.message_create_params.MessageCreateParamsNonStreaming,
    }[name]
    adapter = TypeAdapter(params)
    checked = drained(adapter.validate_python(request | {"model": "m", "max_tokens": 1}))
    assert checked.keys() >= request.keys()


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize("stream", [False, True])
def test_sdk_objects_read_like_the_wire(name, stream):
    module, server = by_name(name), Server(name)
    model = module.adapt(server.create)
    got = model(
        "Hi", model="m", stream=stream, **({"max_tokens": 1} if name == "anthropic" else {})
    )
    message = (accumulate(got) if stream else got)["choices"][0]["message"]
    message["provider_data"].pop("bound_to", None)
    assert message == module.from_response(samples.REPLIES[name]())["choices"][0]["message"]
