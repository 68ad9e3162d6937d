"""OpenAI's Responses API. Results may start a thread, to go with `previous_response_id`."""

from __future__ import annotations

from chatspec.providers._format import Format
from chatspec.providers._rules import Rules
from chatspec.providers.responses._client_calls import handler_name
from chatspec.providers.responses._events import ResponsesEvents
from chatspec.providers.responses._reader import CONTINUED_BY, read_reply, read_request
from chatspec.providers.responses._writer import write
from chatspec.schema._dialects import CHAT_STRICT
from chatspec.thread._tokens import Overheads

__all__ = ["FORMAT", "adapt", "from_request", "from_response", "to_chunks", "to_request"]

FORMAT = Format(
    "responses",
    write,
    read_reply,
    Rules(
        takes_custom_tools=True,
        continued_by=CONTINUED_BY,
        handler_name=handler_name,
        strict_dialect=CHAT_STRICT,
        max_bytes=50_000_000,
        overheads=Overheads(request=80, tools=80),
    ),
    read_request=read_request,
    events=ResponsesEvents,
    title="Responses",
    turns_key="input",
)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
