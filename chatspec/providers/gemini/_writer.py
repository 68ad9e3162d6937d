"""Chat data to a Gemini request.

Gemini wants a reply's results in one user turn, in the order of the calls. It also checks that the
first call of a reply has a thought signature, so a reply from elsewhere gets a stand-in.
"""

from __future__ import annotations

from typing import cast

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import parse_object, parts_of
from chatspec._core.layout import CallPiece
from chatspec._core.provider_data import data_of
from chatspec.providers._definitions import Choice, Definition
from chatspec.providers._media import media_in
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers._writing import (
    PLACEHOLDER_SIGNATURE,
    Written,
    arguments_of,
    with_extra,
    words_of,
)
from chatspec.providers.gemini._spelling import (
    FORMAT_SCHEMA,
    TOOL_SCHEMA,
    SchemaKeys,
    to_json_schema,
)
from chatspec.providers.gemini._wire import (
    Body,
    Content,
    FunctionCall,
    FunctionCallingConfig,
    FunctionDeclaration,
    FunctionResponse,
    GenerationConfig,
    Part,
    Tool,
    ToolConfig,
)

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_RESULT_MEDIA = ("image/", "application/pdf", "text/plain")


def fits_in_result(part: ChatPart, result: ChatMessage) -> bool:
    """A function response takes images and documents, but no sound or video."""
    media = media_in(part)
    if media is None or part["type"] == "image_url":
        return True
    return media.media_type.startswith(_RESULT_MEDIA)


def write(request: Request) -> Body:
    """Return the REST body."""
    writer = _Writer(request)
    body: Body = {}
    system = writer.system()
    if system["parts"]:
        body["systemInstruction"] = system
    body["contents"] = writer.contents()
    for turn in (*request.system, *request.turns[:1]):
        body = with_extra(body, request.own(turn.message).get("continues"))
    if request.parallel_tool_calls is False:
        request.lose("a ban on parallel calls", "parallel_tool_calls")
    if request.tools:
        body["tools"] = _tools(request)
    config = _tool_config(request)
    if config:
        body["toolConfig"] = config
    wanted = request.response_format
    if wanted is not None and wanted.kind != "text":
        body["generationConfig"] = _generation_config(wanted, request)
    return body


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request

    def system(self) -> Content:
        system: Content = {"parts": []}
        for turn in self._request.system:
            parts = self._request.parts(turn, self._text)
            system["parts"] += [part for part in parts if part.get("text") != ""]
            system = with_extra(system, self._request.own(turn.message).get("extra"))
        return system

    def contents(self) -> list[Content]:
        contents: list[Content] = []
        for turn in self._request.turns:
            if turn.role == "assistant":
                self._add_group(turn, contents)
            else:
                contents.append({"role": "user", "parts": self._user_parts(turn)})
        return contents

    def _user_parts(self, turn: Turn) -> list[Part]:
        content = turn.message["content"]
        if content and isinstance(content, str):
            return [{"text": content}]
        parts = self._request.parts(turn, self._part)
        if not self._request.own(turn.message):  # Empty text goes back only if it came from Gemini.
            parts = [part for part in parts if part != {"text": ""}]
        return parts or [{"text": EMPTY}]

    def _add_group(self, turn: Turn, contents: list[Content]) -> None:
        """Add a model turn, and after any calls their responses."""
        parts: list[Part] = []
        calls: dict[str, FunctionCall] = {}  # By their ids in Chat.
        for piece in self._request.pieces(turn):
            extra = piece.slot.get("extra")
            if piece.kind == "block":
                parts.append(cast(Part, piece.value))
            elif piece.kind == "call":
                call = _function_call(piece)
                part: Part = {"functionCall": call}
                part = with_extra(part, extra)
                if not calls and "thoughtSignature" not in part and self._needs_signature(turn):
                    part["thoughtSignature"] = _stand_in_signature(piece.value)
                parts.append(part)
                calls[piece.value["id"]] = call
            else:
                text = words_of(piece.value)
                if text or extra:
                    part = {"text": text}
                    parts.append(with_extra(part, extra))
        if parts:
            contents.append({"role": "model", "parts": parts})
        if calls:
            results = {result.message["tool_call_id"]: result for result in turn.results}
            responses = [self._response(results[call_id], call) for call_id, call in calls.items()]
            contents.append({"role": "user", "parts": responses})

    def _needs_signature(self, reply: Turn) -> bool:
        """Tell whether a reply's first call needs a stand-in, if it has no signature.

        It does unless the reply came from a Gemini model that signs no calls. If the model did
        sign one, an edit has moved or removed that.
        """
        layout = self._request.own(reply.message).get("layout")
        if not layout:
            return True
        extras = [slot.get("extra", {}) for slot in layout if "call" in slot]
        return not extras or any("thoughtSignature" in extra for extra in extras)

    def _response(self, result: Turn, call: FunctionCall) -> Part:
        message = result.message
        own, text = self._request.own(message), message["content"]
        media: list[Part] = []
        if not isinstance(text, str):
            text = "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")
            media = [part for part in self._request.parts(result, self._part) if "text" not in part]
        response = parse_object(text) if own.get("object") else None
        if response is None:
            key = "error" if data_of(message).get("is_error") else "output"
            response = {key: text}
        written: FunctionResponse
        if "id" in call:
            written = {"id": call["id"], "name": call["name"], "response": response}
        else:
            written = {"name": call["name"], "response": response}
        if media:
            written["parts"] = media
        return {"functionResponse": with_extra(written, own.get("extra"))}

    def _text(self, part: ChatPart) -> Part | None:
        if part["type"] != "text":
            return None
        return with_extra(Part(text=part["text"]), self._request.own(part).get("extra"))

    def _part(self, part: ChatPart) -> Part | None:
        media = media_in(part)
        if media is None:
            return self._text(part)
        own = self._request.own(part)
        media_type = own.get("media_type") or media.media_type
        if not media_type and part["type"] == "image_url":
            # Gemini wants the type of a URL too, and reads any image format under any image type.
            media_type = "image/jpeg"
        if not media_type:
            return None
        written: Part
        if media.url:
            written = {"fileData": {"mimeType": media_type, "fileUri": media.url}}
        elif media.data is not None:
            data = media.data
            if own.get("url_safe"):
                data = data.replace("+", "-").replace("/", "_")
            written = {"inlineData": {"mimeType": media_type, "data": data}}
        else:
            return None
        return with_extra(written, own.get("extra"))


