"""Every error that chatspec raises. docs/limits.md says who must act on each."""

from __future__ import annotations

from typing import Any, TypeVar

_Located = TypeVar("_Located", bound="LocatedError")


class ChatSpecError(Exception):
    """The base of every chatspec error."""


class LocatedError(ChatSpecError, ValueError):
    """An error at a place in JSON data: `path`, and for files `file` and `line`."""

    def __init__(self, reason: str, *steps: str | int, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.steps = steps
        self.line = line
        self.file: str | None = None

    def under(self: _Located, *steps: str | int) -> _Located:
        """Prefix the path. Paths are built as an error unwinds, so good data pays nothing."""
        self.steps = steps + self.steps
        return self

    @property
    def path(self) -> str:
        """The place as a JSON path, such as `$[2].content[0]`."""
        return "$" + "".join(
            f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]"
            for step in self.steps
        )

    def __str__(self) -> str:
        path = self.path if len(self.path) < 160 else self.path[:150] + "..."
        places = [self.file] if self.file else []
        if self.line:
            places.append(f"line {self.line}")
        if self.steps:
            places.append(path)
        return f"{', '.join(places)}: {self.reason}" if places else self.reason


class UsageError(ChatSpecError, TypeError, ValueError):
    """A function was called in a way that cannot work, such as `run` with an async tool."""


class SchemaError(ChatSpecError, ValueError):
    """An object or schema cannot be described to a model."""


class ConversionError(LocatedError):
    """The target provider has no way to take the thing at `path`."""


class BudgetError(ChatSpecError):
    """The smallest valid window, of size `needed`, is over the `budget`."""

    def __init__(self, message: str, needed: int = 0, budget: int = 0) -> None:
        super().__init__(message)
        self.needed = needed
        self.budget = budget


class MessageError(LocatedError):
    """The data at `path` is not a message, or is not JSON."""


class StoreError(ChatSpecError):
    """A store cannot be read or written. `results` are finished tool results that it lacks."""

    def __init__(self, message: str, results: list[Any] | None = None) -> None:
        super().__init__(message)
        self.results = results or []


class ConflictError(StoreError):
    """Another writer changed the thread first."""


class ToolCallError(ChatSpecError):
    """The model called a tool wrongly. The text is written for the model to read."""


class OutputError(ChatSpecError):
    """A reply is not the answer that was asked for. `text` is what the model wrote."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class RefusalError(OutputError):
    """The model refused, or a content filter stopped it."""


class TruncatedError(OutputError):
    """The reply was cut off."""


class VotingError(OutputError):
    """No answer passed the vote. `objections` are those against the last one."""

    def __init__(self, message: str, text: str = "", objections: list[str] | None = None) -> None:
        super().__init__(message, text)
        self.objections = objections or []


class StreamError(ChatSpecError):
    """A stream failed. `partial` is the completion so far, `error` the server's own report."""

    def __init__(self, message: str, partial: Any = None, error: Any = None) -> None:
        super().__init__(message)
        self.partial = partial
        self.error = error


class TurnLimitError(ChatSpecError):
    """An agent used all its turns. `messages` are those that it made."""

    def __init__(self, message: str, messages: list[Any] | None = None) -> None:
        super().__init__(message)
        self.messages = messages or []


class ToolError(ChatSpecError):
    """Raise this in a tool to send the model its text in place of a result."""


def require_choice(name: str, value: object, *choices: object) -> None:
    """Refuse a misspelt option, which would otherwise pass for one of the others."""
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
