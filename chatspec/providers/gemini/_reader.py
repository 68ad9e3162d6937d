"""Gemini requests, responses and stream chunks to Chat data."""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import accumulate, groupby
from typing import Any

from chatspec.errors import MessageError
from chatspec.messages import Json, encode, made_id
from chatspec.providers._events import Translator
from chatspec.providers._reading import (
    Thread,
    Turn,
    at,
    choice,
    completion,
    function_tool,
    inline_part,
    keywords,
    listed,
    named_choice,
    native,
    rest,
    schema_format,
    simplest,
    tagged,
    usage,
)
from chatspec.providers.gemini._spelling import in_rest_spelling, to_json_schema
from chatspec.stream import checked_index
from chatspec.types import Completion

_PROVIDER = "gemini"
_MODES = {"AUTO": "auto", "NONE": "none", "ANY": "required"}
_FILTERS = ("SAFETY", "RECITATION", "PROHIBITED_CONTENT")
_FINISH = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys((*_FILTERS, *(f"IMAGE_{name}" for name in _FILTERS)), "content_filter"),
    **dict.fromkeys(("BLOCKLIST", "SPII", "MODEL_ARMOR", "ESCALATION"), "content_filter"),
    "PUP_LIMITED_DISABLED": "content_filter",
}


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
            thread.add(tagged(system, _PROVIDER, extra=rest(given, "parts")))
    turn = Turn(_PROVIDER)
    for index, content in enumerate(_many(body["contents"])):
        with at("contents", index):
            content = _as_content(content)
            if content.get("role") == "model" and content["parts"] == [{"text": ""}]:
                thread.turn().block({"text": ""})
            elif content.get("role") == "model":
                _read_parts(content["parts"], turn := thread.turn(), index)
            else:
                thread.add(*_user_messages(content["parts"], turn.calls))
    config = body.get("toolConfig", {})
    tools = [one for group in _many(body.get("tools")) for one in _tools(group, config)]
    messages = thread.messages()
    for first in messages[:1]:
        tagged(first, _PROVIDER, continues=rest({"cachedContent": body.get("cachedContent")}))
    return keywords(
        messages,
        tools=tools,
        tool_choice=_choice(config.get("functionCallingConfig"), tools),
        response_format=_format(body),
    )


def _schema(holder: Json, openapi_key: str, json_key: str) -> tuple[Any, Json | None]:
    given = holder.get(openapi_key)
    return to_json_schema(given) if given else holder.get(json_key), given


def _tools(group: Json, config: Json) -> list[Json]:
    tools = []
    for declared in _many(group.get("functionDeclarations")):
        keys = ("parameters", "parametersJsonSchema")
        schema, given = _schema(declared, *keys)
        tools.append(
            tagged(function_tool(_PROVIDER, declared, schema, *keys), _PROVIDER, block=given)
        )
    if others := rest(group, "functionDeclarations"):
        tools.append(native(_PROVIDER, others, extra=rest(config, "functionCallingConfig")))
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
    return tagged(chosen, _PROVIDER, block=None if names else config)


def _format(config: Json) -> Json | None:
    schema, given = _schema(config, "responseSchema", "responseJsonSchema")
    if schema:
        return schema_format(_PROVIDER, {"schema": schema}, block=given)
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
        messages.append(tagged({"role": "user", "content": content}, _PROVIDER, own=not content))
    return messages


def _result(given: Json, call_id: str) -> Json:
    response = given.get("response", {})
    is_text = response.keys() in ({"output"}, {"error"}) and isinstance(*response.values(), str)  # type: ignore[call-arg]
    text = next(iter(response.values())) if is_text else encode(response).decode()
    content = simplest([{"type": "text", "text": text}, *map(_part, given.get("parts", ()))])
    message = {"role": "tool", "tool_call_id": call_id, "content": content}
    extra = rest(given, "id", "name", "response", "parts")
    failed = response.keys() == {"error"}
    return tagged(message, _PROVIDER, object=not is_text, is_error=failed, extra=extra)


def _part(given: Json) -> Json:
    if "text" in given:
        return tagged({"type": "text", "text": given["text"]}, _PROVIDER, extra=rest(given, "text"))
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
    return tagged(
        part,
        _PROVIDER,
        extra=rest(given, key),
        media_type=not in_url and media_type,
        url_safe=standard != source.get("data", ""),
    )


def _call_id(call: Json, seed: Any, position: int) -> str:
    return str(call.get("id") or made_id(seed, position, call["name"], call.get("args") or {}))


