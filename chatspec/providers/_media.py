"""The media in a content part, whichever of Chat's kinds it is."""

from __future__ import annotations

import base64
from typing import NamedTuple

from chatspec._core.json_data import Json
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


class Media(NamedTuple):
    """An image, sound or file, whichever part it came in. It has data, a URL or a file id."""

    media_type: str
    data: str | None = None
    url: str | None = None
    file_id: str | None = None
    filename: str | None = None

    @property
    def form(self) -> str:
        if self.file_id:
            return "by file id"
        return "by URL" if self.url else "inline"

    def as_url(self) -> str | None:
        """Return the URL, or the data as one."""
        return self.url if self.data is None else data_url(self.media_type, self.data)

    def as_text(self) -> str | None:
        """Return the words of an inline text file."""
        if self.data is None or not self.media_type.startswith(_TEXT_TYPES):
            return None
        try:
            return base64.b64decode(self.data).decode()
        except ValueError:
            return None


def media_in(part: Json) -> Media | None:
    """Return the media in a content part, if it has any."""
    kind = part["type"]
    if link := file_link_in(part):
        return _located(link[0], link[1], part, is_link=True)
    if kind == "input_audio":
        audio = media_body(part)
        if "format" not in audio:
            return _located(audio["data"], None, part, is_link=is_url(audio["data"]))
        return Media("audio/" + audio["format"].replace("mp3", "mpeg"), audio["data"])
    if kind == "image_url":
        return _located(media_body(part)["url"], None, part, is_link=True)
    if kind != "file":
        return None
    file = media_body(part)
    source, name = file.get("file_data") or "", file.get("filename")
    media = _located(source, name, part, is_link=is_url(source))
    return media if source else Media(media.media_type, file_id=file.get("file_id"), filename=name)


def _located(source: str, name: str | None, part: Json, *, is_link: bool) -> Media:
    if inline := split_data_url(source):
        media_type, data = inline
        if media_type.startswith("image/"):  # Providers check the label against the bytes.
            found = sniff_base64(data) or ""
            media_type = found if found.startswith("image/") else media_type
        return Media(media_type.replace("image/jpg", "image/jpeg"), data, filename=name)
    stated = data_of(part).get("media_type") or guess_media_type(name or "")
    if is_link:
        return Media(stated or guess_media_type(source) or "", url=source, filename=name)
    return Media(stated or sniff_base64(source) or "", source, filename=name)
