"""The formats that come with chatspec. Each is loaded on first use."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Literal, TypeAlias, get_args

from chatspec.errors import require_choice
from chatspec.providers._format import Format

ProviderName: TypeAlias = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]
NAMES: tuple[ProviderName, ...] = get_args(ProviderName)


def by_name(provider: ProviderName | Format | ModuleType) -> Format:
    """Return the format with one of `NAMES`, or of a provider's module. A format stays itself."""
    if isinstance(provider, Format):
        return provider
    name = provider.__name__.rpartition(".")[2] if isinstance(provider, ModuleType) else provider
    require_choice("provider", name, *NAMES)
    return _loaded(name)


@cache
def _loaded(name: str) -> Format:
    found: Format = import_module(f"chatspec.providers.{name}").FORMAT
    return found
