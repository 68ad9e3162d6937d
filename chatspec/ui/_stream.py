"""A run's events as a UI message stream: one assistant message, with a step for each model call.

The client refuses a delta that has had no start, and shows whatever has had no end as unfinished
for ever. So text and calls are opened before their deltas, and closed before their step is.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import aclosing
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias, overload

from chatspec._core.content import call_name, calls_of, refusal_of
from chatspec._core.drivers import ASYNC, BLOCKING, Driver, step_through
from chatspec._core.ids import call_key
from chatspec._core.json_data import encode
from chatspec._core.native import FINISHED, OUT_OF_TOKENS
from chatspec._core.packing import pack
from chatspec.agent._events import (
    DoneEvent,
    Event,
    MessageEvent,
    ToolDeltaEvent,
    ToolEndEvent,
    ToolWaitingEvent,
)
from chatspec.ui._calls import TOOL_FAILED, input_of, output_of
from chatspec.ui._wire import Chunk, FinishReason, Start, ToolInput, ToolOutput

HEADERS = MappingProxyType(
    {
        "content-type": "text/event-stream",
        "x-vercel-ai-ui-message-stream": "v1",
        "cache-control": "no-cache",
        "x-accel-buffering": "no",
    }
)
"""The headers of the response that carries `to_sse`."""

_RUN_FAILED = "An error occurred."

_Events: TypeAlias = AsyncIterable[Event] | Iterable[Event]


class _TextKind(NamedTuple):
    """The types of the chunks that carry one kind of text."""

    start: Literal["text-start", "reasoning-start"]
    delta: Literal["text-delta", "reasoning-delta"]
    end: Literal["text-end", "reasoning-end"]


_ANSWER = _TextKind("text-start", "text-delta", "text-end")
_REASONING = _TextKind("reasoning-start", "reasoning-delta", "reasoning-end")


@overload
def to_sse(events: AsyncIterable[Event]) -> AsyncGenerator[str, None]: ...
@overload
def to_sse(events: Iterable[Event]) -> Generator[str, None, None]: ...
def to_sse(events: _Events) -> AsyncGenerator[str, None] | Generator[str, None, None]:
    """Turn one run's events, sync or async, into the text of a response.

    An exception is logged, and the page learns only that there was one. Closing this stops the run.
    """
    if isinstance(events, AsyncIterable):
        return _lines(ASYNC, events)
    return step_through(_lines(BLOCKING, events))


async def _lines(driver: Driver, events: _Events) -> AsyncGenerator[str, None]:
    message = _Message()
    try:
        async with aclosing(driver.iterate(events)) as each_event:
            async for event in each_event:
                for chunk in message.chunks(event):
                    yield _line(chunk)
    except Exception:
        logging.getLogger("chatspec").exception("A run failed while a page was reading it.")
        for chunk in message.end_step():
            yield _line(chunk)
        yield _line({"type": "error", "errorText": _RUN_FAILED})
    finally:
        await driver.close(events)
    yield "data: [DONE]\n\n"


def _line(chunk: Chunk) -> str:
    return f"data: {encode(chunk).decode()}\n\n"


class _Message:
    """Turns the events of a run into chunks, and remembers what the page has seen open."""

    def __init__(self) -> None:
        self._has_started = False
        self._step_id: str | None = None
        self._step_has_answer = False
        self._open_text: _TextKind | None = None
        self._open_calls: dict[str, str] = {}  # Their tools' names, by key.
        self._shown_inputs: dict[str, object] = {}  # By key too.

    def chunks(self, event: Event) -> Iterator[Chunk]:
        if not self._has_started:
            self._has_started = True
            yield _start(event)
        if event.type == "model_start":
            yield from self.end_step()
            self._step_id, self._step_has_answer = event.record_id, False
            yield {"type": "start-step"}
        elif event.type == "delta":
            yield from self._write(_REASONING, event.reasoning_delta)
            yield from self._write(_ANSWER, event.text_delta)
        elif event.type == "tool_delta":
            yield from self._arguments(event)
        elif event.type == "message":
            yield from self._reply(event)
        elif event.type == "tool_waiting":
            yield from self._waiting(event)
        elif event.type == "tool_end":
            yield _result(event)
        elif event.type == "done":
            yield from self.end_step()
            yield {"type": "finish", "finishReason": _finish_reason(event)}

    def _write(self, kind: _TextKind, text: str) -> Iterator[Chunk]:
        if not text:
            return
        if self._open_text is not kind:
            yield from self._end_text()
            self._open_text = kind
            yield {"type": kind.start, "id": self._step_id}
        if kind is _ANSWER:
            self._step_has_answer = True
        yield {"type": kind.delta, "id": self._step_id, "delta": text}

    def _end_text(self) -> Iterator[Chunk]:
        if self._open_text is not None:
            yield {"type": self._open_text.end, "id": self._step_id}
            self._open_text = None

    def _arguments(self, event: ToolDeltaEvent) -> Iterator[Chunk]:
        if event.key not in self._open_calls:
            if not event.name:
                return
            self._open_calls[event.key] = event.name
            yield {"type": "tool-input-start", "toolCallId": event.key, "toolName": event.name}
        text = event.arguments_delta
        if text:
            yield {"type": "tool-input-delta", "toolCallId": event.key, "inputTextDelta": text}

    def _reply(self, event: MessageEvent) -> Iterator[Chunk]:
        [reply] = pack(event.message)
        if not self._step_has_answer:  # A refusal, or a reply that was not streamed.
            yield from self._write(_ANSWER, event.message.text or refusal_of(reply))
        yield from self._end_text()
        for index, call in enumerate(calls_of(reply)):
            key = call_key(event.record_id, index)
            self._open_calls.pop(key, None)
            yield self._input(key, call_name(call), input_of(call))

    def _input(self, key: str, name: str, given: object) -> ToolInput:
        self._shown_inputs[key] = given
        return {"type": "tool-input-available", "toolCallId": key, "toolName": name, "input": given}

    def _waiting(self, event: ToolWaitingEvent) -> Iterator[Chunk]:
        call = event.call
        # A hook may have changed the arguments, and a person must see those that will run.
        if self._shown_inputs.get(call.key) != call.arguments:
            yield self._input(call.key, call.name, call.arguments)
        if call.waits_for == "approval":
            yield {"type": "tool-approval-request", "approvalId": call.key, "toolCallId": call.key}

    def end_step(self) -> Iterator[Chunk]:
        """Close all that is open. A call whose arguments never finished is shown as failed."""
        yield from self._end_text()
        for key, name in self._open_calls.items():
            yield {
                "type": "tool-input-error",
                "toolCallId": key,
                "toolName": name,
                "input": {},
                "errorText": TOOL_FAILED,
            }
        self._open_calls = {}
        if self._step_id is not None:
            self._step_id = None
            yield {"type": "finish-step"}


def _start(first: Event) -> Start:
    if first.type == "model_start" and first.opens_turn:
        return {"type": "start", "messageId": first.record_id}
    return {"type": "start"}  # The page adds to its last message. A new id would show that twice.


def _result(event: ToolEndEvent) -> ToolOutput:
    if event.is_denied:
        return {"type": "tool-output-denied", "toolCallId": event.key}
    if event.is_error:
        return {"type": "tool-output-error", "toolCallId": event.key, "errorText": TOOL_FAILED}
    output = output_of(event.message.text)
    return {"type": "tool-output-available", "toolCallId": event.key, "output": output}


def _finish_reason(event: DoneEvent) -> FinishReason:
    reason = (event.run.finish_reason or "stop").lower()
    if event.run.pending or reason == "tool_calls":
        return "tool-calls"
    if reason in OUT_OF_TOKENS:
        return "length"
    if reason == "content_filter":
        return "content-filter"
    return "stop" if reason in FINISHED else "other"
