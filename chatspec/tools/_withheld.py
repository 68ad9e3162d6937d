"""Which calls of a reply must not run. Every entry point that runs calls asks here."""

from __future__ import annotations

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import call_text, parse_object, refusal_of
from chatspec._core.native import FINISHED
from chatspec._core.provider_data import data_of
from chatspec._core.replies import ReplyFacts


def not_run(reason: str) -> str:
    """Return what the model reads in place of a result."""
    return f"Error: this call was not run, because {reason}."


def is_refused(message: ChatMessage, facts: ReplyFacts | None) -> bool:
    """Tell whether the model refused, or a filter stopped it."""
    is_filtered = facts is not None and facts.finish_reason == "content_filter"
    return is_filtered or bool(refusal_of(message))


def withheld_calls(message: ChatMessage, facts: ReplyFacts | None) -> dict[int, str]:
    """Return, by index, why a call must not run. `facts` is None for a bare message."""
    calls = message.get("tool_calls")
    if not calls:
        return {}
    if is_refused(message, facts):
        return dict.fromkeys(range(len(calls)), "the reply was refused")
    reasons = {}
    for index, call in enumerate(calls):
        if data_of(call).get("must_not_run"):
            reasons[index] = "the provider marked it as invalid or incomplete"
        elif facts is not None and not _is_whole(call, facts.finish_reason):
            reasons[index] = f"the reply was cut off ({facts.finish_reason or 'no finish reason'})"
    return reasons


def _is_whole(call: ChatCall, finish_reason: str | None) -> bool:
    if finish_reason is None:
        return parse_object(call_text(call)) is not None
    return finish_reason.lower() in FINISHED
