"""Whatever users hold, to validated message dicts."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias, cast

from chatspec._core.json_data import Json, copy_json, describe, list_keys
from chatspec._core.replies import (
    ReplyFacts,
    clean_reply,
    complete_calls,
    facts_of,
    made_id,
    only_choice,
    refuse_other_apis,
)
from chatspec._core.shape import check_shape
from chatspec._core.usual import copy_if_plain
from chatspec.errors import MessageError
from chatspec.types import MessageParam


class _SDKObject(Protocol):
    def model_dump(self) -> Any: ...


class _OwnObject(Protocol):
    def __chatspec_wire__(self) -> Json: ...


MessageLike: TypeAlias = str | Mapping[str, Any] | _SDKObject | _OwnObject
MessagesLike: TypeAlias = MessageLike | Iterable[MessageLike]


def as_params(messages: list[Json]) -> list[MessageParam]:
    """Give validated dicts their public type."""
    return cast("list[MessageParam]", messages)


def pack_parsed(data: Any) -> list[Json]:
    """Pack parsed JSON, where a bare string is a sign of the wrong file and not a message."""
    if not isinstance(data, (list, dict)):
        raise MessageError(f"expected a list of messages; got {describe(data)}.")
    return pack(data, role=None)


def pack(
    messages: Any, role: str | None = "user", facts: dict[int, ReplyFacts] | None = None
) -> list[Json]:
    """Do the work of `pack_messages`. `role` is the role that bare strings get.

    With no role the data has just been parsed: strings are refused, and dicts may be reused.
    `facts` receives, by position, those of each message that came from a completion.
    """
    if type(messages) is not list:
        if is_body(messages):
            return _pack_body(messages, role, facts)
        if _is_single(messages):
            messages = [messages]
    packed: list[Json] = []
    incomplete, is_ours = [], role is None
    wire_of: dict[type, Any] = {}  # Attributes are slow to find on a Pydantic model.
    for item in messages:
        try:
            if (kind := type(item)) is not dict:
                try:
                    to_wire = wire_of[kind]
                except KeyError:
                    to_wire = wire_of[kind] = getattr(kind, "__chatspec_wire__", lambda item: item)
                if facts is not None and hasattr(kind, "__chatspec_facts__"):
                    known = item.__chatspec_facts__()
                    if known is not None:
                        facts[len(packed)] = copy.deepcopy(known)
                item = to_wire(item)
            message = copy_if_plain(item, is_ours) if type(item) is dict else None
            if message is None:
                message, known = _to_message(item, role)
                if facts is not None and known is not None:
                    facts[len(packed)] = known
                if check_shape(message):
                    incomplete.append(len(packed))
        except MessageError as error:
            raise error.under(len(packed)) from None
        packed.append(message)
    for index in incomplete:
        # A call that was answered under an empty id keeps it, so that the pair stays a pair.
        answered = any(later.get("tool_call_id") == "" for later in packed[index + 1 : index + 2])
        complete_calls(packed[index], make_ids=not answered)
    return packed


def is_body(data: Any) -> bool:
    """Tell a request body or dataset line from a message."""
    return isinstance(data, (dict, Mapping)) and "messages" in data and "role" not in data


def _is_single(value: Any) -> bool:
    return (
        isinstance(value, (dict, str, bytes, Mapping))
        or hasattr(value, "model_dump")
        or hasattr(type(value), "__chatspec_wire__")
        or not isinstance(value, Iterable)
    )


def _pack_body(
    body: Mapping[str, Any], role: str | None, facts: dict[int, ReplyFacts] | None
) -> list[Json]:
    if body.get("system") or body.get("identification_context"):
        raise MessageError(
            "the system prompt beside `messages` would be lost. Read this with State.from_json, "
            "or with the from_request of its API, in chatspec.providers."
        )
    try:
        if isinstance(body["messages"], (str, Mapping)) or body["messages"] is None:
            raise MessageError(f"expected a list; got {describe(body['messages'])}.")
        return pack(body["messages"], role, facts)
    except MessageError as error:
        raise error.under("messages") from None


def _to_message(item: Any, role: str | None) -> tuple[Json, ReplyFacts | None]:
    if isinstance(item, str) and role:
        return {"role": role, "content": copy_json(item)}, None
    data = copy_json(item)
    if not isinstance(data, dict):
        raise MessageError(f"expected a message; got {describe(data)}.")
    if "role" not in data and ("choices" in data or isinstance(data.get("message"), dict)):
        choice = only_choice(data) if "choices" in data else data
        return reply_message(choice["message"], data.get("id")), facts_of(data, choice)
    if "role" not in data or "type" in data:
        refuse_other_apis(data)
    if data and not data.keys() & {"role", "content"}:
        raise MessageError(f'expected a message, with a "role"; got {list_keys(data)}.')
    is_mapping = type(item) is dict or isinstance(item, Mapping)
    from_sdk = not is_mapping and data.get("role") == "assistant"
    return clean_reply(data) if from_sdk else data, None


def reply_message(message: Json, reply_id: Any) -> Json:
    """Clean, check and complete the message of a completion that the caller owns."""
    message = clean_reply(message)
    if copy_if_plain(message, True) is None and check_shape(message):
        complete_calls(message, reply_id)
    seen = set()
    for index, call in enumerate(message.get("tool_calls", ())):
        if call["id"] in seen:
            call["id"] = made_id(reply_id, index, call["id"])
        seen.add(call["id"])
    return message
