"""Clean a thread for a Chat Completions server. Messages are cleaned in place."""

from __future__ import annotations

from functools import partial
from typing import Any

from chatspec._core.content import parts_of, refusal_of, text_of
from chatspec._core.json_data import Json, strip_call_artefacts
from chatspec._core.replies import is_blank
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._definitions import Choice, Definition, only_allowed
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._reading import named_choice
from chatspec.providers._request import Request
from chatspec.providers._servers import Server
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers.chat._parts import write_part

PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"  # What Gemini asks for on foreign calls.

_NEVER_SENT = frozenset(("provider_data", "annotations", "parsed", "executed_tools", "channel"))
_CORE_KEYS = frozenset(("role", "content", "tool_calls", "tool_call_id"))
_TOOL_KEYS = ("name", "description", "parameters", "strict", "format")


def write(request: Request, server: Server) -> Json:
    """Return a request body."""
    writer = _Writer(request, server)
    tools = (
        request.tools if server.allowed_tools else only_allowed(request.tools, request.tool_choice)
    )
    body = {
        "messages": writer.messages(),
        "tools": [writer.tool(tool) for tool in tools] or None,
        "tool_choice": request.tool_choice and writer.tool_choice(request.tool_choice),
        "parallel_tool_calls": request.parallel_tool_calls,
        "response_format": request.response_format and writer.format(request.response_format),
    }
    return without_nulls(body)


