"""The media in a content part, whichever of Chat's kinds it is."""

from __future__ import annotations

import base64
from typing import NamedTuple

from chatspec._core.chat import ChatPart
from chatspec._core.media import (
    data_url,
    guess_media_type,
    is_url,
    media_body,
    sniff_base64,
    split_data_url,
)
from chatspec._core.native import file_link_in
from chatspec._core.provider_data import data_of

_TEXT_TYPES = ("text/", "application/json", "application/xml")
_MEDIA_PARTS = ("image_url", "input_audio", "file", "document_url")


class Media(NamedTuple):
    """An image, sound or file, whichever part it came in. It has data, a URL or a file id."""

    media_type: str
    """Empty if nothing shows it."""
    data: str | None = None
    """In base64."""
    url: str | None = None
    file_id: str | None = None
    filename: str | None = None

    @property
    def form(self) -> str:
        """How it is given, in the words of an error."""
        if self.file_id:
            return "by file id"
        return "by URL" if self.url else "inline"

    def as_url(self) -> str | None:
        """Return the URL, or the data as one."""
        if self.data is None:
            return self.url
        return data_url(self.media_type, self.data)

    def as_text(self) -> str | None:
        """Return the words of an inline text file."""
        if self.data is None or not self.media_type.startswith(_TEXT_TYPES):
            return None
        try:
            return base64.b64decode(self.data).decode()
        except ValueError:
            return None


def media_in(part: ChatPart) -> Media | None:
    """Return the media in a content part, if it has any."""
    kind = part["type"]
    if kind not in _MEDIA_PARTS:
        return None
    if kind == "image_url":
        return _located(media_body(part)["url"], None, part, is_link=True)
    if kind == "input_audio":
        return _audio_in(part)
    if kind == "file":
        return _file_in(part)
    link = file_link_in(part)
    if link is None:
        return None
    return _located(link.url, link.name, part, is_link=True)


def media_length(part: ChatPart) -> int:
    """Return about how many characters of media a part has, far faster than `media_in` can."""
    if part["type"] not in _MEDIA_PARTS:
        return 0
    return sum([len(value) for value in media_body(part).values() if isinstance(value, str)])


def _audio_in(part: ChatPart) -> Media:
    audio = media_body(part)
    if "format" in audio:
        return Media("audio/" + audio["format"].replace("mp3", "mpeg"), audio["data"])
    return _located(audio["data"], None, part, is_link=is_url(audio["data"]))


def _file_in(part: ChatPart) -> Media:
    file = media_body(part)
    source, name = file.get("file_data"), file.get("filename")
    if source:
        return _located(source, name, part, is_link=is_url(source))
    return Media(_stated_type(part, name), file_id=file.get("file_id"), filename=name)


def _located(source: str, name: str | None, part: ChatPart, *, is_link: bool) -> Media:
    """Return the media for a data URL, another link or bare base64."""
    inline = split_data_url(source)
    if inline is not None:
        return Media(_true_type(inline.media_type, inline.base64), inline.base64, filename=name)
    stated = _stated_type(part, name)
    if is_link:
        return Media(stated or guess_media_type(source) or "", url=source, filename=name)
    return Media(stated or sniff_base64(source) or "", source, filename=name)


def _stated_type(part: ChatPart, name: str | None) -> str:
    return data_of(part).get("media_type") or guess_media_type(name or "") or ""


def _true_type(label: str, data: str) -> str:
    """Providers check an image's label against its bytes."""
    if label.startswith("image/"):
        found = sniff_base64(data)
        if found is not None and found.startswith("image/"):
            return found
    return label.replace("image/jpg", "image/jpeg")
