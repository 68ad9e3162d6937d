"""A request's tools, tool choice and response format, read from any form that users hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from typing_extensions import TypedDict

from chatspec._core.chat import Markable
from chatspec._core.json_data import Json, copy_json, copy_of, describe
from chatspec._core.provider_data import check_provider_data, data_of
from chatspec.errors import ConversionError, MessageError, require_choice
from chatspec.providers._raw import at
from chatspec.providers._rules import Target, name_under
from chatspec.tools import Tool
from chatspec.tools._definitions import read_definition
from chatspec.tools._output import source_format
from chatspec.tools._tool import offer_of
from chatspec.tools._toolbox import offered_by

Mode: TypeAlias = Literal["auto", "none", "required", "named", "native"]


class DefinitionBody(TypedDict, total=False):
    """The object inside a Chat tool or response format. It may have a provider's keys too."""

    name: str
    description: str | None
    strict: bool | None
    parameters: Json | None
    schema: Json
    format: Json
    """The grammar of a custom tool."""
    cache_control: Json


class WholeDefinition(Markable, total=False):
    """A Chat tool or response format. The key that its `type` names holds its body."""

    type: str


@dataclass(slots=True)
class Definition:
    """A tool or a response format. Get its schema from `Request.schema`."""

    kind: str
    """Chat's `type`, or "native" for a provider's own tool."""
    body: DefinitionBody
    """Its name and description. Of a provider's own tool, all of it."""
    whole: WholeDefinition
    is_original: bool = False
    """The schema is a Python type's own, and has been through no dialect."""

    @property
    def native(self) -> Json | None:
        """A provider's own tool, to be sent as it is. None for any other."""
        return cast(Json, self.body) if self.kind == "native" else None


class NamedTool(TypedDict):
    """A tool that a choice names."""

    type: Literal["function", "custom"]
    name: str


class Choice(NamedTuple):
    """A tool choice."""

    mode: Mode
    allowed: list[NamedTool] | None = None
    """The tools that it is limited to: one, if the mode is "named"."""
    native: Json | None = None
    """The provider's own choice, if the mode is "native"."""


