"""Content parts for images, audio and files."""

from __future__ import annotations

import base64
import os
import re
from pathlib import Path
from typing import Literal, TypeAlias

from chatspec.errors import MessageError
from chatspec.messages._json import Json, describe
from chatspec.types import AudioPartParam, FilePartParam, ImagePartParam

Source: TypeAlias = bytes | bytearray | os.PathLike[str] | str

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
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|data:", re.IGNORECASE)
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,", re.IGNORECASE)


def image_part(
    source: Source,
    *,
    media_type: str | None = None,
    detail: Literal["auto", "low", "high", "original"] | None = None,
) -> ImagePartParam:
    """Return an image part from bytes or a `Path`. A string is a URL and is never opened.

    >>> image_part(b"GIF89a")
    {'type': 'image_url', 'image_url': {'url': 'data:image/gif;base64,R0lGODlh'}}
    """
    url = _to_url(source, media_type)
    if (data := split_data_url(url)) and not data[0].startswith("image/"):
        raise MessageError(f"expected an image; got {data[0]}. Use file_part or audio_part.")
    part: ImagePartParam = {"type": "image_url", "image_url": {"url": url}}
    if detail:
        part["image_url"]["detail"] = detail
    return part


def audio_part(source: Source, *, format: Literal["wav", "mp3"] | None = None) -> AudioPartParam:
    """Return an audio part from WAV or MP3 bytes, a `Path` or a data URL."""
    data = split_data_url(_to_url(source, format and f"audio/{format}"))
    if data is None:
        raise MessageError("Chat takes audio only inline: download it and pass the bytes.")
    if data[0] not in AUDIO_FORMATS:
        raise MessageError(f"expected WAV or MP3 audio; got {data[0]}.")
    return {
        "type": "input_audio",
        "input_audio": {"data": data[1], "format": AUDIO_FORMATS[data[0]]},
    }


def file_part(
    source: Source, *, filename: str | None = None, media_type: str | None = None
) -> FilePartParam:
    """Return a file part from bytes or a `Path`. A string is a URL and is never opened."""
    if isinstance(source, os.PathLike):
        filename = filename or Path(source).name
    url = _to_url(source, media_type, filename)
    return {"type": "file", "file": {"filename": filename or filename_for(url), "file_data": url}}


def media_body(part: Json) -> Json:
    """Return the object in an image, audio or file part, even if the part is flat. Read only."""
    kind = part["type"]
    body = part.get(kind)
    if isinstance(body, dict):
        return body
    if kind == "file":
        return {"file_id": part["file_id"]}
    return {"url" if kind == "image_url" else "data": body}


def with_images_as_parts(message: Json) -> Json:
    """Move Ollama's `images` into the content, where every API looks for them.

    On a reply the key holds what a model drew, which the providers know, so it stays.
    """
    images, content = message["images"], message.get("content") or []
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if not images or message.get("role") == "assistant" or not isinstance(content, list):
        return message
    if not isinstance(images, list):
        raise MessageError(f"expected a list; got {describe(images)}.", "images")
    parts = [_listed_image(image, index) for index, image in enumerate(images)]
    moved = {**message, "content": [*content, *parts]}
    del moved["images"]
    return moved


def _listed_image(image: object, index: int) -> Json:
    if isinstance(image, dict) and image.get("type") == "image_url":
        return image
    if isinstance(image, str):
        if is_url(image):
            return {"type": "image_url", "image_url": {"url": image}}
        media_type = sniff_base64(image) or ""
        if media_type.startswith("image/"):
            url = data_url(media_type, "".join(image.split()))
            return {"type": "image_url", "image_url": {"url": url}}
    reason = f"expected a URL, or a PNG, JPEG, GIF or WebP in base64; got {describe(image)}."
    raise MessageError(f"{reason} For a file, put image_part(Path) in content.", "images", index)


def _sniff(start: bytes | bytearray) -> str | None:
    return next((kind for kind, sign in _SIGNATURES.items() if re.match(sign, start, re.S)), None)


def sniff_base64(data: str) -> str | None:
    """Return the media type that the first bytes of base64 data show."""
    try:
        return _sniff(base64.b64decode(data[:16]))
    except ValueError:
        return None


def data_url(media_type: str, data: str) -> str:
    """Join a media type and base64 text."""
    return f"data:{media_type};base64,{data}"


def split_data_url(url: str) -> tuple[str, str] | None:
    """Return the media type and base64 text of a data URL, or None for any other URL."""
    match = _DATA_URL.match(url)
    return (match[1].lower() or "text/plain", url[match.end() :]) if match else None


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


def _to_url(source: Source, media_type: str | None, name: str | None = None) -> str:
    if isinstance(source, str):
        if not is_url(source):
            raise MessageError(f"{source[:60]!r} is not a URL. To read a file, pass a Path.")
        return source
    if isinstance(source, os.PathLike):
        name, source = name or Path(source).name, Path(source).read_bytes()
    if not isinstance(source, (bytes, bytearray)) or not source:
        raise MessageError("expected some bytes, the Path of a file with content, or a URL.")
    media_type = media_type or _sniff(source) or guess_media_type(name or "")
    if not media_type:
        raise MessageError("cannot tell what these bytes are: pass media_type= or format=.")
    return data_url(media_type, base64.b64encode(source).decode())
