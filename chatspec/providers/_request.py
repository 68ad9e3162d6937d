"""What a format's writer is handed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar, cast

from chatspec._core.chat import ChatPart
from chatspec._core.content import parts_of
from chatspec._core.json_data import Json, copy_of
from chatspec._core.layout import Piece, laid_out
from chatspec._core.native import is_reasoning_part
from chatspec._core.provider_data import data_of
from chatspec.errors import ConversionError, SchemaError, require_choice
from chatspec.providers._definitions import Choice, Definition, ToolReader, read_format
from chatspec.providers._media import media_in
from chatspec.providers._rules import Cache, OnLoss, Rules, Target
from chatspec.providers._size import within_size
from chatspec.providers._walk import Place, Turn, walk
from chatspec.schema._dialects import CHAT_STRICT, Dialect, to_dialect
from chatspec.schema._mend import mend
from chatspec.thread._repair import Review
from chatspec.tools._definitions import with_portable_properties

Block = TypeVar("Block", bound=Mapping[str, object])

_SPOKEN = ("text", "refusal")


class Request(Target):
    """A request in Chat's terms, with its turns grouped, paired and legal. The writer owns it."""

    def __init__(
        self,
        name: str,
        title: str,
        rules: Rules,
        thread: Review,
        *,
        tools: Iterable[object] | None = None,
        tool_choice: object = None,
        parallel_tool_calls: bool | None = None,
        response_format: object = None,
        on_loss: OnLoss = "raise",
        cache: Cache = False,
    ) -> None:
        super().__init__(name, title, rules, on_loss)
        require_choice("cache", cache, True, False, "auto")
        self.cache = cache
        """Whether to place cache marks. With "auto", only where they are sure to pay."""
        if rules.max_bytes is not None:
            thread = within_size(thread, self, rules.max_bytes)
        self.thread = thread.messages
        """The repaired messages, before the walk."""
        self.system, self.turns = walk(thread, self)
        self.tools: list[Definition] = []
        self.tool_choice: Choice | None = None
        if tools is not None or tool_choice is not None:
            reader = ToolReader(self)
            reader.read_tools(tools)
            self.tools = reader.tools
            self.tool_choice = reader.read_choice(tool_choice)
        self.parallel_tool_calls = parallel_tool_calls
        self.response_format = read_format(response_format) if response_format else None

    def parts(self, turn: Turn, convert: Callable[[ChatPart], Block | None]) -> list[Block]:
        """Convert each part of a turn's content. One for which `convert` gives None is lost.

        A part that wraps one of this API's own blocks is unwrapped, and not converted.
        """
        written: list[Block] = []
        for position, part in enumerate(parts_of(turn.message)):
            if "provider_data" in part and self.own(part).get("block"):
                written.append(cast(Block, part["provider_data"]["block"]))
                continue
            block = convert(part)
            if block:
                written.append(block)
            else:
                self._lose_part(turn, part, position)
        return written

    def pieces(self, turn: Turn) -> list[Piece]:
        """Return a reply's text and refusal parts, calls and own blocks, in their order."""
        message = turn.message
        content = message.get("content")
        if isinstance(content, list):
            for position, part in enumerate(content):
                if part["type"] not in _SPOKEN:
                    self._lose_part(turn, part, position, " from the assistant")
            message = {**message, "content": [part for part in content if part["type"] in _SPOKEN]}
        return laid_out(message, self.name)

    def _lose_part(self, turn: Turn, part: ChatPart, position: int, whose: str = "") -> None:
        if is_reasoning_part(part):  # Another provider's reasoning is left out by design.
            return
        place = turn.places[position] if turn.places else Place(turn.index, position)
        self.lose(_in_words(part) + whose, place.message, "content", place.part)

    def schema(
        self, definition: Definition, *, is_described: bool = False, mends: bool = True
    ) -> Json:
        """Return a fresh schema in this API's dialect. One that came from it is left alone.

        If the dialect cannot state it and losses are allowed, the definition stops being strict:
        read its `strict` only after this.

        `is_described` puts a response format's description into its schema. Without `mends`, a
        plain schema does not get its missing `properties` and `items`.
        """
        body = definition.body
        is_format = definition.kind == "json_schema"
        given = body.get("schema") if is_format else body.get("parameters")
        if self.own(definition.whole):
            schema = copy_of(given or {})
        else:
            schema = self._restated(given or {}, definition, self._dialect_for(definition), mends)
            if self.rules.property_pattern and not is_format:
                schema = with_portable_properties(schema, self.rules.property_pattern)
        if is_described and is_format and body.get("description"):
            return {"description": body["description"], **schema}
        return schema

    def _dialect_for(self, definition: Definition) -> Dialect | None:
        """Return the dialect to restate a schema in, or None if it can go as it is."""
        strict = self.rules.strict_dialect
        if strict is None or not definition.body.get("strict"):
            return self.rules.plain_dialect
        origin = data_of(definition.whole).get("provider", "chat")
        is_in_chats_dialect = not definition.is_original and origin in ("chat", "responses")
        if strict is CHAT_STRICT and is_in_chats_dialect:
            return None  # Whoever marked it strict wrote it for this dialect.
        return strict

    def _restated(
        self, schema: Json, definition: Definition, dialect: Dialect | None, mends: bool
    ) -> Json:
        if dialect is None and definition.kind == "json_schema":
            return copy_of(schema)
        name = str(definition.body.get("name"))
        try:
            restated = to_dialect(schema, dialect, name)
            if dialect is None and mends:
                mend(restated, name)
            return restated
        except SchemaError as error:
            if not self.drops or dialect is None:
                raise ConversionError(f"{self.title} cannot take the schema of {error}") from None
        definition.body["strict"] = False
        return self._restated(schema, definition, None, mends)


def _in_words(part: ChatPart) -> str:
    """Name a part in an error."""
    media = media_in(part)
    if media is not None:
        return f"{media.media_type or 'media'} {media.form}"
    data = data_of(part)
    if "block" in data:
        kind = data["block"].get("type") or next(iter(data["block"]), "")
        return f"this {kind} part from {data.get('provider')}"
    return f"a part of type {part['type']!r}"
