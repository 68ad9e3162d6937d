"""The `provider_data` key: what Chat has no place for, tagged with the provider that made it.

Stored threads hold this layout, so it is a file format. docs/providers.md describes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast

from typing_extensions import TypedDict

from chatspec._core.json_data import Json, describe
from chatspec._core.native import earlier_block_id, is_compaction, needs_its_prefix
from chatspec.errors import MessageError

CACHE_KEYS = ("prompt_cache_breakpoint", "cache_control")


class Slot(TypedDict, total=False):
    """One place in a reply's order. It has one of the first five keys."""

    text: int
    """The next so many characters of the content."""
    gap: int
    """So many characters that we put between two texts, and that are not sent back."""
    call: str
    refusal: bool
    block: Json
    """What Chat has no place for, whole."""
    extra: Json
    """The native keys of a text or call that Chat has no place for."""
    item: Json
    """The native message that this slot opens."""
    inside: bool
    """The block is a part of the open native message."""
    is_content: bool
    """The block is media or history, so leaving it out is a loss."""
    made_id: bool
    """The call came with no id."""


class Binding(TypedDict, total=False):
    """Digests of what signed reasoning was written for. It has `sent` or `prefix`."""

    sent: str
    """Of the request's own system prompt and turns."""
    prefix: str
    """Of the Chat messages before it, when the request is not known."""
    tools: str


class ProviderData(TypedDict, total=False):
    """On a message, part, call, tool or choice."""

    provider: str
    layout: list[Slot]
    checksum: int
    """CRC-32 of the text that `layout` and `answer_at` describe."""
    answer_at: int
    """Where the final answer starts, after any commentary."""
    bound_to: Binding
    block: Json
    """A whole native part, tool or choice."""
    extra: Json
    """The native keys of one that Chat can hold."""
    is_error: bool
    must_not_run: bool
    item_type: str
    """On a call: the provider's own kind of call, which it stands for."""
    ending: Literal["paused", "failed"]
    """On a choice: the server wants to be called again, or the reply is no answer."""
    continues: Json
    """The request keys by which a server finds the turns before this message."""
    call_is_held: bool
    """The call that this result answers is among those turns."""
    container: str
    cache_point: Json
    media_type: str
    own: bool
    """It came from this provider as it is, so it needs no mending."""
    joined: bool
    """This user message shared a native turn with the results before it."""
    inline: bool
    """This system message stood among the turns."""
    instructions: bool
    """This system message stood in a request key of its own."""
    is_item: bool
    """This native part stood by itself, in no message."""
    object: bool
    """This result's text is the JSON of a native object."""
    url_safe: bool
    """This part's base64 came in the URL-safe alphabet."""


_DATA_TYPES = {
    **dict.fromkeys(("provider", "media_type", "item_type", "container"), str),
    **dict.fromkeys(("block", "extra", "bound_to", "continues", "cache_point"), dict),
    "layout": list,
    "answer_at": int,
}
_SLOT_TYPES = {"text": int, "gap": int, "call": str, "block": dict, "extra": dict, "item": dict}
_NO_DATA: ProviderData = {}
_VOID: Binding = {"prefix": "void"}  # No prefix has this digest.


def check_provider_data(data: Any) -> None:
    """Raise `MessageError` unless the converters can rely on this layout."""
    if data is None:
        return
    _check_types(data, _DATA_TYPES)
    for index, slot in enumerate(data.get("layout", ())):
        _check_types(slot, _SLOT_TYPES, index)


def _check_types(holder: Any, types: dict[str, Any], slot: int | None = None) -> None:
    if type(holder) is not dict:
        raise MessageError(f"expected an object; got {describe(holder)}.", *_path_of(slot))
    for key, value in holder.items():
        if key in types and type(value) is not types[key]:
            reason = f"{describe(value)} is not what chatspec wrote here."
            raise MessageError(reason, *_path_of(slot), key)


def _path_of(slot: int | None) -> tuple[str | int, ...]:
    return ("provider_data",) if slot is None else ("provider_data", "layout", slot)


def data_of(holder: Json, provider: str | None = None) -> ProviderData:
    """Return the `provider_data` of a message, part or tool, if `provider` made it. Read only."""
    data: ProviderData | None = holder.get("provider_data")
    if not data or (provider is not None and provider != data.get("provider")):
        return _NO_DATA
    return data


def attach(holder: Json, provider: str, data: ProviderData) -> Json:
    """Add to the `provider_data` of a message, part or tool, if there is anything to put in it."""
    if filled := {key: value for key, value in data.items() if value}:
        holder["provider_data"] = {
            "provider": provider,
            **holder.get("provider_data", {}),
            **filled,
        }
    return holder


def result_for(call: Json, content: Any, *, is_error: bool = False) -> Json:
    """Return the tool message for a call. A provider's own kind of call must hear of a failure."""
    result = {"role": "tool", "tool_call_id": call["id"], "content": content}
    if is_error and "item_type" in data_of(call):
        result["provider_data"] = {"is_error": True}
    return result


def native_blocks(message: Json) -> Iterator[Json]:
    """Yield the blocks that a message carries for its provider alone."""
    for slot in data_of(message).get("layout", ()):
        if "block" in slot:
            yield slot["block"]


def answers_earlier_block(message: Json) -> bool:
    """Tell whether a reply holds the result of a server-run call that an earlier reply made."""
    if "provider_data" not in message:
        return False
    made = {str(block.get("id")) for block in native_blocks(message)}
    answered = map(earlier_block_id, native_blocks(message))
    return any(call_id is not None and str(call_id) not in made for call_id in answered)


def holds_compaction(message: Json) -> bool:
    """Tell whether a reply has its provider's own summary of all that came before it."""
    return any(map(is_compaction, native_blocks(message)))


def needs_binding(message: Json) -> bool:
    """Tell whether a message has a block that needs its prefix, and that is not on record."""
    data = data_of(message)
    if "layout" not in data or "bound_to" in data:
        return False
    return any(map(needs_its_prefix, native_blocks(message)))


def with_prefix_changed(messages: Iterable[Json]) -> list[Json]:
    """Mark copies of messages whose prefix has changed. Bound ones show that by their digest."""
    marked = []
    for message in messages:
        if "provider_data" in message and needs_binding(message):
            data = {**message["provider_data"], "bound_to": cast(Json, _VOID).copy()}
            message = {**message, "provider_data": data}
        marked.append(message)
    return marked
