"""Amazon Bedrock's Converse API, in the form that all of its model families take.

Requests are REST bodies, with base64. `to_sdk` fits one to boto3, which takes bytes.
"""

from __future__ import annotations

from chatspec.providers._format import Format
from chatspec.providers._rules import Rules
from chatspec.providers.anthropic._schemas import PROPERTY_PATTERN, STRICT
from chatspec.providers.bedrock._events import BedrockEvents
from chatspec.providers.bedrock._reader import read_reply, read_request
from chatspec.providers.bedrock._sdk import call, stream_in, to_sdk, with_base64
from chatspec.providers.bedrock._writer import fits_in_result, write
from chatspec.thread._tokens import Overheads

__all__ = ["FORMAT", "adapt", "from_request", "from_response", "to_chunks", "to_request", "to_sdk"]

FORMAT = Format(
    "bedrock",
    write,
    read_reply,
    Rules(
        id_pattern=r"[A-Za-z0-9_-]{1,64}",
        name_pattern=r"[A-Za-z0-9_-]{1,64}",
        system_after=(),
        alternates=True,
        starts_with_user=True,
        reply_after_results=True,
        fits_in_result=fits_in_result,
        strict_dialect=STRICT,
        property_pattern=PROPERTY_PATTERN,
        max_bytes=20_000_000,
        overheads=Overheads(request=200, tools=620),
    ),
    read_request=read_request,
    events=BedrockEvents,
    call=call,
    title="Bedrock",
    tools_in=lambda body: body["toolConfig"]["tools"],
    to_data=with_base64,
    stream_in=stream_in,
    names_its_model=False,
)

to_request = FORMAT.to_request
from_request = FORMAT.from_request
from_response = FORMAT.from_response
to_chunks = FORMAT.to_chunks
adapt = FORMAT.adapt
