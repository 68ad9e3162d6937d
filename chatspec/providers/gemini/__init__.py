"""Google's Gemini `generateContent`. `to_sdk` fits a request's REST body to the client."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from chatspec._core.json_data import Json
from chatspec.providers._format import Format
from chatspec.providers._raw import only_keys, other_keys, without_nulls
from chatspec.providers._rules import Rules
from chatspec.providers.gemini._events import GeminiEvents
from chatspec.providers.gemini._reader import read_reply, read_request
from chatspec.providers.gemini._spelling import in_rest_spelling
from chatspec.providers.gemini._writer import fits_in_result, write
from chatspec.schema._dialects import Dialect
from chatspec.thread._tokens import Overheads

__all__ = ["FORMAT", "adapt", "from_request", "from_response", "to_chunks", "to_request", "to_sdk"]

_DIALECT = Dialect(
    keywords=frozenset(("minimum", "maximum", "minItems", "maxItems", "prefixItems")),
    recursion="optional",
    closed=False,
)


def to_sdk(body: Json, **config: Any) -> dict[str, Any]:
    """Return a REST body as the `contents` and `config` of `client.models.generate_content`."""
    merged = other_keys(body, "contents", "generationConfig")
    merged |= body.get("generationConfig", {}) | config
    if not merged:
        return {"contents": body["contents"]}
    return {"contents": body["contents"], "config": merged}


def _call(create: Callable[..., object], body: Json, params: Json) -> Callable[[], object]:
    """The SDK takes every param but the model inside its `config`."""
    if params.get("stream"):  # It streams through a sibling method.
        models = getattr(create, "__self__", None)
        create = getattr(models, "generate_content_stream", create)
    config = without_nulls(dict(params.get("config") or {}))
    config |= other_keys(params, "model", "stream", "config")
    return partial(create, **only_keys(params, "model"), **to_sdk(body, **config))


FORMAT = Format(
    "gemini",
    write,
    read_reply,
    Rules(
        id_pattern=r"(?s).+",
        name_pattern=r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}",
        system_after=(),
        calls_follow_user=True,
        fits_in_result=fits_in_result,
        plain_dialect=_DIALECT,
        max_bytes=20_000_000,
        overheads=Overheads(request=30, tools=60, signatures_of="gemini"),
    ),
    read_request=read_request,
    events=GeminiEvents,
    call=_call,
    title="Gemini",
    turns_key="contents",
    to_data=in_rest_spelling,
)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
