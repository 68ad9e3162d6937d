"""Data URLs, media types, and the inside of a media part."""

from __future__ import annotations

import base64
import os
import re
from typing import Literal, NamedTuple, cast

from chatspec._core.chat import ChatPart, MediaBody

AUDIO_FORMATS: dict[str, Literal["wav", "mp3"]] = {
    "audio/wav": "wav",
    "audio/x-wav": "wav",
    "audio/wave": "wav",
    "audio/mpeg": "mp3",
    "audio/mp3": "mp3",
}
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "audio/wav": rb"RIFF....WAVE",
    # A tag's version follows "ID3". Text can start with those letters too.
    "audio/mpeg": rb"ID3(?:[\x02-\x04]|\Z)|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "application/pdf": rb"%PDF-",
}
_SIGNATURE_PATTERNS = {kind: re.compile(start, re.DOTALL) for kind, start in _SIGNATURES.items()}
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|data:", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,", re.IGNORECASE)


def media_body(part: ChatPart) -> MediaBody:
    """Return the object in an image, audio or file part, even if the part is flat. Read only."""
    kind = part["type"]
    body = part.get(kind)
    if isinstance(body, dict):
        return cast(MediaBody, body)
    if kind == "file":
        return {"file_id": part["file_id"]}
    if kind == "image_url":
        return {"url": str(body)}
    return {"data": str(body)}


def sniff(start: bytes | bytearray) -> str | None:
    """Return the media type that the first bytes of some data show."""
    for media_type, signature in _SIGNATURE_PATTERNS.items():
        if signature.match(start):
            return media_type
    return None


def sniff_base64(data: str) -> str | None:
    """Return the media type that the first bytes of base64 data show."""
    try:
        return sniff(base64.b64decode(data[:16]))
    except ValueError:
        return None


def data_url(media_type: str, data: str) -> str:
    """Join a media type and base64 text."""
    return f"data:{media_type};base64,{data}"


class InlineData(NamedTuple):
    """What a data URL holds."""

    media_type: str
    base64: str


def split_data_url(url: str) -> InlineData | None:
    """Return what a data URL holds, or None for any other URL."""
    match = _DATA_URL.match(url)
    if match is None:
        return None
    return InlineData(match[1].lower() or "text/plain", url[match.end() :])


def is_url(text: str) -> bool:
    """Tell a URL from a file name or bare base64."""
    return _URL.match(text) is not None


def guess_media_type(name: str) -> str | None:
    """Return the media type that a file name or URL suggests."""
    import mimetypes

    name = re.split("[?#]", name)[0].lower() if is_url(name) else name.lower()
    recent = {".webp": "image/webp", ".md": "text/markdown"}  # Missing from older Pythons.
    return recent.get(os.path.splitext(name)[1]) or mimetypes.guess_type(name)[0]


def filename_for(url: str) -> str:
    """Make up the file name that Chat requires beside file data."""
    import mimetypes

    if match := _DATA_URL.match(url):
        return "file" + (mimetypes.guess_extension(match[1]) or "")
    return re.split("[?#]", url)[0].rstrip("/").rpartition("/")[2]
