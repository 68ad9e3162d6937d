"""Chat data to a Gemini request."""

from __future__ import annotations

from chatspec._core.content import parse_object, parts_of
from chatspec._core.json_data import Json
from chatspec._core.provider_data import data_of
from chatspec.providers._definitions import Choice, Definition
from chatspec.providers._media import media_in
from chatspec.providers._raw import without_nulls
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers.chat._writer import PLACEHOLDER_SIGNATURE
from chatspec.providers.gemini._spelling import to_json_schema

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_SIGNATURE = "thoughtSignature"
_RESULT_MEDIA = ("image/", "application/pdf", "text/plain")


def fits_in_result(part: Json, result: Json) -> bool:
    """A function response takes images and documents, but no sound or video."""
    media = media_in(part)
    return (
        media is None or part["type"] == "image_url" or media.media_type.startswith(_RESULT_MEDIA)
    )


def write(request: Request) -> Json:
    """Return the REST body."""
    writer = _Writer(request)
    body: Json = {"systemInstruction": writer.system(), "contents": writer.contents()}
    for turn in (*request.system, *request.turns[:1]):
        body |= request.own(turn.message).get("continues", {})
    if request.parallel_tool_calls is False:
        request.lose("a ban on parallel calls", "parallel_tool_calls")
    body["tools"] = writer.tools() or None
    body["toolConfig"] = writer.tool_config() or None
    body["generationConfig"] = request.response_format and writer.output(request.response_format)
    return without_nulls(body)


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request

    def system(self) -> Json | None:
        system: Json = {"parts": []}
        for turn in self._request.system:
            parts = self._request.parts(turn, self._text)
            system["parts"] += [part for part in parts if part.get("text") != ""]
            system |= self._request.own(turn.message).get("extra", {})
        return system if system["parts"] else None

    def contents(self) -> list[Json]:
        contents: list[Json] = []
        for turn in self._request.turns:
            if turn.role == "assistant":
                self._add_group(turn, contents)
            else:
                contents.append({"role": "user", "parts": self._user_parts(turn)})
        return contents

    def _user_parts(self, turn: Turn) -> list[Json]:
        text = turn.message["content"]
        if type(text) is str and text:
            return [{"text": text}]
        parts = self._request.parts(turn, self._part)
        if not self._request.own(turn.message):
            parts = [part for part in parts if part != {"text": ""}]
        return parts or [{"text": EMPTY}]

    def _add_group(self, turn: Turn, contents: list[Json]) -> None:
        """Add a model turn, and after any calls their responses, in the order of the calls."""
        parts: list[Json] = []
        named: dict[str, Json] = {}  # What a call's response repeats of it, by the call's id.
        for kind, value, slot in self._request.pieces(turn):
            extra = slot.get("extra", {})
            if kind == "block":
                parts.append(value)
            elif kind == "call":
                function = value["function"]
                name = {"name": function["name"]}
                if not slot.get("made_id"):
                    name = {"id": value["id"], **name}
                part = {
                    "functionCall": {**name, "args": parse_object(function["arguments"])},
                    **extra,
                }
                if not named and _SIGNATURE not in part:
                    part |= self._stand_in_signature(turn.message, value)
                parts.append(part)
                named[value["id"]] = name
            elif value[value["type"]] or extra:
                parts.append({"text": value[value["type"]], **extra})
        if parts:
            contents.append({"role": "model", "parts": parts})
        if named:
            results = {result.message["tool_call_id"]: result for result in turn.results}
            responses = [self._response(results[key], name) for key, name in named.items()]
            contents.append({"role": "user", "parts": responses})

    def _stand_in_signature(self, message: Json, call: Json) -> Json:
        slots = [slot for slot in self._request.own(message).get("layout", ()) if "call" in slot]
        if slots and not any(_SIGNATURE in slot.get("extra", ()) for slot in slots):
            return {}  # Its own model signs nothing.
        match call.get("extra_content"):
            case {"google": {"thought_signature": str(signature)}} | {
                "vertex": {"thought_signature": str(signature)}
            }:
                return {_SIGNATURE: signature}  # From Gemini's Chat-compatible server.
        return {_SIGNATURE: PLACEHOLDER_SIGNATURE}

    def _response(self, result: Turn, name: Json) -> Json:
        message = result.message
        own, text = self._request.own(message), message["content"]
        media: list[Json] = []
        if type(text) is list:
            text = "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")
            media = [part for part in self._request.parts(result, self._part) if "text" not in part]
        response = parse_object(text) if own.get("object") else None
        if response is None:
            response = {"error" if data_of(message).get("is_error") else "output": text}
        written = {**name, "response": response}
        if media:
            written["parts"] = media
        return {"functionResponse": written | own["extra"] if "extra" in own else written}

    def _text(self, part: Json) -> Json | None:
        if part["type"] != "text":
            return None
        return {"text": part["text"], **self._request.own(part).get("extra", {})}

    def _part(self, part: Json) -> Json | None:
        media, own = media_in(part), self._request.own(part)
        if media is None:
            return self._text(part)
        # Gemini wants the type of a URL too, and reads any image format under any image type.
        assumed = "image/jpeg" if part["type"] == "image_url" else None
        media_type = own.get("media_type") or media.media_type or assumed
        if not media_type:
            return None
        if media.url:
            source = {"fileData": {"mimeType": media_type, "fileUri": media.url}}
        elif media.data is not None:
            data = media.data
            if own.get("url_safe"):
                data = data.replace("+", "-").replace("/", "_")
            source = {"inlineData": {"mimeType": media_type, "data": data}}
        else:
            return None
        return source | own.get("extra", {})

    def tools(self) -> list[Json]:
        written: list[Json] = []
        declarations: list[Json] = []
        for tool in self._request.tools:
            if tool.kind == "native":
                written.append(tool.body)
                continue
            if not declarations:
                written.append({"functionDeclarations": declarations})
            declared = without_nulls({key: tool.body.get(key) for key in ("name", "description")})
            if "parameters" in tool.body:
                declared |= self._schema(tool, "parameters", "parametersJsonSchema")
            declarations.append(declared | self._request.own(tool.whole).get("extra", {}))
        return written

    def _schema(self, definition: Definition, openapi_key: str, json_key: str) -> Json:
        schema = self._request.schema(definition, is_described=True)
        given = self._request.own(definition.whole).get("block")
        if given and to_json_schema(given) == schema:
            return {openapi_key: given}
        return {json_key: schema}

    def tool_config(self) -> Json:
        config: Json = {}
        for tool in self._request.tools:
            if tool.kind == "native":  # Server-run tools come with settings of their own.
                config |= self._request.own(tool.whole).get("extra", {})
        if self._request.tool_choice is not None:
            config["functionCallingConfig"] = _calling_config(self._request.tool_choice)
        return config

    def output(self, wanted: Definition) -> Json | None:
        if wanted.kind == "text":
            return None
        config = {"responseMimeType": "application/json"}
        if wanted.kind == "json_schema":
            config |= self._schema(wanted, "responseSchema", "responseJsonSchema")
        return config


def _calling_config(choice: Choice) -> Json:
    if choice.native is not None:
        return choice.native
    if choice.allowed is None:
        return {"mode": _MODES[choice.mode]}
    names = [tool["name"] for tool in choice.allowed]
    return {"mode": "VALIDATED" if choice.mode == "auto" else "ANY", "allowedFunctionNames": names}
