"""End the wait of a call. Each decision is checked against the version that it was made on."""

from __future__ import annotations

from collections.abc import Callable

from chatspec._core.chat import ChatCall
from chatspec._core.content import result_for
from chatspec._core.ids import index_of
from chatspec.errors import ConflictError, ToolError, UsageError
from chatspec.schema._injected import WaitsFor
from chatspec.state._calls import last_reply
from chatspec.state._entries import APPROVAL, note_entry, result_entry, with_meta
from chatspec.state._log import SHORT_TAIL, Log, Tail, steadily
from chatspec.state._store import Entry
from chatspec.tools._ledger import Result, failure
from chatspec.tools._results import to_content
from chatspec.tools._withheld import not_run

_WAY_OUT = {"approval": "Use approve or deny.", "result": "Use resolve or deny."}


def approve(log: Log, key: str) -> None:
    """Let a call run."""
    _decide(log, key, "approval", lambda call: note_entry(APPROVAL, key))


def deny(log: Log, key: str, reason: str | None) -> None:
    """Answer a call with a refusal."""
    text = not_run("it was denied")
    if reason:
        text += f" The reason given: {reason}"

    def denial(call: ChatCall) -> Entry:
        return with_meta(result_entry(failure(call, text), key), {"is_denied": True})

    _decide(log, key, None, denial)


def resolve(log: Log, key: str, outcome: object) -> None:
    """Answer a call with what came of it outside."""
    is_error = isinstance(outcome, ToolError)
    content = f"Error: {outcome}" if is_error else to_content(outcome)

    def answer(call: ChatCall) -> Entry:
        return result_entry(Result(result_for(call, content, is_error=is_error), is_error), key)

    _decide(log, key, "result", answer)


def _decide(
    log: Log, key: str, ends: WaitsFor | None, entry_for: Callable[[ChatCall], Entry]
) -> None:
    """Store the entry that ends a wait. `ends` is the kind of wait that it suits, or any."""
    if not isinstance(key, str):
        raise UsageError(f"Pass the call's .key; got {type(key).__name__}.")
    tail = Tail(log, SHORT_TAIL)
    while True:
        reply = steadily(lambda: last_reply(tail))
        waiting = {call.key: call.waits_for for call in reply.waiting()} if reply else {}
        waits_for = waiting.get(key)
        if reply is None or waits_for is None:
            raise ConflictError(
                f"No call waits under the key {key[:80]!r} in thread {log.thread_id!r}. It may "
                "have been decided or withdrawn. The keys are in state.waiting."
            )
        if ends not in (None, waits_for):
            raise UsageError(f"Call {key!r} waits for its {waits_for}. {_WAY_OUT[waits_for]}")
        if tail.write([entry_for(reply.calls[index_of(key)])]):
            return
