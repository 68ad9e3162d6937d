"""Gemini requests, responses and stream chunks to Chat data."""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import accumulate
from typing import Any

from chatspec._core.json_data import Json, encode
from chatspec._core.provider_data import attach
from chatspec._core.replies import made_id
from chatspec.errors import MessageError
from chatspec.providers._raw import at, listed, other_keys, without_nulls
from chatspec.providers._reading import (
    function_tool,
    inline_part,
    keywords,
    named_choice,
    native,
    schema_format,
    simplest,
)
from chatspec.providers._replies import Reply, StopReasons, Thread, completion, usage
from chatspec.providers.gemini._spelling import to_json_schema

_PROVIDER = "gemini"
_MODES = {"AUTO": "auto", "NONE": "none", "ANY": "required"}
_FILTERS = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT")
_IN_CHAT = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys((*_FILTERS, *(f"IMAGE_{name}" for name in _FILTERS)), "content_filter"),
    **dict.fromkeys(("BLOCKLIST", "SPII", "MODEL_ARMOR", "ESCALATION"), "content_filter"),
    "PUP_LIMITED_DISABLED": "content_filter",
}
_FAILED = (
    *(
        "MALFORMED_FUNCTION_CALL",
        "MALFORMED_RESPONSE",
        "UNEXPECTED_TOOL_CALL",
        "TOO_MANY_TOOL_CALLS",
    ),
    *("MISSING_THOUGHT_SIGNATURE", "LANGUAGE", "NO_IMAGE", "OTHER", "IMAGE_OTHER"),
)
_SERVER_RUN = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_STOP_REASONS = StopReasons(_PROVIDER, _IN_CHAT, failed=_FAILED)


