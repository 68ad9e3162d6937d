"""What the native blocks in a reply mean for the thread around it."""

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
    """Tell whether a message has a block that needs its prefix, and that is not on record."""
    data = data_of(message)
    if "layout" not in data or "bound_to" in data:
        return False
    return any(map(needs_its_prefix, native_blocks(message)))


def with_prefix_changed(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Mark copies of messages whose prefix has changed. Bound ones show that by their digest."""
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
    """Mark the messages from the first that is not the very one that stood in its place."""
    same = 0
    for message, original in zip(messages, originals, strict=False):
        if message is not original:
            break
        same += 1
    return messages[:same] + with_prefix_changed(messages[same:])