class _Writer:
    def __init__(self, request: Request, server: Server) -> None:
        self._request, self._server = request, server

    def messages(self) -> list[Json]:
        written: list[Json] = []
        for turn in (*self._request.system, *self._request.turns):
            message = self._message(turn)
            if message is None:
                continue
            if turn.joins_previous and written and _may_join(written[-1], message):
                written[-1] = _joined(written[-1], message)
            else:
                written.append(message)
            for result in turn.results:
                written.append(self._message(result) or result.message)
        if self._server.prefill_key and written and written[-1]["role"] == "assistant":
            written[-1][self._server.prefill_key] = True
        return written

    def _message(self, turn: Turn) -> Json | None:
        """Return a message cleaned, or None if nothing is left of it."""
        message, role = turn.message, turn.role
        if role == "developer" and not self._server.developer_role:
            message["role"] = "system"
        if message.get("tool_calls"):
            self._clean_calls(message)
        has_null = message.get("tool_calls", ()) is None or message.get("tool_call_id", "") is None
        if (
            type(message.get("content")) is not list
            and message.keys() <= _CORE_KEYS
            and not has_null
        ):
            return message
        if role == "assistant":
            self._restate_reply(message)
        if type(message.get("content")) is list:
            message["content"] = self._content(turn)
        for key in [key for key in message if not self._is_sent(key, message)]:
            del message[key]
        said = ("content", "tool_calls", "refusal", "audio", "function_call", "images")
        return message if role != "assistant" or any(map(message.get, said)) else None

    def _is_sent(self, key: str, message: Json) -> bool:
        role, server = message["role"], self._server
        if key in ("role", "content"):
            return True
        if message[key] is None or key in _NEVER_SENT or (key == "name" and role == "tool"):
            return False
        if key in _CORE_KEYS or server.takes_anything:
            return True
        return key in server.reply_keys and (role == "assistant" or key == "name")

    def _restate_reply(self, message: Json) -> None:
        server = self._server
        for key in ("refusal", "audio", "function_call"):
            if key in message and is_blank(message[key]):
                del message[key]
        if "audio" in message:
            message["audio"] = {"id": message["audio"].get("id")}
        takes_refusals = server.takes_anything or "refusal" in server.reply_keys
        if not takes_refusals and refusal_of(message):
            message["content"] = text_of(message) + refusal_of(message)
        if server.reasoning_key:
            reasoning = message.get("reasoning") or message.get("reasoning_content")
            message[server.reasoning_key] = message.get(server.reasoning_key) or reasoning

    def _clean_calls(self, message: Json) -> None:
        calls = message["tool_calls"]
        for position, call in enumerate(calls):
            kind = call["type"]
            if call.keys() != {"id", "type", kind} or call[kind].keys() != _BODY_KEYS[kind]:
                calls[position] = self._cleaned_call(call)
        if self._server.calls_need_reasoning:
            message["reasoning_content"] = message.get("reasoning_content") or ""
        if self._server.calls_need_signature and not calls[0].get("extra_content"):
            calls[0]["extra_content"] = {"google": {"thought_signature": PLACEHOLDER_SIGNATURE}}

    def _cleaned_call(self, call: Json) -> Json:
        kind = call["type"]
        strip_call_artefacts(call)
        if self._server.takes_anything:
            return other_keys(call, "provider_data", "custom" if kind == "function" else "function")
        body = {"name": call[kind]["name"], CALL_TEXT_KEY[kind]: call[kind][CALL_TEXT_KEY[kind]]}
        others = without_nulls({key: call.get(key) for key in self._server.call_keys})
        return {"id": call["id"], "type": kind, kind: body, **others}

    def _content(self, turn: Turn) -> Any:
        parts = self._request.parts(turn, partial(write_part, role=turn.role, server=self._server))
        if not parts:
            return {"assistant": None, "tool": ""}.get(turn.role, EMPTY)
        if self._server.flat_text and all(part["type"] == "text" for part in parts):
            return "\n\n".join(part["text"] for part in parts)
        return parts

    def tool(self, tool: Definition) -> Json:
        if tool.kind == "native":
            return tool.body
        body, server = tool.body, self._server
        if not server.strict:
            body.pop("strict", None)
        is_needed = server.needs_parameters or (body.get("strict") and tool.is_original)
        if "parameters" in body or (tool.kind == "function" and is_needed):
            body["parameters"] = self._request.schema(tool)
        if server.takes_anything:
            return other_keys(tool.whole, "provider_data")
        written = {
            "type": tool.kind,
            tool.kind: {key: body[key] for key in body if key in _TOOL_KEYS},
        }
        if "cache_control" in server.part_keys and tool.whole.get("cache_control"):
            written["cache_control"] = tool.whole["cache_control"]
        return written

    def tool_choice(self, choice: Choice) -> Any:
        if choice.native is not None:
            return choice.native
        named = [named_choice(tool["name"], tool["type"]) for tool in choice.allowed or ()]
        if choice.mode == "named":
            return named[0]
        if not named or not self._server.allowed_tools:
            return choice.mode
        return {"type": "allowed_tools", "allowed_tools": {"mode": choice.mode, "tools": named}}

    def format(self, response_format: Definition) -> Json | None:
        if response_format.kind == "json_schema":
            if not self._server.json_schema:
                self._request.lose("a JSON Schema as the response format", "response_format")
                return None
            if "schema" in response_format.body:
                response_format.body["schema"] = self._request.schema(response_format)
        return other_keys(response_format.whole, "provider_data")


_BODY_KEYS = {kind: {"name", text_key} for kind, text_key in CALL_TEXT_KEY.items()}


def _may_join(earlier: Json, later: Json) -> bool:
    return earlier["role"] == later["role"] and "tool_calls" not in earlier


def _joined(earlier: Json, later: Json) -> Json:
    joined = {**earlier, **later, "content": _joined_content(earlier, later)}
    for key in ("reasoning", "reasoning_content"):
        thoughts = [one[key] for one in (earlier, later) if isinstance(one.get(key), str)]
        if thoughts:
            joined[key] = "\n\n".join(filter(None, thoughts))
    if earlier.get("name") != later.get("name"):  # Neither speaker said all of it.
        joined.pop("name", None)
    return joined


def _joined_content(earlier: Json, later: Json) -> str | list[Json]:
    contents = [message["content"] for message in (earlier, later) if message.get("content")]
    if all(type(content) is str for content in contents):
        return "\n\n".join(contents)
    return [part for content in contents for part in parts_of({"content": content})]
