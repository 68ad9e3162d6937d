"""Gemini requests and responses, in the REST API's spelling, to Chat data."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import accumulate

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import call_name
from chatspec._core.json_data import Json, encode
from chatspec._core.provider_data import ProviderData, attach
from chatspec._core.replies import made_id
from chatspec.errors import MessageError
from chatspec.providers._raw import at, listed, only_keys, other_keys
from chatspec.providers._reading import (
    ChatOption,
    file_link,
    function_tool,
    image_link,
    inline_part,
    keywords,
    limited_choice,
    named_choice,
    native,
    native_part,
    schema_format,
    simplest,
    text_part,
    tool_message,
)
from chatspec.providers._replies import (
    ReadChoice,
    ReadCompletion,
    Reply,
    StopReasons,
    Thread,
    completion,
    usage,
)
from chatspec.providers.gemini._spelling import (
    FORMAT_SCHEMA,
    TOOL_SCHEMA,
    SchemaKeys,
    to_json_schema,
)
from chatspec.types import Usage

_PROVIDER = "gemini"
_MODES = {"AUTO": "auto", "NONE": "none", "ANY": "required"}
_FILTERED = (
    "SAFETY",
    "RECITATION",
    "PROHIBITED_CONTENT",
    "IMAGE_SAFETY",
    "IMAGE_RECITATION",
    "IMAGE_PROHIBITED_CONTENT",
    "BLOCKLIST",
    "SPII",
    "MODEL_ARMOR",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
)
_STOP_REASONS = StopReasons(
    _PROVIDER,
    in_chat={
        "STOP": "stop",
        "MAX_TOKENS": "length",
        "CONTINUATION": "length",
        **dict.fromkeys(_FILTERED, "content_filter"),
    },
    failed=(
        "MALFORMED_FUNCTION_CALL",
        "MALFORMED_RESPONSE",
        "UNEXPECTED_TOOL_CALL",
        "TOO_MANY_TOOL_CALLS",
        "MISSING_THOUGHT_SIGNATURE",
        "LANGUAGE",
        "NO_IMAGE",
        "OTHER",
        "IMAGE_OTHER",
    ),
)
_SERVER_RUN = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_INLINE_KEYS = frozenset(("mimeType", "data"))
_LINK_KEYS = frozenset(("mimeType", "fileUri"))
_FILES_HOST = "generativelanguage.googleapis.com"  # Only Gemini can fetch an upload from there.
_EMPTY_PART = {"text": ""}


def _many(value: Json | list[Json] | None) -> list[Json]:
    """The API takes one item wherever it takes a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _as_content(value: Json | list[Json]) -> Json:
    """The SDK also takes a string or bare parts wherever it takes a content."""
    if isinstance(value, dict) and ("parts" in value or "role" in value):
        return {**value, "parts": _many(value.get("parts"))}
    return {"parts": [{"text": part} if isinstance(part, str) else part for part in _many(value)]}


def read_request(body: Json) -> Json:
    """Return the keyword arguments of `to_request` for a REST body, or for the SDK's keywords."""
    body = {**body.get("generationConfig", {}), **body.get("config", {}), **body}
    messages = _messages(body)
    if messages:
        attach(messages[0], _PROVIDER, {"continues": only_keys(body, "cachedContent")})
    config = body.get("toolConfig", {})
    tools = [tool for group in _many(body.get("tools")) for tool in _tools(group, config)]
    return keywords(
        messages,
        tools=tools,
        tool_choice=_tool_choice(config.get("functionCallingConfig"), tools),
        response_format=_format(body),
    )


def _messages(body: Json) -> list[ChatMessage]:
    thread = Thread(_PROVIDER)
    if body.get("systemInstruction"):
        with at("systemInstruction"):
            given = _as_content(body["systemInstruction"])
            parts = [_part(part) for part in given["parts"]]
            system: ChatMessage = {"role": "system", "content": simplest(parts)}
            thread.add(attach(system, _PROVIDER, {"extra": other_keys(given, "parts")}))
    last_calls: list[ChatCall] = []
    for index, content in enumerate(_many(body["contents"])):
        with at("contents", index):
            content = _as_content(content)
            if content.get("role") != "model":
                thread.add(*_user_messages(content["parts"], last_calls))
            elif content["parts"] == [_EMPTY_PART]:  # `_read_parts` would skip it, and so the turn.
                thread.reply().block(content["parts"][0])
            else:
                reply = thread.reply()
                _read_parts(content["parts"], reply, index)
                last_calls = reply.calls
    return thread.messages()


def _schema(holder: Json, keys: SchemaKeys) -> Json | None:
    if holder.get(keys.openapi):
        return to_json_schema(holder[keys.openapi])
    return holder.get(keys.json_schema)


