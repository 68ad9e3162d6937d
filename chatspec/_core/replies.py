"""Turn what a server or an SDK returned into a message that can be sent back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple, cast

from chatspec._core.chat import ChatChoice, ChatCompletion, ChatMessage
from chatspec._core.content import calls_of
from chatspec._core.json_data import Json, describe, encode, list_keys, strip_call_artefacts
from chatspec._core.native import reader_of_reply
from chatspec._core.shape import CALL_TEXT_KEY, call_kind, checked_message
from chatspec.errors import MessageError
from chatspec.types import Usage

_DROPPED_WHEN_BLANK = ("annotations", "tool_calls", "refusal", "audio", "function_call")


class ReplyFacts(NamedTuple):
    """What a completion says about its message. What the server did not report is None."""

    model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None


def facts_of(completion: Json | ChatCompletion, choice: ChatChoice) -> ReplyFacts:
    """Read the facts of a completion that the caller owns."""
    usage: Any = completion.get("usage")
    has_counts = isinstance(usage, dict) and any(count is not None for count in usage.values())
    return ReplyFacts(
        _text_or_none(completion.get("model")),
        _text_or_none(choice.get("finish_reason")),
        usage if has_counts else None,
    )


def _text_or_none(value: object) -> str | None:
    return value if value and isinstance(value, str) else None


def no_usage() -> Usage:
    """Return a total to add to."""
    return {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


def add_usage(total: Usage, more: Usage | None) -> None:
    """Add one reply's counts to a total, at every depth."""
    if more:
        _add_counts(cast(Json, total), more)


def _add_counts(total: Json, more: Mapping[str, object]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(total.setdefault(key, {}), dict):
            _add_counts(total[key], value)
        elif type(value) in (int, float) and not isinstance(total.get(key), dict):
            total[key] = total.get(key, 0) + value


def is_blank(value: object) -> bool:
    """Tell a placeholder, such as Snowflake's `{"name": "", "arguments": ""}`, from data."""
    if isinstance(value, dict):
        return not any(value.values())
    return not value


def reply_message(given: Json | ChatMessage, reply_id: object) -> ChatMessage:
    """Clean, check and complete the message of a completion that the caller owns."""
    message = checked_message(clean_reply(given))
    complete_calls(message, reply_id)
    seen = set()  # Some servers give every call of a reply the same id.
    for index, call in enumerate(calls_of(message)):
        if call["id"] in seen:
            call["id"] = made_id(reply_id, index, call["id"])
        seen.add(call["id"])
    return message


def clean_reply(message: Json | ChatMessage) -> Json:
    """Drop the nulls and SDK artefacts from a reply that the caller owns."""
    cleaned: Json = {"role": "assistant", "content": None}
    for key, value in message.items():
        if value is None or key == "parsed":
            continue
        if key in _DROPPED_WHEN_BLANK and is_blank(value):
            continue
        cleaned[key] = value
    calls = cleaned.get("tool_calls")
    if isinstance(calls, list):
        calls[:] = [_clean_call(call) if isinstance(call, dict) else call for call in calls]
    return cleaned


def _clean_call(call: Json) -> Json:
    strip_call_artefacts(call)
    function = call.get("function")
    if isinstance(function, dict) and isinstance(function.get("arguments"), (dict, list)):
        function["arguments"] = encode(function["arguments"]).decode()
    if type(call.get("id")) is int:
        call["id"] = str(call["id"])
    cleaned = {}
    for key, value in call.items():
        is_unused_body = key in CALL_TEXT_KEY and is_blank(value)
        if value is not None and not is_unused_body:
            cleaned[key] = value
    return cleaned or call  # A call with nothing in it is left for the check to name.


def made_id(*seeds: object) -> str:
    """Return a call id that every provider accepts, the same for the same seeds."""
    return "call_" + blake2b(json.dumps(seeds).encode(), digest_size=12).hexdigest()


def complete_calls(message: ChatMessage, reply_id: object = "", *, make_ids: bool = True) -> None:
    """Fill in the `type`, `arguments` and `id` that some servers leave out."""
    for index, call in enumerate(calls_of(message)):
        kind = call["type"] = call.get("type") or call_kind(call)
        body: Any = call[kind]
        if body.get(CALL_TEXT_KEY[kind]) is None:
            body[CALL_TEXT_KEY[kind]] = "{}" if kind == "function" else ""
        if not call.get("id"):
            call["id"] = made_id(reply_id, index, body) if make_ids else ""


def only_choice(completion: Json | ChatCompletion) -> ChatChoice:
    """Return the one choice of a completion, refusing to pick among several."""
    choices: object = completion.get("choices")
    if not isinstance(choices, list) or not choices:
        error = completion.get("error")
        detail = f": {error}" if error else ""
        raise MessageError(f"the completion has no choices{detail}.")
    if len(choices) > 1:
        raise MessageError(f"the completion has {len(choices)} choices: pass the one to keep.")
    choice = choices[0]
    if not isinstance(choice, dict) or not isinstance(choice.get("message"), dict):
        if isinstance(choice, dict) and "delta" in choice:
            raise MessageError("this is one chunk of a stream: pass accumulate(chunks).")
        raise MessageError(f"expected a choice; got {describe(choice)}.", "choices", 0)
    return cast(ChatChoice, choice)


def refuse_other_apis(data: Json) -> None:
    """Keep a native response from being stored as a Chat message that no server takes."""
    reader = reader_of_reply(data)
    if reader:
        way_out = f"chatspec.providers.{reader}.from_response"
        fault = f"this is not a Chat completion or message, but {list_keys(data)}."
        raise MessageError(f"{fault} If it is another API's response, convert it with {way_out}.")


def ending_of(choice: ChatChoice) -> str | None:
    """Return the `ending` in a choice's `provider_data`, which nothing has validated."""
    data = choice.get("provider_data")
    return data.get("ending") if isinstance(data, dict) else None


def failure_of(choice: ChatChoice) -> str | None:
    """Return why a choice is no answer at all, or None."""
    if ending_of(choice) != "failed" and choice.get("finish_reason") != "error":
        return None
    error = choice.get("error")
    detail = error.get("message") if isinstance(error, dict) else error
    reason = f"The reply failed ({choice.get('finish_reason')})"
    return f"{reason}: {detail}" if detail else f"{reason}."
