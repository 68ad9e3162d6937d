"""Keep a request under its API's limit in bytes, which media reach long before the tokens do."""

from __future__ import annotations

from typing import NamedTuple

from chatspec._core.blocks import with_prefix_changed
from chatspec._core.content import opens_turn
from chatspec._core.json_data import Json, encode
from chatspec.providers._media import media_in
from chatspec.providers._rules import Target
from chatspec.thread._repair import Review

_ROOM_FOR_THE_THREAD = 0.9  # The rest is for tools, escapes and the API's own spelling.


class _Inline(NamedTuple):
    message: int
    part: int
    size: int
    media_type: str


def within_size(thread: Review, target: Target, max_bytes: int) -> Review:
    """Return a thread in which the oldest inline media have given way to a mark, if need be."""
    messages = thread.messages
    inline = _inline_media(messages)
    room = int(max_bytes * _ROOM_FOR_THE_THREAD)
    if sum(media.size for media in inline) < room / 4:  # No model reads the rest in text.
        return thread
    size = len(encode(messages))
    if size <= room:
        return thread
    going = inline[: _how_many_go(inline, size, room)]
    unseen = _first_unseen(messages)
    changed = list(messages)
    for media in going:
        if media.message >= unseen:
            what = f"a request of over {max_bytes // 10**6} MB, as these media make it"
            target.lose(what, thread.origins[media.message], "content", media.part)
        content = list(changed[media.message]["content"])
        mark = f"[{media.media_type or 'media'} left out: the request was too large]"
        content[media.part] = {"type": "text", "text": mark}
        changed[media.message] = {**changed[media.message], "content": content}
    if going:
        changed[going[0].message :] = with_prefix_changed(changed[going[0].message :])
    return thread._replace(messages=changed)


def _inline_media(messages: list[Json]) -> list[_Inline]:
    found = []
    for at, message in enumerate(messages):
        if type(message.get("content")) is list:
            for position, part in enumerate(message["content"]):
                media = None if part["type"] == "text" else media_in(part)
                if media is not None and media.data:
                    found.append(_Inline(at, position, len(media.data), media.media_type))
    return found


def _how_many_go(inline: list[_Inline], size: int, room: int) -> int:
    """Of the counts that leave it over half full, the roundest changes least often."""
    counts: list[int] = []
    for count, media in enumerate(inline, 1):
        size -= media.size
        if counts and (size < room / 2 or media.message == inline[-1].message):
            break
        if size <= room:
            counts.append(count)
    return max(counts, key=lambda count: count & -count, default=len(inline))


def _first_unseen(messages: list[Json]) -> int:
    """Return where the messages start that the model is about to see for the first time."""
    at = len(messages)
    while at and messages[at - 1]["role"] != "assistant":
        at -= 1
        if opens_turn(messages[at]):
            break
    return at
