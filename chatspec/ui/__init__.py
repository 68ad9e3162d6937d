"""Data in and out for the AI SDK's `useChat`. It needs no web framework, and has no socket."""

from chatspec.ui._history import to_messages
from chatspec.ui._posts import receive
from chatspec.ui._stream import HEADERS, to_sse

__all__ = ["HEADERS", "receive", "to_messages", "to_sse"]
