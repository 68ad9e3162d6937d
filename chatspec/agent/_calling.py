"""The tool calls of a run: their events, and their results in its `Run`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import cast

from chatspec._core.chat import ChatCall
from chatspec._core.drivers import Driver
from chatspec._core.replies import add_usage
from chatspec.agent._events import Event, Run, ToolEndEvent, ToolStartEvent, ToolWaitingEvent
from chatspec.agent._setup import Setup
from chatspec.models import AssistantMessage, Message, ToolCall, unpack_messages
from chatspec.state._session import Session
from chatspec.tools import Toolbox
from chatspec.tools._ledger import Result
from chatspec.tools._toolbox import runner_for


class Caller:
    """Has the calls of each stored reply answered, through the session's ledger."""

    def __init__(self, setup: Setup, driver: Driver, session: Session, run: Run[object]) -> None:
        self._setup = setup
        self._driver = driver
        self._session = session
        self._run = run

    def since_the_pause(self) -> Iterator[Event]:
        """Yield what became of each call that waited: its result, or that it still waits."""
        for key, call, result, is_denied in self._session.answered_while_paused():
            [message] = unpack_messages([result.message])
            yield self.ended(key, _view_of(call), result, message, is_denied=is_denied)
        for waiting in self._session.waiting():
            yield ToolWaitingEvent(self._setup.label, waiting)

    async def run_calls(
        self, offered: Toolbox, *, is_watched: bool, is_resuming: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Run each call that may run now, and leave those that wait in the run's `pending`."""
        label, hooks = self._setup.label, self._setup.hooks
        while True:
            ledger = self._session.calls(is_resuming=is_resuming)
            runner = runner_for(
                offered,
                ledger,
                self._driver,
                self._setup.context,
                before=hooks.before_tool_call,
                after=hooks.after_tool_result,
            )
            started: dict[int, ToolCall] = {}
            async with aclosing(runner.progress()) as progress:
                async for step in progress:
                    at = step.position
                    if step.result is not None:
                        message = self.add_result(step.result)
                        if is_watched:
                            yield self.ended(ledger.key(at), started[at], step.result, message)
                    elif is_watched and step.waiting is not None:
                        yield ToolWaitingEvent(label, step.waiting)
                    elif is_watched:
                        started[at] = _view_of(step.call)
                        yield ToolStartEvent(label, ledger.key(at), started[at])
            if not self._session.has_approved_calls():  # One may be approved while others run.
                break
            is_resuming = False
        self._run.pending = self._session.waiting()

    def add_result(self, result: Result) -> Message:
        """Add a result to the run, and return its message there."""
        [message] = unpack_messages([result.message])
        self._run.append(message)
        add_usage(self._run.usage, result.usage)
        return message

    def ended(
        self, key: str, call: ToolCall, result: Result, message: Message, *, is_denied: bool = False
    ) -> ToolEndEvent:
        """Return the event for a call that has its result."""
        return ToolEndEvent(
            self._setup.label, key, result.record_id, call, message, result.is_error, is_denied
        )


def _view_of(call: ChatCall) -> ToolCall:
    [reply] = unpack_messages([{"role": "assistant", "content": None, "tool_calls": [call]}])
    [view] = cast(AssistantMessage, reply).tool_calls or []
    return view
