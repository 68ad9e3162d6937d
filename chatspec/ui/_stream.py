"""A run's events as a UI message stream: one assistant message, with a step for each model call."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import aclosing
from types import MappingProxyType
from typing import Any, overload

from chatspec._core.content import call_name, refusal_of
from chatspec._core.drivers import ASYNC, BLOCKING, Driver, step_through
from chatspec._core.ids import call_key
from chatspec._core.json_data import Json, encode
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


@overload
def to_sse(events: AsyncIterable[Event]) -> AsyncGenerator[str, None]: ...
@overload
def to_sse(events: Iterable[Event]) -> Generator[str, None, None]: ...
def to_sse(events: Any) -> Any:
    """Turn one run's events, sync or async, into the text of a response.

    An exception is logged, and the page learns only that there was one. Closing this stops the run.
    """
    if isinstance(events, AsyncIterable):
        return _lines(ASYNC, events)
    return step_through(_lines(BLOCKING, events))


async def _lines(driver: Driver, events: Any) -> AsyncGenerator[str, None]:
    message = _Message()
    try:
        async with aclosing(driver.iterate(events)) as each_event:
            async for event in each_event:
                for chunk in message.chunks(event):
                    yield _line(chunk)
    except Exception:
        logging.getLogger("chatspec").exception("A run failed while a page was reading it.")
        for chunk in (*message.end_step(), {"type": "error", "errorText": _RUN_FAILED}):
            yield _line(chunk)
    finally:
        await driver.close(events)
    yield "data: [DONE]\n\n"


def _line(chunk: Json) -> str:
    return f"data: {encode(chunk).decode()}\n\n"


class _Message:
    """Remembers what is open, since the client refuses a delta that has had no start."""

    def __init__(self) -> None:
        self._has_started = False
        self._step: str | None = None
        self._open_text: str | None = None  # "text" or "reasoning".
        self._has_text = False
        self._open_calls: dict[str, str] = {}  # Their tools' names, by key.
        self._inputs: dict[str, Any] = {}

    def chunks(self, event: Event) -> Iterator[Json]:
        if not self._has_started:
            self._has_started = True
            # With no id, the page adds to its last message. A new id would show that twice.
            if event.type == "model_start" and event.opens_turn:
                yield {"type": "start", "messageId": event.record_id}
            else:
                yield {"type": "start"}
        if event.type == "model_start":
            yield from self.end_step()
            self._step, self._has_text = event.record_id, False
            yield {"type": "start-step"}
        elif event.type == "delta":
            yield from self._write("reasoning", event.reasoning_delta)
            yield from self._write("text", event.text_delta)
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

    def _write(self, kind: str, text: str) -> Iterator[Json]:
        if not text:
            return
        if self._open_text != kind:
            yield from self._end_text()
            self._open_text = kind
            yield {"type": f"{kind}-start", "id": self._step}
        self._has_text = self._has_text or kind == "text"
        yield {"type": f"{kind}-delta", "id": self._step, "delta": text}

    def _end_text(self) -> Iterator[Json]:
        if self._open_text is not None:
            yield {"type": f"{self._open_text}-end", "id": self._step}
            self._open_text = None

    def _arguments(self, event: ToolDeltaEvent) -> Iterator[Json]:
        if event.key not in self._open_calls:
            if not event.name:
                return
            self._open_calls[event.key] = event.name
            yield {"type": "tool-input-start", "toolCallId": event.key, "toolName": event.name}
        if text := event.arguments_delta:
            yield {"type": "tool-input-delta", "toolCallId": event.key, "inputTextDelta": text}

    def _reply(self, event: MessageEvent) -> Iterator[Json]:
        [reply] = pack(event.message)
        if not self._has_text:  # A refusal, or a reply that was not streamed.
            yield from self._write("text", event.message.text or refusal_of(reply))
        yield from self._end_text()
        for index, call in enumerate(reply.get("tool_calls") or ()):
            key = call_key(event.record_id, index)
            self._open_calls.pop(key, None)
            yield self._input(key, call_name(call), input_of(call))

    def _input(self, key: str, name: str, given: Any) -> Json:
        self._inputs[key] = given
        return {"type": "tool-input-available", "toolCallId": key, "toolName": name, "input": given}

    def _waiting(self, event: ToolWaitingEvent) -> Iterator[Json]:
        call = event.call
        # A hook may have changed the arguments, and a person must see those that will run.
        if self._inputs.get(call.key) != call.arguments:
            yield self._input(call.key, call.name, call.arguments)
        if call.waits_for == "approval":
            yield {"type": "tool-approval-request", "approvalId": call.key, "toolCallId": call.key}

    def end_step(self) -> Iterator[Json]:
        yield from self._end_text()
        for key, name in self._open_calls.items():
            unfinished = {"toolCallId": key, "toolName": name, "input": {}}
            yield {"type": "tool-input-error", **unfinished, "errorText": TOOL_FAILED}
        self._open_calls = {}
        if self._step is not None:
            self._step = None
            yield {"type": "finish-step"}


def _result(event: ToolEndEvent) -> Json:
    if event.is_denied:
        return {"type": "tool-output-denied", "toolCallId": event.key}
    if event.is_error:
        return {"type": "tool-output-error", "toolCallId": event.key, "errorText": TOOL_FAILED}
    output = output_of(event.message.text)
    return {"type": "tool-output-available", "toolCallId": event.key, "output": output}


def _finish_reason(event: DoneEvent) -> str:
    reason = (event.run.finish_reason or "stop").lower()
    if event.run.pending or reason == "tool_calls":
        return "tool-calls"
    if reason in OUT_OF_TOKENS:
        return "length"
    if reason == "content_filter":
        return "content-filter"
    return "stop" if reason in FINISHED else "other"
