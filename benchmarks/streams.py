"""Event streams and accumulation."""

import json

from anthropic.lib.streaming._messages import accumulate_event, build_events
from anthropic.types import RawMessageStreamEvent
from openai._streaming import SSEDecoder
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from pydantic import TypeAdapter

import chatspec
from benchmarks import data
from benchmarks.harness import Job
from chatspec.providers import anthropic

HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}


def chunks(size, kind):
    if kind == "text":
        deltas = [{"role": "assistant"}] + [{"content": f" w{n}"} for n in range(size - 1)]
    else:
        opening = {
            "index": 0,
            "id": "a",
            "type": "function",
            "function": {"name": "f", "arguments": '{"a":"'},
        }
        rest = [{"index": 0, "function": {"arguments": f" w{n}"}} for n in range(size - 1)]
        deltas = [
            {"role": "assistant", "tool_calls": [opening]},
            *({"tool_calls": [one]} for one in rest),
        ]
    return [
        {**HEAD, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        for delta in deltas
    ]


def with_sdk(objects):
    state = ChatCompletionStreamState()
    for chunk in objects:
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def chunk_jobs(size, kind):
    dicts = chunks(size, kind)
    objects = [ChatCompletionChunk(**chunk) for chunk in dicts]
    peers, is_main = {"openai": lambda: with_sdk(objects)}, size == 1000
    label, target = f"{size:,} {kind} chunks", 15 if is_main else 2
    headline = is_main and kind == "text"
    yield Job(
        f"Accumulate {label}",
        lambda: chatspec.accumulate(objects),
        peers,
        None,
        target,
        size,
        headline=headline,
    )
    if not headline:
        return
    yield Job(
        f"Accumulate {label}, as dicts", lambda: chatspec.accumulate(dicts), peers, items=size
    )
    yield Job(
        f"AssistantMessageStream, {label}",
        lambda: list(chatspec.AssistantMessageStream(objects)),
        peers,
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


def anthropic_job(size):
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {
            "type": "message_start",
            "message": message | {"usage": {"input_tokens": 1, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": f" w{n}"},
            }
            for n in range(size)
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    objects = TypeAdapter(list[RawMessageStreamEvent]).validate_python(events)

    def theirs():  # What its MessageStream does with each event.
        snapshot, buffers = None, {}
        for event in objects:
            snapshot = accumulate_event(event=event, current_snapshot=snapshot, json_bufs=buffers)
            build_events(event=event, message_snapshot=snapshot)

    name = f"Accumulate {size:,} Anthropic events"
    return Job(
        name,
        lambda: chatspec.accumulate(anthropic.to_chunks(objects)),
        {"anthropic": theirs},
        items=size,
    )


def jobs():
    for size in data.SIZES:
        for kind in ("text", "call"):
            yield from chunk_jobs(size, kind)
    yield anthropic_job(1000)
    recorded = [record for record in data.corpus("chat-streams") if record["provider"] == "openai"]
    streams = [
        [ChatCompletionChunk.construct(**one) for one in chatspec.iter_sse(record["sse"])]
        for record in recorded
    ]
    if streams:
        yield Job(
            "Accumulate the corpus's OpenAI streams",
            lambda: [chatspec.accumulate(stream) for stream in streams],
            {"openai": lambda: [with_sdk(stream) for stream in streams]},
            items=sum(map(len, streams)),
        )
