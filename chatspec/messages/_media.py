"""Content parts for images, audio and files."""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Literal, TypeAlias

from chatspec._core.json_data import Json, describe
from chatspec._core.media import (
    AUDIO_FORMATS,
    data_url,
    filename_for,
    guess_media_type,
    is_url,
    sniff,
    sniff_base64,
    split_data_url,
)
from chatspec.errors import MessageError
from chatspec.types import AudioPartParam, FilePartParam, ImagePartParam, InputAudio

Source: TypeAlias = bytes | bytearray | os.PathLike[str] | str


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
    inline = split_data_url(url)
    if inline and not inline.media_type.startswith("image/"):
        way_out = "Use file_part or audio_part."
        raise MessageError(f"expected an image; got {inline.media_type}. {way_out}")
    part: ImagePartParam = {"type": "image_url", "image_url": {"url": url}}
    if detail:
        part["image_url"]["detail"] = detail
    return part


def audio_part(source: Source, *, format: Literal["wav", "mp3"] | None = None) -> AudioPartParam:
    """Return an audio part from WAV or MP3 bytes, a `Path` or a data URL."""
    inline = split_data_url(_to_url(source, format and f"audio/{format}"))
    if inline is None:
        raise MessageError("Chat takes audio only inline: download it and pass the bytes.")
    if inline.media_type not in AUDIO_FORMATS:
        raise MessageError(f"expected WAV or MP3 audio; got {inline.media_type}.")
    audio: InputAudio = {"data": inline.base64, "format": AUDIO_FORMATS[inline.media_type]}
    return {"type": "input_audio", "input_audio": audio}


def file_part(
    source: Source, *, filename: str | None = None, media_type: str | None = None
) -> FilePartParam:
    """Return a file part from bytes or a `Path`. A string is a URL and is never opened."""
    if isinstance(source, os.PathLike):
        filename = filename or Path(source).name
    url = _to_url(source, media_type, filename)
    return {"type": "file", "file": {"filename": filename or filename_for(url), "file_data": url}}


def _to_url(source: Source, media_type: str | None, name: str | None = None) -> str:
    if isinstance(source, str):
        if not is_url(source):
            raise MessageError(f"{source[:60]!r} is not a URL. To read a file, pass a Path.")
        return source
    if isinstance(source, os.PathLike):
        name, source = name or Path(source).name, Path(source).read_bytes()
    if not isinstance(source, (bytes, bytearray)) or not source:
        raise MessageError("expected some bytes, the Path of a file with content, or a URL.")
    media_type = media_type or sniff(source) or guess_media_type(name or "")
    if not media_type:
        raise MessageError("cannot tell what these bytes are: pass media_type= or format=.")
    return data_url(media_type, base64.b64encode(source).decode())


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
