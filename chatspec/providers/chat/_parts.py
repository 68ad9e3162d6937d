"""One content part, in the form that a Chat Completions server takes."""

from __future__ import annotations

from typing import cast

from chatspec._core.chat import ChatPart, MediaBody, Role
from chatspec._core.content import SYSTEM_ROLES
from chatspec._core.json_data import Json
from chatspec._core.media import AUDIO_FORMATS, filename_for, media_body
from chatspec._core.native import file_link_in
from chatspec._core.provider_data import data_of
from chatspec.providers._media import Media, media_in
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._servers import Server


def write_part(server: Server, role: Role, part: ChatPart) -> ChatPart | None:
    """Return a part for a server, or None if it has no way to take it."""
    kind = part["type"]
    if kind == "native":
        return None
    is_foreign_file = kind == "file" and data_of(part)
    if server.takes_anything and not is_foreign_file:  # Any other part is the user's business.
        return cast(ChatPart, other_keys(part, "provider_data"))
    if role in SYSTEM_ROLES and kind != "text" and not server.takes_anything:
        return None
    content = _content(part, server)
    if content is None:
        return None
    taken = part if server.takes_anything else {key: part.get(key) for key in server.part_keys}
    return cast(ChatPart, without_nulls(content) | other_keys(taken, "provider_data", *content))


def _content(part: ChatPart, server: Server) -> Json | None:
    """Return a part's type and value, without its other keys."""
    kind = part["type"]
    is_taken = kind == "text" or kind in server.parts
    is_link = file_link_in(part) is not None
    media = media_in(part)
    if media is not None and (kind == "file" or (is_link and not is_taken)):
        return _file(part, media, server)
    if not is_taken:
        return None
    if media is not None and not is_link and not server.flat_media:
        return _nested(part, media)
    return {"type": kind, kind: part.get(kind)}


def _nested(part: ChatPart, media: Media) -> Json | None:
    """Put the object around an image or sound that was given as a bare string."""
    kind, body = part["type"], media_body(part)
    if kind == "input_audio" and "format" not in body:
        if media.data is None or media.media_type not in AUDIO_FORMATS:
            return None
        body = {"data": media.data, "format": AUDIO_FORMATS[media.media_type]}
    return {"type": kind, kind: body}


def _file(part: ChatPart, media: Media, server: Server) -> Json | None:
    if not _takes_file(media, server):
        return _as_text(media)
    url = media.as_url()
    if server.flat_files and url is None:
        return {"type": "file", "file_id": media.file_id}
    if server.flat_files:
        return {"type": "document_url", "document_url": url, "document_name": media.filename}
    file = media_body(part).copy() if part["type"] == "file" else MediaBody(file_data=url)
    if url is not None:
        file["filename"] = media.filename or filename_for(url)
    return {"type": "file", "file": file}


def _as_text(media: Media) -> Json | None:
    text = media.as_text()
    if text is None:
        return None
    if media.filename:
        text = f"{media.filename}:\n{text}"
    return {"type": "text", "text": text}


def _takes_file(media: Media, server: Server) -> bool:
    if "file" not in server.parts and not server.takes_anything:
        return False
    if media.file_id or server.file_urls:
        return True
    if media.media_type.startswith(("audio/", "video/")):
        return False
    if media.url:
        return server.flat_files
    return server.file_types is None or media.media_type in server.file_types
