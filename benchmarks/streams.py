"""Event streams and accumulation. Both sides start from the SDK's objects."""

import json
import random

import anthropic._models
import openai._models
from anthropic.lib.streaming._messages import accumulate_event, build_events
from anthropic.types import RawMessageStreamEvent
from openai._streaming import SSEDecoder
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent

import chatspec
from benchmarks import data
from benchmarks.harness import Job
from chatspec import providers

HEAD = {
    "id": "chatcmpl-1",
    "object": "chat.completion.chunk",
    "created": 1782955818,
    "model": "gpt-5-mini",
    "service_tier": "default",
    "system_fingerprint": "fp_1",
    "usage": None,
}
USAGE = {"prompt_tokens": 900, "completion_tokens": 300, "total_tokens": 1200}


def words(count):
    return [f" {word}" for word in random.Random(count).choices(data.WORDS["text"], k=count)]


def argument_pieces(count):
    return ['{"note": "', *words(count - 2), '"}']


def recorded(name, provider):
    """Return the events of each recorded stream that did not fail."""
    records = [one for one in data.corpus(f"{name}-streams") if one["provider"] == provider]
    streams = [list(chatspec.iter_sse(record["sse"])) for record in records]
    return [events for events in streams if not any("error" in event for event in events)]


def chunks(size, kind):
    """A stream as OpenAI sends it, with its keys, a closing chunk and usage."""
    if kind == "text":
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"content": word} for word in words(size - 3)]
    else:
        function = {"name": "lookup", "arguments": ""}
        opening = {"index": 0, "id": "call_1", "type": "function", "function": function}
        deltas = [{"role": "assistant", "tool_calls": [opening]}]
        for piece in argument_pieces(size - 3):
            deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
    choices = [
        {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None}
        for delta in (*deltas, {})
    ]
    choices[-1]["finish_reason"] = "stop" if kind == "text" else "tool_calls"
    stream = [{**HEAD, "choices": [one], "obfuscation": f"{n:x}"} for n, one in enumerate(choices)]
    return [*stream, {**HEAD, "choices": [], "usage": USAGE}]


class WithoutEvents(ChatCompletionStreamState):
    """The SDK's accumulator alone, which it does not offer."""

    def _build_events(self, *, chunk, completion_snapshot):
        return ()


def with_openai(objects, state_class):
    state = state_class()
    for chunk in objects:
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def chat_jobs(label, streams, *, helper_target=2, headline=False):
    objects = [[ChatCompletionChunk.construct(**chunk) for chunk in one] for one in streams]
    items = sum(map(len, streams))

    def ours():
        return [chatspec.accumulate(one) for one in objects]

    def peers(state_class):
        return {"openai": lambda: [with_openai(one, state_class) for one in objects]}

    name = f"Accumulate {label} (the SDK keeps a typed snapshot, and builds no events)"
    yield Job(name, ours, peers(WithoutEvents), items=items, headline=headline)
    name = f"Accumulate {label}; the SDK's stream helper also builds events"
    yield Job(name, ours, peers(ChatCompletionStreamState), target=helper_target, items=items)


def text_jobs(size):
    dicts = chunks(size, "text")
    objects = [ChatCompletionChunk.construct(**chunk) for chunk in dicts]
    yield Job(
        f"AssistantMessageStream, {size:,} text chunks; the SDK's stream helper builds events",
        lambda: list(chatspec.AssistantMessageStream(objects)),
        {"openai": lambda: with_openai(objects, ChatCompletionStreamState)},
        items=size,
    )
    texts = [json.dumps(chunk) for chunk in dicts]
    pieces = [f"data: {text}\n\n".encode() for text in texts]
    yield Job(
        f"iter_sse, {size:,} events",
        lambda: list(chatspec.iter_sse(pieces)),
        {"openai": lambda: [event.json() for event in SSEDecoder().iter_bytes(iter(pieces))]},
        ("json", lambda: [json.loads(text) for text in texts]),
        items=size,
    )


def anthropic_reply():
    """The events of a reply that thinks, speaks and makes a call."""
    thinking = [{"type": "thinking_delta", "thinking": word} for word in words(150)]
    thinking.append({"type": "signature_delta", "signature": "s" * 400})
    text = [{"type": "text_delta", "text": word} for word in words(200)]
    call = [{"type": "input_json_delta", "partial_json": piece} for piece in argument_pieces(40)]
    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
        ({"type": "text", "text": ""}, text),
        ({"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}}, call),
    ]
    usage = {"input_tokens": 900, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [{"type": "message_start", "message": {**message, "usage": usage}}]
    for index, (start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": one} for one in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 400}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


def with_anthropic(objects, builds_events):
    """Do what the SDK's MessageStream does with each event."""
    snapshot, buffers = None, {}
    for event in objects:
        snapshot = accumulate_event(event=event, current_snapshot=snapshot, json_bufs=buffers)
        if builds_events:
            build_events(event=event, message_snapshot=snapshot)


def anthropic_jobs(label, streams, *, headline=False):
    def as_the_sdk_yields(events):
        return [
            anthropic._models.construct_type(type_=RawMessageStreamEvent, value=event)
            for event in events
            if event["type"] != "ping"
        ]

    objects = [as_the_sdk_yields(events) for events in streams]
    items = sum(map(len, objects))

    def ours():
        return [chatspec.accumulate(providers.anthropic.to_chunks(one)) for one in objects]

    def peers(builds_events):
        return {"anthropic": lambda: [with_anthropic(one, builds_events) for one in objects]}

    # Here we too build an object for each event: its chunk.
    name = f"Pass on and accumulate {label} (the SDK also parses partial input)"
    yield Job(name, ours, peers(True), items=items, headline=headline)
    name = f"Pass on and accumulate {label}; the SDK only accumulates"
    yield Job(name, ours, peers(False), target=1, items=items)


def with_responses(objects):
    state = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit)
    for event in objects:
        state.handle_event(event)


def responses_job(streams):
    objects = [
        [openai._models.construct_type(type_=ResponseStreamEvent, value=event) for event in events]
        for events in streams
        if events[0]["type"] == "response.created"  # The SDK cannot read one that was resumed.
    ]
    return Job(
        "Pass on and accumulate the corpus's Responses events",
        lambda: [chatspec.accumulate(providers.responses.to_chunks(one)) for one in objects],
        {"openai": lambda: [with_responses(one) for one in objects]},
        items=sum(map(len, objects)),
    )


def jobs():
    for size in data.SIZES:
        is_main = size == 1000
        for kind in ("text", "call"):
            yield from chat_jobs(
                f"{size:,} {kind} chunks",
                [chunks(size, kind)],
                helper_target=15 if is_main else 2,
                headline=is_main and kind == "text",
            )
    yield from text_jobs(1000)
    reply = anthropic_reply()
    yield from anthropic_jobs(f"{len(reply)} Anthropic events", [reply], headline=True)

    chat = recorded("chat", "openai")
    if chat:
        yield from chat_jobs("the corpus's OpenAI chunks", chat)
        events = recorded("anthropic", "anthropic")
        yield from anthropic_jobs("the corpus's Anthropic events", events)
        yield responses_job(recorded("responses", "openai"))
