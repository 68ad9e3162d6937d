"""The token estimate, with what a provider adds to a request."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from chatspec.messages import OPAQUE_KEYS, Json, MessagesLike, data_of, pack
from chatspec.providers._format import Format, variant_of
from chatspec.providers._names import ProviderName, by_name
from chatspec.thread._tokens import NO_OVERHEADS, fixed_tokens, message_tokens

if TYPE_CHECKING:
    from chatspec.providers.chat import Server

_SIGNATURE_CHARS_IN_A_TOKEN = 4


def estimate_tokens(
    messages: MessagesLike,
    *,
    tools: Iterable[Any] | None = None,
    provider: ProviderName | Format | None = None,
    server: str | Server | None = None,
) -> int:
    """Estimate a request's prompt tokens. It is the sum over the messages, plus the tools.

    `provider`, or a Chat `server`, adds what that API puts around them, and the reasoning that it
    restores from its signatures. Media count at a flat rate.
    """
    packed = pack(messages)
    tokens = sum(map(message_tokens, packed))
    if provider is None and server is None:
        return tokens + fixed_tokens(tools, NO_OVERHEADS)
    format = variant_of(by_name(provider or "chat"), server)
    tokens += sum(_signature_tokens(message, format.name) for message in packed)
    return tokens + fixed_tokens(tools, format.rules.overheads)


def _signature_tokens(message: Json, provider: str) -> int:
    """A signature on a call or on text holds the reasoning before it, which is billed as input."""
    characters = 0
    for slot in data_of(message, provider).get("layout", ()):
        for key, value in slot.get("extra", {}).items():
            if key in OPAQUE_KEYS and isinstance(value, str):
                characters += len(value)
    return characters // _SIGNATURE_CHARS_IN_A_TOKEN
