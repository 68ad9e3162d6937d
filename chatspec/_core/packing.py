"""Whatever users hold, to validated message dicts.

Every entry point packs what it is given, so the layers above may rely on `ChatMessage`. What comes
out shares no container with what went in, unless the caller has just parsed it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeGuard, cast

from chatspec._core.chat import ChatChoice, ChatMessage
from chatspec._core.json_data import Json, copy_json, describe, list_keys
from chatspec._core.replies import (
    ReplyFacts,
    clean_reply,
    complete_calls,
    facts_of,
    only_choice,
    refuse_other_apis,
    reply_message,
)
from chatspec._core.shape import checked_message
from chatspec._core.usual import are_usual_calls, copy_usual, is_usual
from chatspec.errors import MessageError
from chatspec.types import MessageParam


class _SDKObject(Protocol):
    def model_dump(self) -> object: ...


class _OwnObject(Protocol):
    def __chatspec_wire__(self) -> Mapping[str, object]: ...


MessageLike: TypeAlias = str | Mapping[str, Any] | _SDKObject | _OwnObject
MessagesLike: TypeAlias = MessageLike | Iterable[MessageLike]
FactsByPosition: TypeAlias = dict[int, ReplyFacts]


class _Source(NamedTuple):
    """How the messages came."""

    role_of_text: str | None
    """The role that a bare string gets. With None it is refused."""
    is_just_parsed: bool
    """Nobody else holds the dicts, so they need no copy."""


_PARSED = _Source(None, is_just_parsed=True)
_FROM_A_USER = _Source("user", is_just_parsed=False)


def as_params(messages: list[ChatMessage]) -> list[MessageParam]:
    """Give validated dicts their public type."""
    return cast("list[MessageParam]", messages)


def pack(
    messages: object, role: str = "user", facts: FactsByPosition | None = None
) -> list[ChatMessage]:
    """Return one message or many as validated copies. `role` is the role that bare strings get.

    `facts` receives, by position, those of each message that came from a completion.
    """
    source = _FROM_A_USER if role == "user" else _Source(role, is_just_parsed=False)
    return _pack(messages, source, facts)


def pack_parsed(data: object) -> list[ChatMessage]:
    """Pack JSON that was just parsed, so that its dicts need no copy.

    A bare string is a sign of the wrong file here, and not a message.
    """
    if not isinstance(data, (list, dict)):
        raise MessageError(f"expected a list of messages; got {describe(data)}.")
    return _pack(data, _PARSED, None)


def is_body(data: object) -> TypeGuard[Mapping[str, object]]:
    """Tell a request body or dataset line from a message."""
    return isinstance(data, (dict, Mapping)) and "messages" in data and "role" not in data


def _pack(given: object, source: _Source, facts: FactsByPosition | None) -> list[ChatMessage]:
    if type(given) is list:
        return _pack_each(given, source, facts)
    if is_body(given):
        return _pack_body(given, source, facts)
    if isinstance(given, Iterable) and not _is_one_message(given):
        return _pack_each(given, source, facts)
    return _pack_each([given], source, facts)


def _is_one_message(value: object) -> bool:
    """Tell the messages that happen to be iterable."""
    return (
        isinstance(value, (dict, str, bytes, Mapping))
        or hasattr(value, "model_dump")
        or hasattr(type(value), "__chatspec_wire__")
    )


def _pack_body(
    body: Mapping[str, object], source: _Source, facts: FactsByPosition | None
) -> list[ChatMessage]:
    # Anthropic's requests and a saved State both keep the system prompt in a key of its own.
    if body.get("system") or body.get("identification_context"):
        raise MessageError(
            "the system prompt beside `messages` would be lost. Read this with State.from_json, "
            "or with the from_request of its API, in chatspec.providers."
        )
    messages = body["messages"]
    try:
        if messages is None or isinstance(messages, (str, Mapping)):
            raise MessageError(f"expected a list; got {describe(messages)}.")
        return _pack(messages, source, facts)
    except MessageError as error:
        raise error.under("messages") from None


class _Hooks(NamedTuple):
    """The methods by which one of our own classes hands over its message and facts."""

    wire: Callable[[object], Json] | None
    facts: Callable[[object], ReplyFacts | None] | None


def _pack_each(
    items: Iterable[Any], source: _Source, facts: FactsByPosition | None
) -> list[ChatMessage]:
    packed: list[ChatMessage] = []
    with_unusual_calls = []
    is_just_parsed = source.is_just_parsed
    hooks_by_class: dict[type, _Hooks] = {}  # Attributes are slow to find on a Pydantic model.
    for item in items:
        try:
            if type(item) is not dict:
                hooks = hooks_by_class.get(type(item))
                if hooks is None:
                    hooks = hooks_by_class[type(item)] = _hooks_of(type(item))
                if facts is not None and hooks.facts is not None:
                    _record(facts, len(packed), copy.deepcopy(hooks.facts(item)))
                if hooks.wire is not None:
                    item = hooks.wire(item)
            if type(item) is dict and is_usual(item):
                packed.append(item if is_just_parsed else copy_usual(item))
                continue
            # A dict with a `type` may be another API's reply, which `_to_message` refuses.
            if type(item) is dict and "role" in item and "type" not in item:
                message = checked_message(copy_json(item))
            else:
                message, reply_facts = _to_message(item, source.role_of_text)
                if facts is not None:
                    _record(facts, len(packed), reply_facts)
        except MessageError as error:
            raise error.under(len(packed)) from None
        if "tool_calls" in message and not are_usual_calls(message["tool_calls"]):
            with_unusual_calls.append(len(packed))
        packed.append(message)

    for index in with_unusual_calls:
        # A call that was answered under an empty id keeps it, so that the pair stays a pair.
        complete_calls(packed[index], make_ids=not _has_result_without_id(packed, index))
    return packed


def _has_result_without_id(messages: list[ChatMessage], reply: int) -> bool:
    for at in range(reply + 1, len(messages)):
        if messages[at]["role"] != "tool":
            break
        if messages[at]["tool_call_id"] == "":
            return True
    return False


def _hooks_of(kind: type) -> _Hooks:
    wire = getattr(kind, "__chatspec_wire__", None)
    return _Hooks(wire, getattr(kind, "__chatspec_facts__", None))


def _record(facts: FactsByPosition, position: int, known: ReplyFacts | None) -> None:
    if known is not None:
        facts[position] = known


def _to_message(item: object, role: str | None) -> tuple[ChatMessage, ReplyFacts | None]:
    """Return a copy of the message that `item` is or holds, and a completion's facts."""
    if isinstance(item, str) and role:
        return checked_message({"role": role, "content": copy_json(item)}), None
    data: Any = copy_json(item)
    if not isinstance(data, dict):
        raise MessageError(f"expected a message; got {describe(data)}.")
    if "role" not in data:
        choice = _choice_in(data)
        if choice is not None:
            return reply_message(choice["message"], data.get("id")), facts_of(data, choice)
    if "role" not in data or "type" in data:
        refuse_other_apis(data)
    if data and "role" not in data and "content" not in data:
        raise MessageError(f'expected a message, with a "role"; got {list_keys(data)}.')
    is_sdk_object = type(item) is not dict and not isinstance(item, Mapping)
    if is_sdk_object and data.get("role") == "assistant":
        data = clean_reply(data)
    return checked_message(data), None


def _choice_in(data: Json) -> ChatChoice | None:
    """Return the choice of a completion, or `data` if it is a choice itself."""
    if "choices" in data:
        return only_choice(data)
    if isinstance(data.get("message"), dict):
        return cast(ChatChoice, data)
    return None
