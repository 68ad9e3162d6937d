"""OpenAI's Chat Completions, and the servers that are compatible with it.

Without `server=`, keys that we do not know are kept. With it, only what that server takes is sent.
"""

from __future__ import annotations

from functools import lru_cache, partial

from chatspec.errors import require_choice
from chatspec.providers._format import Format
from chatspec.providers._rules import Rules
from chatspec.providers._servers import ANY_SERVER, SERVERS, Server
from chatspec.providers.chat._events import ChatEvents
from chatspec.providers.chat._reader import read_reply, read_request, to_data
from chatspec.providers.chat._writer import write
from chatspec.schema._dialects import CHAT_STRICT

__all__ = [
    "FORMAT",
    "SERVERS",
    "Server",
    "adapt",
    "from_request",
    "from_response",
    "to_chunks",
    "to_request",
]


def _for_server(server: str | Server) -> Format:
    if isinstance(server, Server):
        return _format_of(server)
    require_choice("server", server, *SERVERS, None)
    return _format_of(SERVERS[server])


@lru_cache(maxsize=64)
def _format_of(server: Server) -> Format:
    reply_keys = server.reply_keys
    if server.takes_anything:
        reply_keys = ("audio", "images", "function_call")
    rules = Rules(
        id_pattern=server.id_pattern,
        made_id_length=server.made_id_length,
        name_pattern=r"[A-Za-z0-9_-]{1,64}",
        takes_custom_tools=server.custom_tools,
        takes_legacy_calls="function_call" in reply_keys,
        system_after=tuple(server.system_after),
        alternates=server.alternates,
        reply_after_results=server.reply_after_results,
        fits_in_result=lambda part, result: False,  # A Chat result holds text alone.
        reply_media=tuple(reply_keys),
        strict_dialect=CHAT_STRICT,
        max_bytes=server.max_bytes,
        overheads=server.overheads,
    )
    return Format(
        "chat",
        partial(write, server=server),
        read_reply,
        rules,
        read_request,
        ChatEvents,
        title=server.name,
        to_data=to_data,
        streams_chat_chunks=True,
        for_server=_for_server,
    )


FORMAT = _format_of(ANY_SERVER)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
