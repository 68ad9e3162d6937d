"""The token estimate, with what a provider adds to a request."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from chatspec._core.packing import MessagesLike, pack
from chatspec.providers._format import Format, variant_of
from chatspec.providers._names import ProviderName, by_name
from chatspec.thread._tokens import NO_OVERHEADS, fixed_tokens, thread_tokens

if TYPE_CHECKING:
    from chatspec.providers._servers import Server


def estimate_tokens(
    messages: MessagesLike,
    *,
    tools: Iterable[object] | None = None,
    provider: ProviderName | Format | None = None,
    server: str | Server | None = None,
) -> int:
    """Estimate a request's prompt tokens. It is the sum over the messages, plus the tools.

    `provider`, or a Chat `server`, adds what that API puts around them, and the reasoning that it
    restores from its signatures. Media count at a flat rate.
    """
    overheads = NO_OVERHEADS
    if provider is not None or server is not None:
        overheads = variant_of(by_name(provider or "chat"), server).rules.overheads
    return thread_tokens(pack(messages), overheads) + fixed_tokens(tools, overheads)
