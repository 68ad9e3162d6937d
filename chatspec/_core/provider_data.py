"""The `provider_data` key: what Chat has no place for, tagged with the provider that made it.

Stored threads hold this layout, so it is a file format. docs/providers.md describes it.
"""

from __future__ import annotations

from typing import Literal, TypeVar, cast

from typing_extensions import TypedDict

from chatspec._core.json_data import Json, describe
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


class Tagged(TypedDict, total=False):
    """Whatever can hold `provider_data`."""

    provider_data: ProviderData


Holder = TypeVar("Holder", bound=Tagged)

# The keys whose wrong type would break a converter. The others are only tested or compared.
_DATA_TYPES: dict[str, type] = {
    **dict.fromkeys(("provider", "media_type", "item_type", "container"), str),
    **dict.fromkeys(("block", "extra", "bound_to", "continues", "cache_point"), dict),
    "layout": list,
    "answer_at": int,
}
_SLOT_TYPES: dict[str, type] = {
    "text": int,
    "gap": int,
    "call": str,
    "block": dict,
    "extra": dict,
    "item": dict,
}
_NO_DATA: ProviderData = {}


def check_provider_data(data: object) -> None:
    """Raise `MessageError` unless the converters can rely on this layout."""
    if data is None:
        return
    layout = _checked(data, _DATA_TYPES).get("layout", ())
    for index, slot in enumerate(layout):
        _checked(slot, _SLOT_TYPES, index)


def _checked(holder: object, types: dict[str, type], slot: int | None = None) -> Json:
    if type(holder) is not dict:
        raise MessageError(f"expected an object; got {describe(holder)}.", *_path_of(slot))
    for key, value in holder.items():
        if key in types and type(value) is not types[key]:
            reason = f"{describe(value)} is not what chatspec wrote here."
            raise MessageError(reason, *_path_of(slot), key)
    return holder


def _path_of(slot: int | None) -> tuple[str | int, ...]:
    return ("provider_data",) if slot is None else ("provider_data", "layout", slot)


def data_of(holder: Tagged, provider: str | None = None) -> ProviderData:
    """Return the `provider_data` of a message, part or tool, if `provider` made it. Read only."""
    data = holder.get("provider_data")
    if not data:
        return _NO_DATA
    if provider is not None and provider != data.get("provider"):
        return _NO_DATA
    return data


def attach(holder: Holder, provider: str, data: ProviderData) -> Holder:
    """Add to the `provider_data` of a message, part or tool. Empty, false and 0 are left out."""
    filled = {key: value for key, value in data.items() if value}
    if filled:
        merged = {"provider": provider, **data_of(holder), **filled}
        holder["provider_data"] = cast(ProviderData, merged)
    return holder