def _read_parts(parts: list[Json], turn: Turn, seed: Any) -> None:
    for part in parts:
        if "functionCall" in part:
            call, extra = part["functionCall"], rest(part, "functionCall")
            if "partialArgs" in call or call.get("willContinue"):
                raise MessageError("partial arguments are not read: turn off their streaming.")
            call_id = _call_id(call, seed, len(turn.calls))
            turn.call(
                call_id, call["name"], call.get("args"), extra=extra, made_id=not call.get("id")
            )
            turn.keep_origin = True
        elif "text" not in part or part.get("thought"):
            is_media = bool(part.keys() & {"inlineData", "fileData"}) and not part.get("thought")
            turn.block(part, is_content=is_media)
        elif part != {"text": ""}:
            turn.text(part["text"], extra=rest(part, "text"))


def read_response(response: Json) -> Completion:
    blocked = response.get("promptFeedback", {}).get("blockReason")
    choices = []
    if blocked and not response.get("candidates"):
        choices.append(choice(Turn(_PROVIDER), blocked, {blocked: "content_filter"}))
    for index, candidate in enumerate(() if choices else listed(response, "candidates")):
        with at("candidates", index):
            turn, parts = Turn(_PROVIDER), candidate.get("content", {}).get("parts", [])
            _read_parts(parts, turn, response.get("responseId"))
            _cite(turn, parts, candidate.get("groundingMetadata", {}))
            made = choice(turn, candidate.get("finishReason"), _FINISH, index)
            choices.append(
                tagged(made, _PROVIDER, extra=rest(candidate, "content", "finishReason", "index"))
            )
    counts = response.get("usageMetadata")
    return completion(
        choices,
        response.get("responseId"),
        response.get("modelVersion"),
        usage=_usage(counts) if counts else None,
        provider_data={
            "provider": _PROVIDER,
            "extra": rest(response, "candidates", "responseId", "modelVersion", "createTime"),
        },
    )


def _cite(turn: Turn, parts: list[Json], grounding: Json) -> None:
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
                turn.cite(web["uri"], web.get("title"), start, end)


def _usage(counts: Json) -> Json | None:
    return usage(
        [counts.get("promptTokenCount"), counts.get("toolUsePromptTokenCount")],
        [counts.get("candidatesTokenCount"), counts.get("thoughtsTokenCount")],
        cached=counts.get("cachedContentTokenCount"),
        reasoning=counts.get("thoughtsTokenCount"),
    )


class GeminiEvents(Translator):
    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}
        self._call_counts: dict[int, int] = defaultdict(int)

    def to_data(self, event: Any) -> Json:
        return in_rest_spelling(event)

    def read(self, event: Json) -> None:
        if "error" in event:
            self.fail(event["error"])
            return
        self._response |= rest(event, "candidates")
        self.head.update(rest({"id": event.get("responseId"), "model": event.get("modelVersion")}))
        for candidate in event.get("candidates", ()):
            index = checked_index(candidate.get("index", 0))
            self._candidates.setdefault(index, {}).update(
                {key: value for key, value in candidate.items() if value}
            )
            for part in candidate.get("content", {}).get("parts", ()):
                self._parts.setdefault(index, []).append(part)
                self._send_part(part, index)

    def _send_part(self, part: Json, index: int) -> None:
        if "name" in (call := part.get("functionCall", {})):
            position = self._call_counts[index]
            self._call_counts[index] += 1
            call_id = _call_id(call, self._response.get("responseId"), position)
            self.open_call(position, call_id, call["name"], index=index)
            self.send_arguments(position, encode(call.get("args") or {}).decode(), index)
        elif part.get("thought"):
            self.send_reasoning(part.get("text", ""), index)
        else:
            self.send_text(part.get("text", ""), index)

    def response(self) -> Completion:
        candidates = [
            {**candidate, "content": {"parts": _joined(self._parts.get(index, []))}}
            for index, candidate in sorted(self._candidates.items())
        ]
        blocked = self._response.get("promptFeedback", {}).get("blockReason")
        return read_response({**self._response, "candidates": candidates or [{}] * (not blocked)})


def _joined(parts: list[Json]) -> list[Json]:
    """Join runs of text. A signed part must go back as it came, so it joins nothing."""
    joined = []
    for keys, run in groupby(parts, key=lambda part: sorted(part)):
        pieces = list(run)
        if keys in (["text"], ["text", "thought"]):
            pieces = [{**pieces[0], "text": "".join(piece["text"] for piece in pieces)}]
        joined += pieces
    return joined
