"""Amazon Bedrock's Converse API, in the form that all of its model families take.

Requests are REST bodies, with base64. `to_sdk` fits one to boto3, which takes bytes.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from chatspec._core.json_data import Json
from chatspec.providers._format import Format, call_with_keywords
from chatspec.providers._raw import at, other_keys, without_nulls
from chatspec.providers._rules import Rules
from chatspec.providers.anthropic._schemas import PROPERTY_PATTERN, STRICT
from chatspec.providers.bedrock._events import BedrockEvents
from chatspec.providers.bedrock._reader import read_reply, read_request, with_base64
from chatspec.providers.bedrock._writer import fits_in_result, write
from chatspec.thread._tokens import Overheads

__all__ = ["FORMAT", "adapt", "from_request", "from_response", "to_chunks", "to_request", "to_sdk"]

_BINARY_KEYS = ("bytes", "redactedContent")
_USERS_OWN = ("input", "json")
_INFERENCE_KEYS = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
}


def to_sdk(body: Json, **params: Any) -> dict[str, Any]:
    """Return a REST body, and more of boto3's keywords, as those of `client.converse`."""
    keywords = dict(body)
    for key in body.keys() & {"messages", "system"}:
        with at(key):
            keywords[key] = _with_bytes(body[key])
    return dict(call_with_keywords(dict, keywords, params)())


def _with_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_bytes(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = dict(value)
    for key, item in value.items():
        if key in _BINARY_KEYS and isinstance(item, str):
            converted[key] = base64.b64decode(item)
        elif key not in _USERS_OWN:
            converted[key] = _with_bytes(item)
    return converted


def _call(create: Callable[..., Any], body: Json, params: Json) -> Callable[[], Any]:
    """Chat's names for the model and the sampling settings are taken too."""
    if params.get("stream"):  # boto3 streams through a sibling method.
        create = getattr(getattr(create, "__self__", None), "converse_stream", create)
    keywords = without_nulls({"modelId": params.get("model")})
    keywords |= other_keys(params, "model", "stream", "stream_options", *_INFERENCE_KEYS)
    inference = without_nulls({name: params.get(key) for key, name in _INFERENCE_KEYS.items()})
    if isinstance(inference.get("stopSequences"), str):
        inference["stopSequences"] = [inference["stopSequences"]]
    if inference:
        keywords["inferenceConfig"] = {**keywords.get("inferenceConfig", {}), **inference}
    return partial(create, **to_sdk(body, **keywords))


def _stream_in(result: Any) -> Any:
    return result["stream"] if isinstance(result, Mapping) and "stream" in result else result


FORMAT = Format(
    "bedrock",
    write,
    read_reply,
    Rules(
        id_pattern=r"[A-Za-z0-9_-]{1,64}",
        name_pattern=r"[A-Za-z0-9_-]{1,64}",
        system_after=(),
        alternates=True,
        starts_with_user=True,
        reply_after_results=True,
        fits_in_result=fits_in_result,
        strict_dialect=STRICT,
        property_pattern=PROPERTY_PATTERN,
        max_bytes=20_000_000,
        overheads=Overheads(request=200, tools=620),
    ),
    read_request,
    BedrockEvents,
    _call,
    title="Bedrock",
    tools_in=lambda body: body["toolConfig"]["tools"],
    to_data=with_base64,
    stream_in=_stream_in,
    names_its_model=False,
)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
