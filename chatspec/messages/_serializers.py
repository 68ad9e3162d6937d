"""Messages in any form to plain dicts and JSON text, and back."""

from __future__ import annotations

from chatspec._core.json_data import decode, encode
from chatspec._core.packing import MessagesLike, as_params, pack, pack_parsed
from chatspec.types import MessageParam


def pack_messages(messages: MessagesLike) -> list[MessageParam]:
    """Return one message or many as validated copies in plain dicts.

    A string is a user message. A dict is kept as given, unknown keys and nulls included.
    Completions and SDK objects lose their SDK artefacts.

    >>> pack_messages(["Hi", {"role": "assistant", "content": None, "x_trace": 7}])
    [{'role': 'user', 'content': 'Hi'}, {'role': 'assistant', 'content': None, 'x_trace': 7}]
    """
    return as_params(pack(messages))


def dump_messages(messages: MessagesLike) -> str:
    """Return messages as a JSON array, which `load_messages` reads back exactly."""
    return encode(pack(messages)).decode()


def load_messages(text: str | bytes) -> list[MessageParam]:
    """Read a JSON array of messages, one message, a completion or a saved request body."""
    return as_params(pack_parsed(decode(text)))