class ToolReader:
    """Reads the tools, and then the choice among those that could be kept."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._lost_names: set[str] = set()
        self._has_lost_a_tool = False
        self.tools: list[Definition] = []

    def read_tools(self, tools: Iterable[object] | None) -> None:
        """Fill `tools`. A handler, which answers calls of a provider's own tool, is left out."""
        names: set[str] = set()
        handler_names = []
        for position, given in enumerate(offered_by(tools)):
            tool = self._definition(given, position)
            if tool is None:
                self._has_lost_a_tool = True
                continue
            self.tools.append(tool)
            if tool.native is not None:
                handler_names.append(self._target.rules.handler_name(tool.native))
                continue
            name = tool.body["name"]
            if name in names:
                raise ConversionError(f"two tools are named {name!r}.", "tools", position)
            names.add(name)
        if handler_names:
            self.tools = [
                tool
                for tool in self.tools
                if tool.kind == "native" or tool.body["name"] not in handler_names
            ]

    def _definition(self, given: Any, position: int) -> Definition | None:
        """Return a tool under a name that the API takes, or None if it was dropped."""
        is_sdk_object = hasattr(given, "model_dump") and not isinstance(given, type)
        if is_sdk_object:
            given = copy_json(given)
        if isinstance(given, Mapping):
            definition, is_original = read_definition(given), False
        else:
            tool = given if isinstance(given, Tool) else Tool(given)
            offer = offer_of(tool)
            definition, is_original = _copied_but_for_its_schema(offer.original), offer.is_derived
        whole = cast(WholeDefinition, definition)

        kind = definition.get("type")
        if kind not in ("function", "custom"):
            block = self._unwrapped(definition, "tools", position)
            return Definition("native", cast(DefinitionBody, block), whole) if block else None
        body: DefinitionBody = definition[kind]
        body["name"] = name_under(self._target.rules, body["name"])
        if kind == "custom" and not self._target.rules.takes_custom_tools:
            self._target.lose("a custom tool", "tools", position)
            self._lost_names.add(body["name"])
            return None
        return Definition(kind, body, whole, is_original)

    def _unwrapped(self, given: Json, *path: str | int) -> Json | None:
        """Return a provider's own tool or choice, out of any wrapper. Another's is lost."""
        if given.get("type") != "native":
            return given
        wrapper = cast(WholeDefinition, given)
        own = self._target.own(wrapper)
        if not own:
            self._target.lose(f"a server-run tool from {data_of(wrapper).get('provider')}", *path)
        return own.get("block")

    def read_choice(self, tool_choice: object) -> Choice | None:
        """Return the choice, or None if there is none or nothing is left to choose from."""
        has_lost_every_tool = self._has_lost_a_tool and not self.tools
        if tool_choice is None or has_lost_every_tool:
            return None
        if isinstance(tool_choice, str):
            mode = "required" if tool_choice == "any" else tool_choice  # Mistral's word.
            require_choice("tool_choice", mode, "auto", "none", "required", None)
            return Choice(cast(Mode, mode))
        with at("tool_choice"):
            given = copy_json(tool_choice)
            check_provider_data(given.get("provider_data"))
            own = self._target.own(given)
            if "block" in own:
                return Choice("native", native=own["block"])
            if "allowed_tools" in given:
                limit = given["allowed_tools"]
                require_choice("mode", limit["mode"], "auto", "required")
                return self._limited(limit["mode"], limit["tools"])
            if "function" in given or "custom" in given:
                return self._limited("named", [given])
            native = self._unwrapped(given)
            return Choice("native", native=native) if native else None

    def _limited(self, mode: Mode, tools: list[Json]) -> Choice:
        allowed: list[NamedTool] = []
        for tool in tools:
            kind: Literal["function", "custom"] = "custom" if "custom" in tool else "function"
            name = name_under(self._target.rules, tool[kind]["name"])
            if name not in self._lost_names:
                allowed.append({"type": kind, "name": name})
        if allowed:
            return Choice(mode, allowed)
        # All that it named were dropped. A limit then allows nothing, and a demand is lifted.
        return Choice("none" if mode == "auto" else "auto")


def only_allowed(tools: list[Definition], choice: Choice | None) -> list[Definition]:
    """For an API that has no list of allowed tools: leave the others out."""
    if choice is None or choice.allowed is None or choice.mode == "named":
        return tools
    names = {tool["name"] for tool in choice.allowed}
    return [tool for tool in tools if tool.kind == "native" or tool.body["name"] in names]


def read_format(response_format: object) -> Definition:
    """Return a Chat response format, or a Python type, as a `Definition`."""
    is_original = not isinstance(response_format, Mapping)
    if is_original:
        body = {**source_format(response_format), "strict": True}
        whole: Json = {"type": "json_schema", "json_schema": body}
    else:
        with at("response_format"):
            whole = copy_json(response_format)
            check_provider_data(whole.get("provider_data"))
            body = whole["json_schema"] if whole["type"] == "json_schema" else {}
            schema = body.get("schema", {})
            if not isinstance(schema, dict):
                reason = f"expected an object; got {describe(schema)}."
                raise MessageError(reason, "json_schema", "schema")
    return Definition(
        whole["type"], cast(DefinitionBody, body), cast(WholeDefinition, whole), is_original
    )


def _copied_but_for_its_schema(definition: Json) -> Json:
    """The schema is the bulk of it, and `Request.schema` copies that."""
    kind = definition["type"]
    body = definition[kind]
    if "parameters" not in body:
        return copy_of(definition)
    copy = copy_of({**definition, kind: {**body, "parameters": None}})
    copy[kind]["parameters"] = body["parameters"]
    return copy
