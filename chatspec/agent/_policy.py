"""Which of a reply's calls may run, and what the next request asks for."""

from __future__ import annotations

from typing import NamedTuple

from chatspec._core.content import call_name
from chatspec._core.json_data import Json
from chatspec._core.provider_data import data_of
from chatspec._core.replies import facts_of, only_choice
from chatspec.tools._ledger import Result, failure
from chatspec.tools._withheld import is_refused, not_run, withheld_calls

CORRECTION_MARK = "[CORRECTION]: "
"""For the model's eyes alone: what makes a message a correction is its record."""


class Verdict(NamedTuple):
    """`withheld` has an answer for each call that must not run, by its index."""

    withheld: dict[int, Result]
    goes_on: bool


def judge_reply(completion: Json, hidden: set[str], params: Json, *, wants_words: bool) -> Verdict:
    """Decide what follows from a reply. `hidden` names the tools that were not offered."""
    choice = only_choice(completion)
    message, facts = choice["message"], facts_of(completion, choice)
    calls = message.get("tool_calls") or ()
    reasons = withheld_calls(message, facts)
    # Some APIs cannot turn tools off, and some servers ignore the choice.
    are_calls_banned = wants_words or params.get("tool_choice") == "none"
    for index, call in enumerate(calls):
        if are_calls_banned:
            reasons.setdefault(index, "an answer in words was asked for")
        elif call_name(call) in hidden:
            reasons.setdefault(index, "no tool of that name is on offer")
    withheld = {
        index: failure(calls[index], not_run(reason)) for index, reason in sorted(reasons.items())
    }
    goes_on = bool(calls) and not is_refused(message, facts) and not wants_words
    return Verdict(withheld, goes_on or data_of(choice).get("ending") == "paused")


def stopped_reply(text: str) -> Json:
    """Return the completion for a reply whose reader left. Half a call or thought is no use."""
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": "interrupted"}
    return {"id": "", "object": "chat.completion", "created": 0, "model": "", "choices": [choice]}


def after_calls(params: Json, *, wants_words: bool) -> Json:
    """A choice that forces a call holds for one turn, or there could never be an answer."""
    if wants_words:  # The tools stay, because providers cache and sign the prefix with them.
        return {**params, "tool_choice": "none"}
    choice = params.get("tool_choice")
    if isinstance(choice, dict) and isinstance(allowed := choice.get("allowed_tools"), dict):
        return {**params, "tool_choice": {**choice, "allowed_tools": {**allowed, "mode": "auto"}}}
    is_forced = choice not in (None, "auto", "none")
    return {key: value for key, value in params.items() if key != "tool_choice" or not is_forced}
