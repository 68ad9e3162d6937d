"""Chat content to Anthropic's blocks."""

from __future__ import annotations

from functools import partial

from chatspec._core.chat import ChatPart
from chatspec._core.content import SYSTEM_ROLES
from chatspec.providers._marks import lifetime_asked_for
from chatspec.providers._media import Media, media_in
from chatspec.providers._request import Request
from chatspec.providers._walk import Turn
from chatspec.providers._writing import with_extra
from chatspec.providers.anthropic._wire import Block, Source, is_blank_text

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def content_blocks(request: Request, turn: Turn) -> list[Block]:
    """Return the content of any turn but a reply. Anthropic refuses blank text, so that goes."""
    content = turn.message["content"]
    if type(content) is str:
        if not content or content.isspace():
            return []
        return [{"type": "text", "text": content}]
    convert = _text_block if turn.role in SYSTEM_ROLES else _any_block
    blocks = request.parts(turn, partial(convert, request))
    return [block for block in blocks if not is_blank_text(block)]


def _text_block(request: Request, part: ChatPart) -> Block | None:
    if part["type"] != "text":
        return None
    return with_keys_of(request, part, {"type": "text", "text": part["text"]})


def _any_block(request: Request, part: ChatPart) -> Block | None:
    if part["type"] == "text":
        return _text_block(request, part)
    media = media_in(part)
    if media is None:
        return None
    is_image = part["type"] == "image_url" or media.media_type.startswith("image/")
    source = _source(media, is_image)
    if source is None:
        return None
    block: Block = {"type": "image" if is_image else "document", "source": source}
    if media.filename and not is_image:
        block["title"] = media.filename
    return with_keys_of(request, part, block)


def _source(media: Media, is_image: bool) -> Source | None:
    is_pdf = media.media_type == "application/pdf"
    if media.url:
        can_fetch = media.url.startswith("http") and (is_image or is_pdf or not media.media_type)
        return {"type": "url", "url": media.url} if can_fetch else None
    if media.data is not None and (media.media_type in _IMAGE_TYPES or is_pdf):
        return {"type": "base64", "media_type": media.media_type, "data": media.data}
    text = media.as_text()
    if text is None:
        return None
    return {"type": "text", "media_type": "text/plain", "data": text}


def with_keys_of(request: Request, part: ChatPart, block: Block) -> Block:
    """Add a part's native keys, and its cache mark unless the user has taken that off."""
    native_mark = None
    if "provider_data" in part:
        extra = dict(request.own(part).get("extra", {}))
        native_mark = extra.pop("cache_control", None)
        block = with_extra(block, extra)
    lifetime = lifetime_asked_for(part)
    if lifetime is not None:
        given = part.get("cache_control") or native_mark
        block["cache_control"] = given or {"type": "ephemeral", **lifetime}
    return block