def _many(value: Any) -> list[Any]:
    """The API takes one item wherever it takes a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_content(value: Any) -> Json:
    """The SDK also takes a string or bare parts wherever it takes a content."""
    if isinstance(value, dict) and ("parts" in value or "role" in value):
        return {**value, "parts": _many(value.get("parts"))}
    return {"parts": [{"text": part} if isinstance(part, str) else part for part in _many(value)]}


def read_request(body: Json) -> dict[str, Any]:
    body = {**body.get("generationConfig", {}), **body.get("config", {}), **body}
    thread = Thread(_PROVIDER)
    if body.get("systemInstruction"):
        with at("systemInstruction"):
            given = _as_content(body["systemInstruction"])
            system = {"role": "system", "content": simplest([_part(p) for p in given["parts"]])}
            thread.add(attach(system, _PROVIDER, {"extra": other_keys(given, "parts")}))
    reply = Reply(_PROVIDER)
    for index, content in enumerate(_many(body["contents"])):
        with at("contents", index):
            content = _as_content(content)
            if content.get("role") == "model" and content["parts"] == [{"text": ""}]:
                thread.reply().block({"text": ""})
            elif content.get("role") == "model":
                _read_parts(content["parts"], reply := thread.reply(), index)
            else:
                thread.add(*_user_messages(content["parts"], reply.calls))
    config = body.get("toolConfig", {})
    tools = [one for group in _many(body.get("tools")) for one in _tools(group, config)]
    messages = thread.messages()
    for first in messages[:1]:
        attach(
            first,
            _PROVIDER,
            {"continues": without_nulls({"cachedContent": body.get("cachedContent")})},
        )
    return keywords(
        messages,
        tools=tools,
        tool_choice=_choice(config.get("functionCallingConfig"), tools),
        response_format=_format(body),
    )


def _schema(holder: Json, openapi_key: str, json_key: str) -> tuple[Any, Json]:
    given = holder.get(openapi_key, {})
    return to_json_schema(given) if given else holder.get(json_key), given


def _tools(group: Json, config: Json) -> list[Json]:
    tools = []
    for declared in _many(group.get("functionDeclarations")):
        keys = ("parameters", "parametersJsonSchema")
        schema, given = _schema(declared, *keys)
        tools.append(
            attach(function_tool(_PROVIDER, declared, schema, *keys), _PROVIDER, {"block": given})
        )
    if others := other_keys(group, "functionDeclarations"):
        extra = other_keys(config, "functionCallingConfig")
        tools.append(attach(native(_PROVIDER, others), _PROVIDER, {"extra": extra}))
    return tools


def _choice(config: Json | None, tools: list[Json]) -> Any:
    if not config:
        return None
    mode, names = str(config.get("mode", "AUTO")).upper(), config.get("allowedFunctionNames")
    if mode in _MODES and not names:
        return _MODES[mode]
    if mode == "ANY" and names and len(names) == 1:
        return named_choice(names[0])
    every = (one["function"]["name"] for one in tools if "function" in one)
    allowed = {
        "mode": "required" if mode == "ANY" else "auto",
        "tools": [*map(named_choice, names or every)],
    }
    chosen = {"type": "allowed_tools", "allowed_tools": allowed}
    return attach(chosen, _PROVIDER, {"block": {} if names else config})


def _format(config: Json) -> Json | None:
    schema, given = _schema(config, "responseSchema", "responseJsonSchema")
    if schema:
        return attach(schema_format(_PROVIDER, {"schema": schema}), _PROVIDER, {"block": given})
    return {"type": "json_object"} if config.get("responseMimeType") == "application/json" else None


def _user_messages(parts: list[Json], calls: list[Json]) -> list[Json]:
    responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
    others = [_part(part) for part in parts if "functionResponse" not in part]
    # Ids are optional on either side: a response without a known one pairs by name and order.
    known = {call["id"] for call in calls} if responses else set()
    claimed = known.intersection(response.get("id") for response in responses)
    waiting: dict[str, deque[str]] = defaultdict(deque)
    for call in calls if responses else ():
        if call["id"] not in claimed:
            waiting[call["function"]["name"]].append(call["id"])
    messages = []
    for response in responses:
        call_id, queue = response.get("id"), waiting[response["name"]]
        call_id = queue.popleft() if call_id not in known and queue else call_id
        messages.append(_result(response, call_id or response["name"]))
    if others or not responses:
        content = simplest(others)
        messages.append(
            attach({"role": "user", "content": content}, _PROVIDER, {"own": not content})
        )
    return messages


def _result(given: Json, call_id: str) -> Json:
    response = given.get("response", {})
    is_text = response.keys() in ({"output"}, {"error"}) and isinstance(*response.values(), str)  # type: ignore[call-arg]
    text = next(iter(response.values())) if is_text else encode(response).decode()
    content = simplest([{"type": "text", "text": text}, *map(_part, given.get("parts", ()))])
    message = {"role": "tool", "tool_call_id": call_id, "content": content}
    extra = other_keys(given, "id", "name", "response", "parts")
    failed = response.keys() == {"error"}
    return attach(message, _PROVIDER, {"object": not is_text, "is_error": failed, "extra": extra})


def _part(given: Json) -> Json:
    if "text" in given:
        return attach(
            {"type": "text", "text": given["text"]}, _PROVIDER, {"extra": other_keys(given, "text")}
        )
    key = "inlineData" if "inlineData" in given else "fileData"
    source = given.get(key, {})
    media_type, uri = source.get("mimeType", ""), source.get("fileUri", "")
    is_public = uri.startswith("http") and "generativelanguage.googleapis.com" not in uri
    standard = source.get("data", "").replace("-", "+").replace("_", "/")
    if source.keys() == {"mimeType", "data"}:
        part = inline_part(media_type, standard)
    elif is_public and len(source) == 2 and media_type.startswith("image/"):
        part = {"type": "image_url", "image_url": {"url": uri}}
    elif is_public and len(source) == 2 and media_type == "application/pdf":
        part = {"type": "file", "file": {"file_data": uri}}
    else:
        return native(_PROVIDER, given)
    in_url = part["type"] == "image_url" and not uri
    return attach(
        part,
        _PROVIDER,
        {
            "extra": other_keys(given, key),
            "media_type": "" if in_url else media_type,
            "url_safe": standard != source.get("data", ""),
        },
    )


def call_id_of(call: Json, seed: Any, position: int) -> str:
    """Older models give calls no id."""
    return str(call.get("id") or made_id(seed, position, call["name"], call.get("args") or {}))


def is_server_run(part: Json) -> bool:
    """Tell a call that the server runs itself, or its result."""
    return not part.keys().isdisjoint(_SERVER_RUN)


def _read_parts(parts: list[Json], reply: Reply, seed: Any) -> None:
    for part in parts:
        if "functionCall" in part:
            call, extra = part["functionCall"], other_keys(part, "functionCall")
            if "partialArgs" in call or call.get("willContinue"):
                raise MessageError("partial arguments are not read: turn off their streaming.")
            call_id = call_id_of(call, seed, len(reply.calls))
            reply.call(
                call_id, call["name"], call.get("args"), extra=extra, made_id=not call.get("id")
            )
            reply.keep_origin = True
        elif "text" not in part or part.get("thought"):
            if is_server_run(part):
                reply.set_apart()
            is_media = bool(part.keys() & {"inlineData", "fileData"}) and not part.get("thought")
            reply.block(part, is_content=is_media)
        elif part != {"text": ""}:
            reply.text(part["text"], extra=other_keys(part, "text"))


def read_reply(response: Json) -> Json:
    blocked = response.get("promptFeedback", {}).get("blockReason")
    choices = []
    if blocked and not response.get("candidates"):
        choices.append(
            StopReasons(_PROVIDER, {blocked: "content_filter"}).choice(Reply(_PROVIDER), blocked)
        )
    for index, candidate in enumerate(() if choices else listed(response, "candidates")):
        with at("candidates", index):
            reply, parts = Reply(_PROVIDER), candidate.get("content", {}).get("parts", [])
            _read_parts(parts, reply, response.get("responseId"))
            _cite(reply, parts, candidate.get("groundingMetadata", {}))
            made = _STOP_REASONS.choice(reply, candidate.get("finishReason"), index)
            if candidate.get("finishReason") in _FAILED and "finishMessage" in candidate:
                made["error"] = {"message": candidate["finishMessage"]}
            choices.append(
                attach(
                    made,
                    _PROVIDER,
                    {"extra": other_keys(candidate, "content", "finishReason", "index")},
                )
            )
    counts = response.get("usageMetadata")
    return completion(
        choices,
        response.get("responseId"),
        response.get("modelVersion"),
        usage=_usage(counts) if counts else None,
        provider_data={
            "provider": _PROVIDER,
            "extra": other_keys(response, "candidates", "responseId", "modelVersion", "createTime"),
        },
    )


def _cite(reply: Reply, parts: list[Json], grounding: Json) -> None:
    """Gemini's offsets count bytes, and Chat's count characters."""
    supports, sources = grounding.get("groundingSupports", ()), grounding.get("groundingChunks", ())
    texts = ["" if part.get("thought") else part.get("text", "") for part in parts]
    data = "".join(texts).encode("utf-8", "replace") if supports else b""
    starts = [0, *accumulate(len(text.encode("utf-8", "replace")) for text in texts)]
    for support in supports:
        segment = support.get("segment", {})
        base = starts[min(segment.get("partIndex", 0), len(texts))]
        start, end = (
            len(data[: base + segment.get(key, 0)].decode("utf-8", "ignore"))
            for key in ("startIndex", "endIndex")
        )
        for index in support.get("groundingChunkIndices", ()):
            web = sources[index].get("web", {}) if index < len(sources) else {}
            if web.get("uri"):
                reply.cite(web["uri"], web.get("title"), *reply.span_with_gaps(start, end))


def _usage(counts: Json) -> Json | None:
    return usage(
        [counts.get("promptTokenCount"), counts.get("toolUsePromptTokenCount")],
        [counts.get("candidatesTokenCount"), counts.get("thoughtsTokenCount")],
        cached=counts.get("cachedContentTokenCount"),
        reasoning=counts.get("thoughtsTokenCount"),
    )
