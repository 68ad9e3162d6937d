"""What the native blocks in a reply mean for the thread around it.

A *native block* is a piece of a provider's reply that Chat has no place for, kept whole in its
layout. Some are signed for their *prefix*, which is all that was sent before them. A reply is
*bound* once its `bound_to` has a digest of that prefix, by which the provider's writer notices a
change. An unbound reply cannot show a change, so whoever makes one binds it to no prefix at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json
from chatspec._core.native import earlier_block_id, is_compaction, needs_its_prefix
from chatspec._core.provider_data import data_of

_NO_PREFIX = "void"  # No prefix has this digest.


def native_blocks(message: ChatMessage) -> Iterator[Json]:
    """Yield the blocks that a message carries for its provider alone."""
    for slot in data_of(message).get("layout", ()):
        if "block" in slot:
            yield slot["block"]


def answers_earlier_block(message: ChatMessage) -> bool:
    """Tell whether a reply holds the result of a server-run call that an earlier reply made."""
    if "provider_data" not in message:
        return False
    made = {str(block.get("id")) for block in native_blocks(message)}
    answered = map(earlier_block_id, native_blocks(message))
    return any(call_id is not None and str(call_id) not in made for call_id in answered)


def holds_compaction(message: ChatMessage) -> bool:
    """Tell whether a reply has its provider's own summary of all that came before it."""
    return any(map(is_compaction, native_blocks(message)))


def needs_binding(message: ChatMessage) -> bool:
    """Tell whether a message is unbound, yet has a block that is signed for its prefix."""
    data = data_of(message)
    if "layout" not in data or "bound_to" in data:
        return False
    return any(map(needs_its_prefix, native_blocks(message)))


def with_prefix_changed(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Return the messages, with a copy that is bound to no prefix for each that needs binding."""
    marked = []
    for message in messages:
        if "provider_data" in message and needs_binding(message):
            data = message["provider_data"].copy()
            data["bound_to"] = {"prefix": _NO_PREFIX}
            message = {**message, "provider_data": data}
        marked.append(message)
    return marked


def marked_from_first_change(
    messages: list[ChatMessage], originals: list[ChatMessage]
) -> list[ChatMessage]:
    """Apply `with_prefix_changed` from the first message that is not its original, by identity."""
    same = 0
    for message, original in zip(messages, originals, strict=False):
        if message is not original:
            break
        same += 1
    return messages[:same] + with_prefix_changed(messages[same:])
