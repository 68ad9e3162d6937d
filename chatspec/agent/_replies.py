"""What a reply means for a run: which of its calls may run, and what is asked for next."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple, cast

from chatspec._core.chat import ChatChoice, ChatCompletion, ChatMessage
from chatspec._core.content import call_name, calls_of
from chatspec._core.json_data import Json
from chatspec._core.packing import pack
from chatspec._core.replies import ReplyFacts, ending_of, facts_of, only_choice
from chatspec.errors import OutputError, RefusalError, TruncatedError
from chatspec.models import AssistantMessage, FormattedAssistantMessage, unpack_messages
from chatspec.models._messages import attach_facts
from chatspec.tools import parse_response
from chatspec.tools._ledger import Result, failure
from chatspec.tools._withheld import is_refused, not_run, withheld_calls
from chatspec.types import Completion

CORRECTION_MARK = "[CORRECTION]: "
"""For the model's eyes alone: what makes a message a correction is its record."""


class ModelReply(NamedTuple):
    """A completion that we own, with its parts found."""

    completion: ChatCompletion
    choice: ChatChoice
    message: ChatMessage
    facts: ReplyFacts

    def view(self) -> AssistantMessage:
        """Return a copy of the message for the caller."""
        [view] = unpack_messages([self.message])
        attach_facts(view, self.facts)
        return cast(AssistantMessage, view)

    def typed_view(self, format: Any) -> AssistantMessage:
        """Like `view`, with the parsed answer. Raises `OutputError` if there is none."""
        formatted = parse_response(self.completion, format)
        [message] = pack(self.completion)
        view = FormattedAssistantMessage(**message, formatted=formatted)
        attach_facts(view, self.facts)
        return view


def reply_in(completion: ChatCompletion) -> ModelReply:
    """Return the one reply of a completion."""
    choice = only_choice(completion)
    return ModelReply(completion, choice, choice["message"], facts_of(completion, choice))


def stopped_reply(text: str) -> Completion:
    """Return the completion for a reply whose reader left. Half a call or thought is no use."""
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": "interrupted"}
    envelope = {"id": "", "object": "chat.completion", "created": 0, "model": ""}
    return cast(Completion, {**envelope, "choices": [choice]})


class Outcome(NamedTuple):
    """What follows from a reply."""

    withheld: dict[int, Result]
    """An answer for each call that must not run, by its index."""
    goes_on: bool
    """The model must be asked again."""


def outcome_of(
    reply: ModelReply, hidden: Container[str], *, wants_words: bool, allows_calls: bool
) -> Outcome:
    """Decide what follows from a reply. `hidden` names the tools that were not offered."""
    is_paused = ending_of(reply.choice) == "paused"
    calls = calls_of(reply.message)
    if not calls:
        return Outcome({}, is_paused)
    reasons = withheld_calls(reply.message, reply.facts)
    withheld = {}
    for index, call in enumerate(calls):
        if index in reasons:
            reason = reasons[index]
        elif wants_words or not allows_calls:  # Some APIs cannot turn tools off, or ignore that.
            reason = "an answer in words was asked for"
        elif call_name(call) in hidden:
            reason = "no tool of that name is on offer"
        else:
            continue
        withheld[index] = failure(call, not_run(reason))
    is_last = wants_words or is_refused(reply.message, reply.facts)
    return Outcome(withheld, is_paused or not is_last)


def correction_for(problem: Exception) -> str | None:
    """Return the request for a better answer, or None if asking again would not help."""
    if not isinstance(problem, OutputError) or isinstance(problem, (RefusalError, TruncatedError)):
        return None
    return f"{CORRECTION_MARK}{problem}\nAnswer again, with the JSON alone."


def after_calls(params: Json, *, wants_words: bool) -> Json:
    """Return the params for the turn after some calls.

    A choice that forces a call holds for one turn, or there could never be an answer.
    """
    if wants_words:  # The tools stay, because providers cache and sign the prefix with them.
        return {**params, "tool_choice": "none"}
    choice = params.get("tool_choice")
    if choice in (None, "auto", "none"):
        return params
    allowed = choice.get("allowed_tools") if isinstance(choice, dict) else None
    if isinstance(allowed, dict):
        allowed = {**allowed, "mode": "auto"}
        return {**params, "tool_choice": {**params["tool_choice"], "allowed_tools": allowed}}
    return {key: value for key, value in params.items() if key != "tool_choice"}