def _function_call(piece: CallPiece) -> FunctionCall:
    call = piece.value
    name, arguments = call["function"]["name"], arguments_of(call)
    if piece.slot.get("made_id"):
        return {"name": name, "args": arguments}
    return {"id": call["id"], "name": name, "args": arguments}


def _stand_in_signature(call: ChatCall) -> str:
    """Gemini's Chat-compatible servers put the real one in the call."""
    match call.get("extra_content"):
        case {"google": {"thought_signature": str(signature)}}:
            return signature
        case {"vertex": {"thought_signature": str(signature)}}:
            return signature
    return PLACEHOLDER_SIGNATURE


def _tools(request: Request) -> list[Tool]:
    """All functions go into one tool, at the place of the first."""
    written: list[Tool] = []
    declarations: list[FunctionDeclaration] = []
    for tool in request.tools:
        if tool.native is not None:
            written.append(cast(Tool, tool.native))
            continue
        if not declarations:
            written.append({"functionDeclarations": declarations})
        declarations.append(_declaration(tool, request))
    return written


def _declaration(tool: Definition, request: Request) -> FunctionDeclaration:
    declared: FunctionDeclaration = {"name": tool.body["name"]}
    description = tool.body.get("description")
    if description is not None:
        declared["description"] = description
    if "parameters" in tool.body:
        declared = _with_schema(declared, TOOL_SCHEMA, tool, request)
    return with_extra(declared, request.own(tool.whole).get("extra"))


def _with_schema(
    holder: Written, keys: SchemaKeys, definition: Definition, request: Request
) -> Written:
    """A schema that came as OpenAPI goes back as it came, unless it has been edited."""
    schema = request.schema(definition, is_described=True)
    given = request.own(definition.whole).get("block")
    if given and to_json_schema(given) == schema:
        return with_extra(holder, {keys.openapi: given})
    return with_extra(holder, {keys.json_schema: schema})


def _tool_config(request: Request) -> ToolConfig:
    config: ToolConfig = {}
    for tool in request.tools:
        if tool.kind == "native":  # Server-run tools come with settings of their own.
            config = with_extra(config, request.own(tool.whole).get("extra"))
    if request.tool_choice is not None:
        config["functionCallingConfig"] = _calling_config(request.tool_choice)
    return config


def _calling_config(choice: Choice) -> FunctionCallingConfig:
    if choice.native is not None:
        return cast(FunctionCallingConfig, choice.native)
    if choice.allowed is None:
        return {"mode": _MODES[choice.mode]}
    mode = "VALIDATED" if choice.mode == "auto" else "ANY"  # AUTO takes no list of names.
    return {"mode": mode, "allowedFunctionNames": [tool["name"] for tool in choice.allowed]}


def _generation_config(wanted: Definition, request: Request) -> GenerationConfig:
    config: GenerationConfig = {"responseMimeType": "application/json"}
    if wanted.kind == "json_schema":
        return _with_schema(config, FORMAT_SCHEMA, wanted, request)
    return config
