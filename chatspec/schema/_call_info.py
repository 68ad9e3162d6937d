"""What a tool, or a person who decides on its call, may know about that call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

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
