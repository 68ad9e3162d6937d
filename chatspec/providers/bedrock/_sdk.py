"""boto3's form of Converse, which has bytes wherever the REST API has base64."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from chatspec._core.json_data import MAX_DEPTH, Json
from chatspec.providers._format import with_params
from chatspec.providers._raw import at, other_keys, plain, without_nulls

_BINARY_KEYS = ("bytes", "redactedContent")
_USERS_OWN = ("input", "json")
_INFERENCE_KEYS = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
}


def with_base64(value: object) -> Json:
    """Return boto3's data, or the REST API's, as the REST API's."""
    return plain(_encoded(value, MAX_DEPTH))


def _encoded(value: object, room: int) -> object:
    if isinstance(value, str) or not room:  # `plain` refuses what is nested more deeply.
        return value
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if isinstance(value, list):
        return [_encoded(item, room - 1) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {key: _encoded(item, room - 1) for key, item in value.items()}
    return value


def to_sdk(body: Json, **params: Any) -> dict[str, Any]:
    """Return a REST body, and more of boto3's keywords, as those of `client.converse`."""
    keywords = dict(body)
    for key in body.keys() & {"messages", "system"}:
        with at(key):
            keywords[key] = _decoded(body[key])
    return with_params(keywords, params)


def _decoded(value: object) -> object:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = dict(value)
    for key, item in value.items():
        if key in _BINARY_KEYS and isinstance(item, str):
            converted[key] = base64.b64decode(item)
        elif key not in _USERS_OWN:
            converted[key] = _decoded(item)
    return converted


def call(create: Callable[..., object], body: Json, params: Json) -> Callable[[], object]:
    """Return the boto3 call for a body. It takes Chat's names for the model and the sampling."""
    if params.get("stream"):  # boto3 streams through a sibling method.
        client = getattr(create, "__self__", None)
        create = getattr(client, "converse_stream", create)
    keywords = without_nulls({"modelId": params.get("model")})
    keywords |= other_keys(params, "model", "stream", "stream_options", *_INFERENCE_KEYS)
    inference = without_nulls({name: params.get(key) for key, name in _INFERENCE_KEYS.items()})
    if isinstance(inference.get("stopSequences"), str):
        inference["stopSequences"] = [inference["stopSequences"]]
    if inference:
        keywords["inferenceConfig"] = {**keywords.get("inferenceConfig", {}), **inference}
    return partial(create, **to_sdk(body, **keywords))


def stream_in(result: object) -> object:
    """Return the events in what `converse_stream` gave."""
    if isinstance(result, Mapping) and "stream" in result:
        return result["stream"]
    return result
