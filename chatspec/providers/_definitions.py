"""A request's tools, tool choice and response format, read from any form that users hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from chatspec._core.json_data import Json, copy_json, describe
from chatspec._core.provider_data import check_provider_data, data_of
from chatspec.errors import ConversionError, MessageError, require_choice
from chatspec.providers._raw import at
from chatspec.providers._rules import Target
from chatspec.tools import Tool
from chatspec.tools._definitions import read_definition
from chatspec.tools._output import source_format
from chatspec.tools._toolbox import offered_by


@dataclass(slots=True)
class Definition:
    """A tool or a response format.

    `kind` is Chat's `type`, or "native" for a provider's own tool, which is then all of `body`.
    Otherwise `body` has the name and description. Get the schema from `Request.schema`.
    """

    kind: str
    body: Json
    whole: Json
    is_original: bool = False
    """The schema is a Python type's own, and has been through no dialect."""


class Choice(NamedTuple):
    """A tool choice. `allowed` has the `type` and `name` of each tool that it is limited to."""

    mode: Literal["auto", "none", "required", "named", "native"]
    allowed: list[Json] | None = None
    native: Json | None = None


class ToolReader:
    """Reads the tools, and then the choice among those that could be kept."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._lost: set[str] = set()
        self.tools: list[Definition] = []

    def read_tools(self, tools: Iterable[Any] | None) -> None:
        names: set[str] = set()
        for position, given in enumerate(offered_by(tools)):
            tool = self._definition(given, position)
            if tool is None:
                continue
            if tool.kind != "native":
                if tool.body["name"] in names:
                    reason = f"two tools are named {tool.body['name']!r}."
                    raise ConversionError(reason, "tools", position)
                names.add(tool.body["name"])
            self.tools.append(tool)
        natives = [tool.body for tool in self.tools if tool.kind == "native"]
        if handlers := list(map(self._target.rules.handler_name, natives)):
            self.tools = [
                tool
                for tool in self.tools
                if tool.kind == "native" or tool.body["name"] not in handlers
            ]

    def _definition(self, given: Any, position: int) -> Definition | None:
        if hasattr(given, "model_dump") and not isinstance(given, type):
            given = copy_json(given)  # An SDK's own tool object.
        if isinstance(given, Mapping):
            whole, is_original = read_definition(given), False
        else:
            tool = given if isinstance(given, Tool) else Tool(given)
            whole, is_original = _copied_but_for_its_schema(tool._original), tool._is_derived
        kind = whole.get("type")
        if kind not in ("function", "custom"):
            block = self._unwrapped(whole, "tools", position)
            if not block:
                self._lost.add("")
            return Definition("native", block, whole) if block else None
        body = whole[kind]
        body["name"] = self._target.rules.legal_name(body["name"])
        if kind == "custom" and not self._target.rules.takes_custom_tools:
            self._target.lose("a custom tool", "tools", position)
            self._lost.add(body["name"])
            return None
        return Definition(kind, body, whole, is_original)

    def _unwrapped(self, given: Json, *path: str | int) -> Json | None:
        """Return a tool or choice that is not Chat's, if it is this provider's or untagged."""
        if given.get("type") != "native":
            return given
        if not self._target.own(given):
            self._target.lose(f"a server-run tool from {data_of(given).get('provider')}", *path)
        return self._target.own(given).get("block")

    def read_choice(self, tool_choice: Any) -> Choice | None:
        if tool_choice is None or (self._lost and not self.tools):
            return None
        if isinstance(tool_choice, str):
            mode: Any = "required" if tool_choice == "any" else tool_choice  # Mistral's word.
            require_choice("tool_choice", mode, "auto", "none", "required", None)
            return Choice(mode)
        with at("tool_choice"):
            given = copy_json(tool_choice)
            check_provider_data(given.get("provider_data"))
            if "block" in self._target.own(given):
                return Choice("native", native=self._target.own(given)["block"])
            if "allowed_tools" in given:
                return self._limited(
                    given["allowed_tools"]["mode"], given["allowed_tools"]["tools"]
                )
            if "function" in given or "custom" in given:
                return self._limited("named", [given])
            native = self._unwrapped(given)
            return Choice("native", native=native) if native else None

    def _limited(self, mode: Any, tools: list[Json]) -> Choice:
        require_choice("mode", mode, "auto", "required", "named")
        allowed = []
        for tool in tools:
            kind = "custom" if "custom" in tool else "function"
            name = self._target.rules.legal_name(tool[kind]["name"])
            if name not in self._lost:
                allowed.append({"type": kind, "name": name})
        if not allowed:
            return Choice("none" if mode == "auto" else "auto")
        return Choice(mode, allowed)


def only_allowed(tools: list[Definition], choice: Choice | None) -> list[Definition]:
    """For an API that has no list of allowed tools: leave the others out."""
    if choice is None or choice.allowed is None or choice.mode == "named":
        return tools
    names = {tool["name"] for tool in choice.allowed}
    return [tool for tool in tools if tool.kind == "native" or tool.body["name"] in names]


def read_format(response_format: Any) -> Definition:
    """Return a Chat response format, or a Python type, as a `Definition`."""
    if not isinstance(response_format, Mapping):
        body = {**source_format(response_format), "strict": True}
        return Definition("json_schema", body, {"type": "json_schema", "json_schema": body}, True)
    with at("response_format"):
        whole = copy_json(response_format)
        check_provider_data(whole.get("provider_data"))
        body = whole["json_schema"] if whole["type"] == "json_schema" else {}
        schema = body.get("schema", {})
        if not isinstance(schema, dict):
            raise MessageError(
                f"expected an object; got {describe(schema)}.", "json_schema", "schema"
            )
    return Definition(whole["type"], body, whole)


def _copied_but_for_its_schema(definition: Json) -> Json:
    """The schema is the bulk of it, and `Request.schema` copies that."""
    kind = definition["type"]
    copy: Json = copy_json({**definition, kind: {**definition[kind], "parameters": None}})
    copy[kind] = {
        key: value if key == "parameters" else copy[kind][key]
        for key, value in definition[kind].items()
    }
    return copy
