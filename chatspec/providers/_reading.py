"""The pieces of a Chat request that every reader builds."""

from __future__ import annotations

from typing import Any, cast

from chatspec._core.json_data import Json
from chatspec._core.media import AUDIO_FORMATS, data_url
from chatspec._core.packing import pack
from chatspec._core.provider_data import attach
from chatspec.providers._raw import other_keys, without_nulls


def native(provider: str, block: Json) -> Json:
    """Wrap a part, tool or choice that only one provider understands."""
    return {"type": "native", "provider_data": {"provider": provider, "block": block}}


def simplest(parts: list[Json]) -> str | list[Json]:
    """Write content that is one bare text as a string."""
    if len(parts) == 1 and parts[0].keys() == {"type", "text"} and parts[0]["type"] == "text":
        return cast(str, parts[0]["text"])
    return parts or ""


def inline_part(media_type: str, data: str, filename: str | None = None) -> Json:
    """Return the Chat part for base64 data of any type."""
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(media_type, data)}}
    if media_type in AUDIO_FORMATS:
        audio = {"data": data, "format": AUDIO_FORMATS[media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return {
        "type": "file",
        "file": without_nulls({"file_data": data_url(media_type, data), "filename": filename}),
    }


def function_tool(provider: str, source: Json, schema: Any, *taken: str) -> Json:
    """Return a native function tool in Chat's form."""
    body = {key: source.get(key) for key in ("name", "description", "strict")}
    function = without_nulls({**body, "parameters": schema})
    extra = other_keys(source, "name", "description", "strict", *taken)
    return attach(
        {"type": "function", "function": function}, provider, {"extra": extra, "own": True}
    )


def named_choice(name: str, kind: str = "function") -> Json:
    """Return the Chat choice that forces one tool."""
    return {"type": kind, kind: {"name": name}}


def schema_format(provider: str, body: Json) -> Json:
    """Return a native output schema as Chat's `response_format`."""
    wrapped = {"type": "json_schema", "json_schema": {"name": "response", **body}}
    return attach(wrapped, provider, {"own": True})


def keywords(messages: Any, **others: Any) -> dict[str, Any]:
    """Return the result of `from_request`."""
    given = {key: value for key, value in others.items() if value is not None and value != []}
    return {"messages": pack(messages), **given}