def _with_openapi_kept(read: ChatOption, holder: Json, keys: SchemaKeys) -> ChatOption:
    """Store a schema that came as OpenAPI, so that it can go back as it came."""
    return attach(read, _PROVIDER, {"block": holder.get(keys.openapi, {})})


def _tools(group: Json, config: Json) -> list[ChatOption]:
    tools = []
    for declared in _many(group.get("functionDeclarations")):
        tool = function_tool(_PROVIDER, declared, _schema(declared, TOOL_SCHEMA), *TOOL_SCHEMA)
        tools.append(_with_openapi_kept(tool, declared, TOOL_SCHEMA))
    server_run = other_keys(group, "functionDeclarations")
    if server_run:
        settings = other_keys(config, "functionCallingConfig")
        tools.append(attach(native(_PROVIDER, server_run), _PROVIDER, {"extra": settings}))
    return tools


def _tool_choice(config: Json | None, tools: list[ChatOption]) -> str | ChatOption | None:
    if not config:
        return None
    mode = str(config.get("mode", "AUTO")).upper()
    names = config.get("allowedFunctionNames")
    if names and mode == "ANY" and len(names) == 1:
        return named_choice(names[0])
    if names:
        allowed = [named_choice(name) for name in names]
        return limited_choice("required" if mode == "ANY" else "auto", allowed)
    if mode in _MODES:
        return _MODES[mode]
    # Chat has no such mode, so other providers are allowed every function.
    allowed = [named_choice(tool["function"]["name"]) for tool in tools if "function" in tool]
    return attach(limited_choice("auto", allowed), _PROVIDER, {"block": config})


def _format(config: Json) -> ChatOption | None:
    schema = _schema(config, FORMAT_SCHEMA)
    if schema:
        wanted = schema_format(_PROVIDER, {"schema": schema})
        return _with_openapi_kept(wanted, config, FORMAT_SCHEMA)
    if config.get("responseMimeType") == "application/json":
        return {"type": "json_object"}
    return None


def _user_messages(given: list[Json], calls: list[ChatCall]) -> list[ChatMessage]:
    responses = [part["functionResponse"] for part in given if "functionResponse" in part]
    parts = [_part(part) for part in given if "functionResponse" not in part]
    messages = _results(responses, calls) if responses else []
    if parts or not responses:
        content = simplest(parts)
        said: ChatMessage = {"role": "user", "content": content}
        # The writer sends empty text back only in a message that it knows for its own.
        messages.append(attach(said, _PROVIDER, {"own": not content}))
    return messages


def _results(responses: list[Json], calls: list[ChatCall]) -> list[ChatMessage]:
    """Ids are optional on either side: a response without a known one pairs by name and order."""
    known = {call["id"] for call in calls}
    claimed = {response.get("id") for response in responses}
    unclaimed_by_name: dict[str, deque[str]] = defaultdict(deque)
    for call in calls:
        if call["id"] not in claimed:
            unclaimed_by_name[call_name(call)].append(call["id"])
    results = []
    for response in responses:
        call_id, unclaimed = response.get("id"), unclaimed_by_name[response["name"]]
        if call_id not in known and unclaimed:
            call_id = unclaimed.popleft()
        results.append(_result(response, call_id or response["name"]))
    return results


def _result(given: Json, call_id: str) -> ChatMessage:
    response = given.get("response", {})
    has_failed = response.keys() == {"error"}
    key = "error" if has_failed else "output"
    is_text = response.keys() == {key} and isinstance(response[key], str)
    text = response[key] if is_text else encode(response).decode()
    media = [_part(part) for part in given.get("parts", ())]
    message = tool_message(call_id, simplest([text_part(text), *media]))
    extra = other_keys(given, "id", "name", "response", "parts")
    data: ProviderData = {"object": not is_text, "is_error": has_failed, "extra": extra}
    return attach(message, _PROVIDER, data)


def _part(given: Json) -> ChatPart:
    if "text" in given:
        return attach(text_part(given["text"]), _PROVIDER, {"extra": other_keys(given, "text")})
    key = "inlineData" if "inlineData" in given else "fileData"
    source = given.get(key, {})
    media_type = source.get("mimeType", "")
    data: ProviderData = {"extra": other_keys(given, key), "media_type": media_type}
    uri, given_data = source.get("fileUri", ""), source.get("data", "")
    standard_data = given_data.replace("-", "+").replace("_", "/")  # Out of URL-safe base64.
    # A source with any other key, such as a display name, stays native so that it loses nothing.
    is_public_link = _is_public(uri) and source.keys() == _LINK_KEYS
    if source.keys() == _INLINE_KEYS:
        part = inline_part(media_type, standard_data)
        data["url_safe"] = standard_data != given_data
        if part["type"] == "image_url":  # Its data URL has the type.
            del data["media_type"]
    elif is_public_link and media_type.startswith("image/"):
        part = image_link(uri)
    elif is_public_link and media_type == "application/pdf":
        part = file_link(uri)
    else:
        return native_part(_PROVIDER, given)
    return attach(part, _PROVIDER, data)


