"""One content part, in the form that a Chat Completions server takes."""

from __future__ import annotations

from chatspec._core.content import SYSTEM_ROLES
from chatspec._core.json_data import Json
from chatspec._core.media import AUDIO_FORMATS, filename_for, media_body
from chatspec._core.native import file_link_in
from chatspec._core.provider_data import data_of
from chatspec.providers._media import Media, media_in
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._servers import Server


def write_part(part: Json, role: str, server: Server) -> Json | None:
    """Return a part for a server, or None if it has no way to take it."""
    kind = part["type"]
    if kind == "native":
        return None
    if server.takes_anything and not (kind == "file" and data_of(part)):
        return other_keys(
            part, "provider_data"
        )  # One that has only been on Chat is the user's business.
    if role in SYSTEM_ROLES and kind != "text" and not server.takes_anything:
        return None
    is_file = kind == "file" or (kind not in server.parts and file_link_in(part) is not None)
    media = media_in(part)
    if is_file and media is not None:
        content = _file(part, media, server)
    elif kind != "text" and kind not in server.parts:
        content = None
    elif media is not None and kind != "document_url" and not server.flat_media:
        content = _nested(part, media)
    else:
        content = {"type": kind, kind: part.get(kind)}
    if content is None:
        return None
    kept = part if server.takes_anything else {key: part.get(key) for key in server.part_keys}
    return without_nulls(content) | other_keys(kept, "provider_data", *content)


def _nested(part: Json, media: Media) -> Json | None:
    kind, body = part["type"], media_body(part)
    if kind == "input_audio" and "format" not in body:
        if media.data is None or media.media_type not in AUDIO_FORMATS:
            return None
        body = {"data": media.data, "format": AUDIO_FORMATS[media.media_type]}
    return {"type": kind, kind: body}


def _file(part: Json, media: Media, server: Server) -> Json | None:
    if not _takes_file(media, server):
        text = media.as_text()
        if text is None:
            return None
        return {"type": "text", "text": f"{media.filename}:\n{text}" if media.filename else text}
    url = media.as_url()
    if server.flat_files and url is None:
        return {"type": "file", "file_id": media.file_id}
    if server.flat_files:
        return {"type": "document_url", "document_url": url, "document_name": media.filename}
    file = dict(media_body(part)) if part["type"] == "file" else {"file_data": url}
    if url is not None:
        file["filename"] = media.filename or filename_for(url)
    return {"type": "file", "file": file}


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
