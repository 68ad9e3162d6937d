"""Keep a request under its API's limit in bytes, which media reach long before the tokens do.

The oldest inline media give way to a line of text. That is a loss only for media that the model has
not seen yet. They go in batches, since each change voids the cache and signed reasoning after it.
"""

from __future__ import annotations

from typing import NamedTuple

from chatspec._core.blocks import marked_from_first_change
from chatspec._core.chat import ChatMessage
from chatspec._core.content import opens_turn, parts_of
from chatspec._core.json_data import encode
from chatspec.providers._media import media_in, media_length
from chatspec.providers._rules import Target
from chatspec.thread._repair import Review

_ROOM_FOR_THE_THREAD = 0.9  # The rest is for tools, escapes and the API's own spelling.


class _Inline(NamedTuple):
    """Where some inline media are in the repaired thread, and their size in base64."""

    message: int
    part: int
    size: int
    media_type: str


def within_size(thread: Review, target: Target, max_bytes: int) -> Review:
    """Return a thread in which the oldest inline media have given way to text, if need be."""
    messages = thread.messages
    room = int(max_bytes * _ROOM_FOR_THE_THREAD)
    # Measuring is slow. With so few media, only more text than any model reads could be too large.
    if _media_length(messages) < room / 4:
        return thread
    size = len(encode(messages))
    if size <= room:
        return thread
    inline = _inline_media(messages)
    if not inline:
        return thread

    going = inline[: _how_many_go(inline, size, room)]
    first_unseen = _first_unseen(messages)
    changed = list(messages)
    for media in going:
        if media.message >= first_unseen:
            what = f"a request of over {max_bytes // 10**6} MB, as these media make it"
            target.lose(what, thread.origins[media.message], "content", media.part)
        changed[media.message] = _with_text_for(media, changed[media.message])
    return thread._replace(messages=marked_from_first_change(changed, messages))


def _media_length(messages: list[ChatMessage]) -> int:
    length = 0
    for message in messages:
        content = message.get("content")
        if type(content) is not list:
            continue
        for part in content:
            length += media_length(part)
    return length


def _inline_media(messages: list[ChatMessage]) -> list[_Inline]:
    found = []
    for index, message in enumerate(messages):
        for position, part in enumerate(parts_of(message)):
            media = media_in(part)
            if media is not None and media.data:
                found.append(_Inline(index, position, len(media.data), media.media_type))
    return found


def _with_text_for(media: _Inline, message: ChatMessage) -> ChatMessage:
    parts = list(parts_of(message))
    text = f"[{media.media_type or 'media'} left out: the request was too large]"
    parts[media.part] = {"type": "text", "text": text}
    return {**message, "content": parts}


def _how_many_go(inline: list[_Inline], size: int, room: int) -> int:
    """Return how many of the oldest media go: at least enough for the request to fit.

    More may go, while it stays over half full and the newest message with media keeps its own.
    Of those counts we take the one that divides by the largest power of two, such as 8 from 5 to
    11, since it stays the choice for longest as the thread grows.
    """
    fitting: list[int] = []
    for count, media in enumerate(inline, 1):
        size -= media.size
        is_in_newest_message = media.message == inline[-1].message
        if fitting and (size < room / 2 or is_in_newest_message):
            break
        if size <= room:
            fitting.append(count)
    return max(fitting, key=_largest_power_of_two_in, default=len(inline))


def _largest_power_of_two_in(count: int) -> int:
    return count & -count


def _first_unseen(messages: list[ChatMessage]) -> int:
    """Return where the messages start that the model is about to see for the first time."""
    for index in reversed(range(len(messages))):
        if messages[index]["role"] == "assistant":
            return index + 1
        if opens_turn(messages[index]):
            return index
    return 0
