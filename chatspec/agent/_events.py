"""What a run gives back: events as it goes, and its messages at the end."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, cast

from typing_extensions import TypeVar

from chatspec._core.drivers import ASYNC
from chatspec._core.replies import no_usage
from chatspec.errors import OutputError
from chatspec.models import AssistantMessage, FormattedAssistantMessage, Message, ToolCall
from chatspec.schema import CallInfo
from chatspec.state import State
from chatspec.types import Usage

T = TypeVar("T", default=Any)


class Run(list[Message], Generic[T]):
    """The assistant and tool messages that a run made."""

    usage: Usage
    """The total, with summaries and sub-agents."""
    finish_reason: str | None
    """The last reply's: `"length"` means that the answer was cut off."""
    pending: list[CallInfo]
    """The calls that wait. Decide on them, and run again with no message."""
    state: State
    """The thread, even if the run made it."""

    def __init__(self, messages: Iterable[Message] = (), state: State | None = None) -> None:
        super().__init__(messages)
        self.usage = no_usage()
        self.finish_reason = None
        self.pending = []
        self.state = state or State()

    def __reduce__(self) -> tuple[object, ...]:
        """A store cannot be copied or pickled, so a copy has an empty thread."""
        facts = {name: value for name, value in vars(self).items() if name != "state"}
        return type(self), (list(self),), facts

    @property
    def text(self) -> str:
        """The text of the last assistant message."""
        return next((one.text for one in reversed(self) if one.role == "assistant"), "")

    @property
    def formatted(self) -> T:
        """The answer that `format=` asked for."""
        if self.pending:
            raise OutputError("The run has no answer yet: the calls in .pending wait.", self.text)
        if not self or not isinstance(self[-1], FormattedAssistantMessage):
            raise OutputError("The run did not end with a typed answer.", self.text)
        return cast(T, self[-1].formatted)


class _AnyEvent:
    """What every event has, so that `event.text_delta` needs no test of its type.

    An event that requires one of these declares it as `field()`, or it would inherit the default.
    """

    text_delta: str = ""
    reasoning_delta: str = ""
    message: Message | None = None
    tool_call: ToolCall | None = None
    run: Run[Any] | None = None


@dataclass(frozen=True)
class ModelStartEvent(_AnyEvent):
    """The model is about to be asked."""

    label: str | None
    record_id: str
    """The id that its reply will be stored under."""
    opens_turn: bool
    """False if an earlier reply to the same user message is stored."""
    type: Literal["model_start"] = "model_start"


@dataclass(frozen=True)
class DeltaEvent(_AnyEvent):
    """More of a reply's text or reasoning."""

    label: str | None
    text_delta: str = ""
    reasoning_delta: str = ""
    type: Literal["delta"] = "delta"


@dataclass(frozen=True)
class ToolDeltaEvent(_AnyEvent):
    """More of a call's arguments."""

    label: str | None
    key: str
    name: str
    arguments_delta: str
    type: Literal["tool_delta"] = "tool_delta"


@dataclass(frozen=True)
class ModelEndEvent(_AnyEvent):
    """The model's reply is whole, and stored."""

    label: str | None
    record_id: str
    finish_reason: str | None
    usage: Usage | None
    type: Literal["model_end"] = "model_end"


@dataclass(frozen=True)
class MessageEvent(_AnyEvent):
    """A finished reply."""

    label: str | None
    record_id: str
    message: AssistantMessage = field()
    type: Literal["message"] = "message"


@dataclass(frozen=True)
class ToolStartEvent(_AnyEvent):
    """A call is about to be answered."""

    label: str | None
    key: str
    tool_call: ToolCall = field()
    type: Literal["tool_start"] = "tool_start"


@dataclass(frozen=True)
class ToolEndEvent(_AnyEvent):
    """A call has its result, in `message`."""

    label: str | None
    key: str
    record_id: str | None
    """None if the call was removed while it ran."""
    tool_call: ToolCall = field()
    message: Message = field()
    is_error: bool = False
    is_denied: bool = False
    type: Literal["tool_end"] = "tool_end"


@dataclass(frozen=True)
class ToolWaitingEvent(_AnyEvent):
    """A call waits for a decision, or for a result from outside."""

    label: str | None
    call: CallInfo
    type: Literal["tool_waiting"] = "tool_waiting"


@dataclass(frozen=True)
class DoneEvent(_AnyEvent):
    """The run has ended, or paused."""

    label: str | None
    run: Run[Any] = field()
    type: Literal["done"] = "done"


Event: TypeAlias = (
    ModelStartEvent
    | DeltaEvent
    | ToolDeltaEvent
    | ModelEndEvent
    | MessageEvent
    | ToolStartEvent
    | ToolEndEvent
    | ToolWaitingEvent
    | DoneEvent
)
"""One step of a streamed run. A test of its `type` narrows it."""


def merge_streams(*streams: AsyncIterable[T] | Iterable[T]) -> AsyncGenerator[T, None]:
    """Read several streams at once, and yield their events as they come, under `async for`.

    If one fails, or the reader leaves, the rest are cancelled.
    """
    return ASYNC.merge([_owned(stream) for stream in streams])


async def _owned(stream: AsyncIterable[T] | Iterable[T]) -> AsyncGenerator[T, None]:
    try:
        async for event in ASYNC.iterate(stream):
            yield event
    finally:
        await ASYNC.close(stream)
