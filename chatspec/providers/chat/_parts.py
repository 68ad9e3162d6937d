"""One content part, in the form that a Chat Completions server takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from chatspec._core.chat import ChatPart, MediaBody, Role
from chatspec._core.content import SYSTEM_ROLES
from chatspec._core.json_data import Json
from chatspec._core.media import AUDIO_FORMATS, filename_for, media_body
from chatspec._core.provider_data import data_of
from chatspec.providers._media import Media, media_in
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._servers import Server


def write_part(server: Server, role: Role, part: ChatPart) -> ChatPart | None:
    """Return a part for a server, or None if it has no way to take it."""
    kind = part["type"]
    if kind == "native":
        return None
    if server.takes_anything:
        return _for_any_server(part, server)
    if role in SYSTEM_ROLES and kind != "text":
        return None
    return _restated(part, server, {key: part.get(key) for key in server.part_keys})


def _for_any_server(part: ChatPart, server: Server) -> ChatPart | None:
    """A part goes as it is, but for a file from another API, which Chat may not take."""
    is_foreign_file = part["type"] == "file" and data_of(part)
    if is_foreign_file:
        return _restated(part, server, part)
    return cast(ChatPart, other_keys(part, "provider_data"))


def _restated(part: ChatPart, server: Server, beside: Mapping[str, object]) -> ChatPart | None:
    """Return a part's type and value as the server takes them, with the keys to go `beside`."""
    content = _type_and_value(part, server)
    if content is None:
        return None
    return cast(ChatPart, without_nulls(content) | other_keys(beside, "provider_data", *content))


def _type_and_value(part: ChatPart, server: Server) -> Json | None:
    kind, media = part["type"], media_in(part)
    is_taken = kind == "text" or kind in server.parts
    as_it_is = {"type": kind, kind: part.get(kind)} if is_taken else None
    if media is None:
        return as_it_is
    if kind == "file":
        return _file(part, media, server)
    if kind == "document_url":  # Mistral's form of a file.
        return as_it_is or _file(part, media, server)
    if is_taken and not server.flat_media:
        return _nested(part, media)
    return as_it_is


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
    """Tell whether a server takes this as a file. If not, only its text can be sent."""
    if "file" not in server.parts and not server.takes_anything:
        return False
    if media.file_id or server.file_urls:
        return True
    if media.media_type.startswith(("audio/", "video/")):
        return False
    if media.url:  # A link can go only as a `document_url`.
        return server.flat_files
    return server.file_types is None or media.media_type in server.file_types
