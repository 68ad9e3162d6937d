"""A thread's system prompt, identity and metadata."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json, copy_json, decode, describe, encode
from chatspec.errors import MessageError, StoreError
from chatspec.state._log import Log, Tail


class Settings(NamedTuple):
    """The fields' names are the keys of the stored JSON."""

    system: str | None
    identification_context: Json
    metadata: Json

    @classmethod
    def checked(cls, data: object) -> Settings:
        """Return a copy of the settings in an object, or raise `MessageError`."""
        if not isinstance(data, dict):
            raise MessageError(f"expected an object; got {describe(data)}.")
        system = copy_json(data.get("system"))
        if not isinstance(system, (str, type(None))):
            raise MessageError(f"expected a string; got {describe(system)}.", "system")
        identity = checked_mapping(data.get("identification_context", {}), "identification_context")
        return cls(system, identity, checked_mapping(data.get("metadata", {}), "metadata"))

    @classmethod
    def parse(cls, tail: Tail) -> Settings:
        return cls.from_text(tail.settings, tail.log.thread_id)

    @classmethod
    def from_text(cls, text: str | None, thread_id: str) -> Settings:
        if text is None:
            return cls(None, {}, {})
        try:
            return cls.checked(decode(text))
        except MessageError as error:
            raise StoreError(f"The settings of thread {thread_id!r} are corrupt: {error}") from None

    def to_text(self) -> str:
        return encode(self._asdict()).decode()

    def system_messages(self) -> list[ChatMessage]:
        """Render the prompt and identity as one leading message, or none."""
        sections = [self.system] if self.system else []
        if self.identification_context:
            lines = [
                f"{key}: {value if isinstance(value, str) else encode(value).decode()}"
                for key, value in self.identification_context.items()
            ]
            sections.append("\n".join(["Your identity:", *lines]))
        return [{"role": "system", "content": "\n\n".join(sections)}] if sections else []


def checked_mapping(value: object, name: str) -> Json:
    """Return a copy of the user's own JSON object."""
    copy = copy_json({name: value})[name]
    if not isinstance(copy, dict):
        raise MessageError(f"expected a mapping; got {describe(copy)}.", name)
    return copy


def edited(tail: Tail, edit: Callable[[Json], object]) -> Settings:
    """Return a thread's settings as they would be after an edit."""
    data = Settings.parse(tail)._asdict()
    edit(data)
    return Settings.checked(data)


def text_if_changed(tail: Tail, settings: Settings) -> str | None:
    """Return the text to store, or None if it is there already."""
    text = settings.to_text()
    return None if text == Settings.parse(tail).to_text() else text


def change_settings(log: Log, edit: Callable[[Json], object]) -> None:
    """Apply an edit to the stored settings, with no other writer in between."""
    tail = Tail(log, 1)
    while True:
        text = text_if_changed(tail, edited(tail, edit))
        if text is None or tail.write(settings=text):
            return