def _is_public(uri: str) -> bool:
    return uri.startswith("http") and _FILES_HOST not in uri


def call_id_of(call: Mapping[str, object], seed: object, position: int) -> str:
    """Return a call's id, or make one, since older models give none."""
    return str(call.get("id") or made_id(seed, position, call["name"], call.get("args") or {}))


def is_server_run(part: Mapping[str, object]) -> bool:
    """Tell a call that the server runs itself, or its result."""
    return not part.keys().isdisjoint(_SERVER_RUN)


def _read_parts(parts: list[Json], reply: Reply, seed: str | int | None) -> None:
    """`seed` keeps the ids that are made for this reply's calls apart from another's."""
    for part in parts:
        if "functionCall" in part:
            _read_call(part, reply, seed)
        elif "text" not in part or part.get("thought"):
            if is_server_run(part):
                reply.set_apart()
            is_media = "inlineData" in part or "fileData" in part
            reply.block(part, is_content=is_media and not part.get("thought"))
        elif part != _EMPTY_PART:
            reply.text(part["text"], extra=other_keys(part, "text"))


def _read_call(part: Json, reply: Reply, seed: str | int | None) -> None:
    call = part["functionCall"]
    if "partialArgs" in call or call.get("willContinue"):
        raise MessageError("partial arguments are not read: turn off their streaming.")
    call_id = call_id_of(call, seed, len(reply.calls))
    extra = other_keys(part, "functionCall")
    reply.call(call_id, call["name"], call.get("args"), extra=extra, made_id=not call.get("id"))
    reply.keep_origin = True  # Only another provider's calls get a stand-in signature.


def read_reply(response: Json) -> ReadCompletion:
    """Return a response as a Chat completion."""
    block_reason = response.get("promptFeedback", {}).get("blockReason")
    choices = []
    if block_reason and not response.get("candidates"):
        blocked = StopReasons(_PROVIDER, {block_reason: "content_filter"})
        choices.append(blocked.choice(Reply(_PROVIDER), block_reason))
    else:
        for index, candidate in enumerate(listed(response, "candidates")):
            with at("candidates", index):
                choices.append(_candidate(candidate, index, response.get("responseId")))
    extra = other_keys(response, "candidates", "responseId", "modelVersion", "createTime")
    return completion(
        choices,
        reply_id=response.get("responseId"),
        model=response.get("modelVersion"),
        used=_usage(response.get("usageMetadata") or {}),
        data={"provider": _PROVIDER, "extra": extra},
    )


def _candidate(candidate: Json, index: int, response_id: str | None) -> ReadChoice:
    reply = Reply(_PROVIDER)
    parts = candidate.get("content", {}).get("parts", [])
    _read_parts(parts, reply, response_id)
    _cite(reply, parts, candidate.get("groundingMetadata", {}))
    reason = candidate.get("finishReason")
    choice = _STOP_REASONS.choice(reply, reason, index)
    if reason in _STOP_REASONS.failed and "finishMessage" in candidate:
        choice["error"] = {"message": candidate["finishMessage"]}
    extra = other_keys(candidate, "content", "finishReason", "index")
    return attach(choice, _PROVIDER, {"extra": extra})


def _cite(reply: Reply, parts: list[Json], grounding: Json) -> None:
    """Gemini's offsets count bytes from the start of a part, and Chat's count characters."""
    sources = grounding.get("groundingChunks", ())
    texts = ["" if part.get("thought") else part.get("text", "") for part in parts]
    encoded = [text.encode("utf-8", "replace") for text in texts]
    whole = b"".join(encoded)
    part_starts = [0, *accumulate(map(len, encoded))]
    for support in grounding.get("groundingSupports", ()):
        segment = support.get("segment", {})
        part_start = part_starts[min(segment.get("partIndex", 0), len(parts))]
        start = _characters_in(whole[: part_start + segment.get("startIndex", 0)])
        end = _characters_in(whole[: part_start + segment.get("endIndex", 0)])
        for index in support.get("groundingChunkIndices", ()):
            web = sources[index].get("web", {}) if index < len(sources) else {}
            if web.get("uri"):
                reply.cite(web["uri"], web.get("title"), *reply.span_with_gaps(start, end))


def _characters_in(data: bytes) -> int:
    return len(data.decode("utf-8", "ignore"))


def _usage(counts: Json) -> Usage | None:
    return usage(
        [counts.get("promptTokenCount"), counts.get("toolUsePromptTokenCount")],
        [counts.get("candidatesTokenCount"), counts.get("thoughtsTokenCount")],
        cached=counts.get("cachedContentTokenCount"),
        reasoning=counts.get("thoughtsTokenCount"),
    )
