"""Say a message in another way, where the target has no place for it as it is.

Each function leaves its argument as it was. An `index` is a place in the caller's list, for errors.
"""

from __future__ import annotations

from typing import cast

from chatspec._core.blocks import holds_compaction
from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.content import SAID_BESIDE_CONTENT, parts_of, text_of
from chatspec._core.json_data import Json
from chatspec._core.packing import pack
from chatspec._core.provider_data import data_of
from chatspec._core.replies import is_blank, made_id
from chatspec.errors import ConversionError, MessageError
from chatspec.messages._media import with_images_as_parts
from chatspec.providers._raw import at
from chatspec.providers._rules import Target
from chatspec.thread._repair import review

_SYSTEM_MARK = "[SYSTEM]: "


def can_stand_alone(message: ChatMessage, index: int, target: Target, is_first: bool) -> bool:
    """Tell whether a message can be sent without earlier turns that only another server has.

    To go without those turns is a loss, so this raises unless losses are allowed. If they are, all
    can be sent but a result whose call is among them.
    """
    data = data_of(message)
    if data.get("provider") == target.name:
        return True
    answers_held_call = "call_is_held" in data
    if answers_held_call or "continues" in data or (is_first and holds_compaction(message)):
        target.lose("a thread whose earlier turns only its provider has", index)
    return not answers_held_call


def with_listed_images(message: ChatMessage, index: int, target: Target) -> ChatMessage:
    """Move a message's `images` into its content."""
    try:
        return cast(ChatMessage, with_images_as_parts(cast(Json, message)))
    except MessageError:
        target.lose("images that are neither URLs nor base64", index, "images")
        return _without_images(message)


def without_foreign_media(reply: ChatMessage, index: int, target: Target) -> ChatMessage:
    """Take out of a reply the media and items that the target cannot be sent."""
    data = data_of(reply)
    if data.get("provider") != target.name:
        for position, slot in enumerate(data.get("layout", ())):
            if slot.get("is_content"):  # No writer sees another provider's slots.
                path = (index, "provider_data", "layout", position)
                target.lose("media or an item that only its provider has", *path)
    if reply.get("images") and "images" not in target.rules.reply_media:
        target.lose("images that a model made", index, "images")
        reply = _without_images(reply)
    audio = reply.get("audio")
    if audio and not is_blank(audio) and "audio" not in target.rules.reply_media:
        reply = _with_transcript(reply, audio.get("transcript"), index, target)
    return reply


def _without_images(message: ChatMessage) -> ChatMessage:
    copy = message.copy()
    del cast(Json, copy)["images"]
    return copy


def _with_transcript(
    reply: ChatMessage, transcript: object, index: int, target: Target
) -> ChatMessage:
    """Swap a reply's audio, which only the server that spoke it can look up, for its words."""
    reply = reply.copy()
    del reply["audio"]
    if reply.get("content"):
        return reply
    if transcript and isinstance(transcript, str):
        reply["content"] = transcript
    else:
        target.lose("a spoken reply with no transcript", index, "audio")
    return reply


def says_anything_else(reply: ChatMessage, target: Target) -> bool:
    """Tell whether a reply with no content or calls has something that the target could be sent."""
    if "layout" in target.own(reply):
        return True
    return not all(is_blank(reply.get(key)) for key in SAID_BESIDE_CONTENT)


def as_marked_user(system: ChatMessage) -> ChatMessage | None:
    """Return a late system message as the user's, or None if it is blank."""
    parts = parts_of(system)
    is_all_text = all(part["type"] == "text" for part in parts)
    if is_all_text and not text_of(system).strip():
        return None
    content = system["content"]
    if isinstance(content, str):
        return {"role": "user", "content": _SYSTEM_MARK + content}
    if parts[0]["type"] != "text":
        parts = [{"type": "text", "text": ""}, *parts]
    marked: ChatPart = {**parts[0], "text": _SYSTEM_MARK + parts[0]["text"]}
    return {"role": "user", "content": [marked, *parts[1:]]}


def with_legacy_calls_upgraded(thread: list[ChatMessage], origins: list[int]) -> list[ChatMessage]:
    """Turn each `function_call` and its `function` message into a call and its result."""
    upgraded = thread.copy()
    # An upgrade replaces the result too, so any `function` message that is reached has no call.
    for position, message in enumerate(upgraded):
        if message["role"] == "function":
            reason = "the function message follows no function_call."
            raise ConversionError(reason, origins[position])
        if "function_call" in message:
            _upgrade_legacy_call(upgraded, position, origins[position])
    return upgraded


def _upgrade_legacy_call(thread: list[ChatMessage], position: int, index: int) -> None:
    reply = thread[position] = thread[position].copy()
    function = reply.pop("function_call")
    if is_blank(function):
        return
    is_answered = position + 1 < len(thread) and thread[position + 1]["role"] == "function"
    if reply["role"] != "assistant" or not is_answered:
        raise ConversionError("the function_call has no result. Add it.", index)
    call_id = made_id(position)
    content = thread[position + 1].get("content") or ""
    pair = [
        {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": content},
    ]
    with at(index):  # Nothing has checked the inside of a `function_call` yet.
        calling, result = review(pack(pair)).messages
    reply["tool_calls"] = calling["tool_calls"]
    thread[position + 1] = result
