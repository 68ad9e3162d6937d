"""What a tool receives that the model can neither see nor set: its context, and its own call."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, Literal, TypeAlias, TypeVar, get_args

from chatspec.schema._scope import text_of

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema

WaitsFor: TypeAlias = Literal["approval", "result"]


@dataclass(frozen=True, slots=True)
class CallInfo:
    """One call of a tool. A parameter of type `Injected[CallInfo]` receives its own."""

    id: str
    """The provider's id, which a later call may have too."""
    name: str
    arguments: Any
    """As JSON data, after any hook. For a custom tool, its text."""
    key: str
    """Unique to this call, and the same on a rerun: use it for decisions and idempotency."""
    waits_for: WaitsFor | None = None


class _InjectedMark:
    def __repr__(self) -> str:
        return "chatspec.Injected"

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return handler(source)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: object) -> dict[str, str]:
        """Reached only in a Pydantic model's field, which must not be shown to the model either."""
        return {UNSUPPORTED: "An Injected field"}


_T = TypeVar("_T")
INJECTED = _InjectedMark()
UNSUPPORTED = "x-chatspec-unsupported"
"""The keyword that marks a type with no JSON form, until the walk reports it."""

Injected: TypeAlias = Annotated[_T, INJECTED]
"""Marks a parameter that receives `context`, or its `CallInfo`. The model cannot see or set it."""


class InjectedFound(Exception):
    """Ends the reading of a parameter's type, which need not even resolve. Users never see it."""

    def __init__(self, hint: object) -> None:
        if isinstance(hint, (str, ForwardRef)):
            self.takes_call = re.search(r"\bCallInfo\b", text_of(hint)) is not None
        else:
            self.takes_call = hint is CallInfo or CallInfo in get_args(hint)
