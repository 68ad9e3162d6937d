"""Conversion between Chat data and each provider's own.

`chat`, `responses`, `anthropic`, `gemini` and `bedrock` are each one `Format`, and `mcp` converts
tools. The other names here are for writing a format of your own.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from chatspec.providers._definitions import Choice, Definition
from chatspec.providers._events import Events
from chatspec.providers._format import Format
from chatspec.providers._request import Request
from chatspec.providers._rules import Rules
from chatspec.providers._walk import Turn
from chatspec.thread._tokens import Overheads

if TYPE_CHECKING:
    from chatspec.providers import anthropic, bedrock, chat, gemini, mcp, responses

__all__ = [
    "Choice",
    "Definition",
    "Events",
    "Format",
    "Overheads",
    "Request",
    "Rules",
    "Turn",
    "anthropic",
    "bedrock",
    "chat",
    "gemini",
    "mcp",
    "responses",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'chatspec.providers' has no attribute {name!r}")
        return import_module(f"chatspec.providers.{name}")
