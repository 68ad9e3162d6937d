"""Where a runner finds the calls of a reply, and records what becomes of them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import result_for
from chatspec._core.drivers import Where
from chatspec._core.ids import call_key, new_id
from chatspec.schema import CallInfo
from chatspec.types import Usage


class Result(NamedTuple):
    """A tool message, and the facts that are kept beside it."""

    message: ChatMessage
    is_error: bool = False
    usage: Usage | None = None
    """What a sub-agent spent on it."""
    record_id: str | None = None
    """Set once it is stored."""


def failure(call: ChatCall, text: str) -> Result:
    """Return the result of a call that failed or was not run."""
    return Result(result_for(call, text, is_error=True), is_error=True)


class Ledger:
    """A reply's calls by index. This one remembers nothing, so no call can wait in it.

    `State` has a subclass that writes to a store, where another run may get to a call first. That
    call is then "not ours".
    """

    where: Where = "anywhere"
    can_wait = False

    def __init__(self, calls: dict[int, ChatCall], withheld: dict[int, str]) -> None:
        self.calls = calls
        self.withheld = withheld
        """Why each of these calls must not run."""
        self.approved: dict[int, str] = {}
        """The arguments that a person has approved, as text."""

    @cached_property
    def _reply_id(self) -> str:
        return new_id()

    def key(self, index: int) -> str:
        """Name a call for good."""
        return call_key(self._reply_id, index)

    def decline(self, index: int, result: Result) -> Result | None:
        """Answer a call that will not start. Return None if it is not ours to answer."""
        return result

    def wait(self, index: int, call: CallInfo, arguments: str) -> bool:
        """Have a call wait. Return False if it is not ours to decide on."""
        return False

    def claim(self, index: int) -> bool:
        """Return whether to start a call now."""
        return True

    def keep(self, index: int, result: Result) -> Result:
        """Take the result of a claimed call."""
        return result

    def abandon(self, index: int, *, has_started: bool) -> None:
        """End a call that will have no result. Its claim may still be on its way."""

    def close(self) -> None:
        """Start no more calls."""
