"""An API as a value, and the five verbs, written once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

from chatspec._core.blocks import needs_binding
from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike, pack
from chatspec._core.provider_data import Binding
from chatspec.errors import ConversionError, UsageError
from chatspec.providers._events import Events
from chatspec.providers._raw import at, plain
from chatspec.providers._replies import as_completion
from chatspec.providers._request import Request
from chatspec.providers._rules import Cache, OnLoss, Rules
from chatspec.stream._pipe import pipe
from chatspec.thread._repair import Review, review
from chatspec.types import Completion

if TYPE_CHECKING:
    from chatspec.providers._adapter import Model
    from chatspec.providers.chat import Server


def call_with_keywords(create: Callable[..., Any], body: Json, params: Json) -> Callable[[], Any]:
    """Return the SDK call for a body. Nested params, such as `text`, are merged into it."""
    for key, value in params.items():
        are_both_objects = isinstance(value, Mapping) and isinstance(body.get(key), dict)
        body[key] = {**value, **body[key]} if are_both_objects else value
    return partial(create, **body)


def _itself(result: Any) -> Any:
    return result


@dataclass(frozen=True)
class Format:
    """One API's wire format. With a name, `write` and `read_reply`, it has the five verbs."""

    name: str
    """The `provider` in the `provider_data` that it writes."""
    write: Callable[[Request], Mapping[str, object]]
    """Returns the request body."""
    read_reply: Callable[[Json], Mapping[str, object]]
    """Takes a response as plain data, and returns a Chat completion, choice or message."""
    rules: Rules = field(default_factory=Rules)
    read_request: Callable[[Json], Mapping[str, object]] | None = None
    """Takes a body, and returns keyword arguments for `to_request`."""
    events: Callable[[], Events] | None = None
    """Makes the reader of one stream."""
    call: Callable[[Callable[..., Any], Json, Json], Callable[[], Any]] = call_with_keywords
    """Takes the SDK's function, a body and the caller's params, and returns the call to make."""
    title: str = ""
    """What errors call the API, if not `name`."""
    turns_key: str = "messages"
    """The key of a body that holds its turns."""
    tools_in: Callable[[Json], Any] = itemgetter("tools")
    """Finds the tools in a body."""
    to_data: Callable[[Any], Json] = plain
    """Turns what an SDK takes or gives into plain data that the reader owns."""
    stream_in: Callable[[Any], Any] = _itself
    """Finds the events in what a streaming call returns."""
    streams_chat_chunks: bool = False
    """Whether the accumulator can read its SDK's chunks as they are, which is faster."""
    names_its_model: bool = True
    """Whether a reply says which model wrote it."""
    binding_of: Callable[[Json], Binding] | None = None
    """Takes a request, and returns what signed reasoning in its reply is bound to."""
    for_server: Callable[[str | Server], Format] | None = None
    """Returns the variant that `server=` asks for."""

    def to_request(
        self,
        messages: MessagesLike,
        *,
        tools: Iterable[Any] | None = None,
        tool_choice: Any = None,
        parallel_tool_calls: bool | None = None,
        response_format: Any = None,
        on_loss: OnLoss = "raise",
        cache: Cache = False,
        server: str | Server | None = None,
    ) -> dict[str, Any]:
        """Return a request body, less the model and sampling settings.

        The options are in Chat's form. `tools` may also be a `Toolbox` or functions, and
        `response_format` a type. `cache` places cache marks, if the API needs them. `server` is
        for Chat alone.
        """
        return write_request(
            self,
            review(pack(messages), continued=bool(self.rules.continued_by)),
            tools=tools,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            response_format=response_format,
            on_loss=on_loss,
            cache=cache,
            server=server,
        )

    def from_request(self, body: Any) -> dict[str, Any]:
        """Return the keyword arguments for any format's `to_request`."""
        if self.read_request is None:
            raise UsageError(f"The format {self.name!r} has no read_request.")
        with at():
            return dict(self.read_request(self.to_data(body)))

    def from_response(self, response: Any, *, sent: Json | None = None) -> Completion:
        """Return a response, as a dict or an SDK object, as a Chat completion.

        `sent` is the request that it answers: the body, or the keyword arguments of `to_request`.
        It lets later requests notice that signed reasoning has lost its prefix.
        """
        with at():
            completion = as_completion(self.read_reply(self.to_data(response)))
        if sent is not None and self.binding_of is not None:
            for choice in completion["choices"]:
                reply = cast(Json, choice["message"])
                if needs_binding(reply):
                    with at("sent"):
                        reply["provider_data"]["bound_to"] = self.binding_of(sent)
        return completion

    def to_chunks(self, events: Any, *, sent: Json | None = None) -> Any:
        """Yield a stream's events as Chat chunks. The result is async if `events` is."""
        return read_stream(self, events, partial(self.from_response, sent=sent))

    def adapt(self, create: Callable[..., Any], *, server: str | Server | None = None) -> Model:
        """Wrap the SDK's function, such as `client.messages.create`, as a model for `Agent`."""
        from chatspec.providers._adapter import Model

        return Model(variant_of(self, server), create)


def variant_of(format: Format, server: str | Server | None) -> Format:
    """Return the format to use for a server."""
    if server is None:
        return format
    if format.for_server is None:
        raise UsageError(f"server= is for Chat Completions, not {format.title or format.name}.")
    return format.for_server(server)


def write_request(
    format: Format,
    thread: Review,
    *,
    server: str | Server | None = None,
    may_be_empty: bool = False,
    **options: Any,
) -> Json:
    """Write a thread that has been validated and repaired, and that the caller gives away."""
    format = variant_of(format, server)
    request = Request(format.name, format.title or format.name, format.rules, thread, **options)
    body = dict(format.write(request))
    if not body.get(format.turns_key, request.turns) and not may_be_empty:
        raise ConversionError(f"{request.title} needs at least one user or assistant message.")
    return body


def read_stream(format: Format, events: Any, read: Callable[[Any], Completion]) -> Any:
    """Return a stream's Chat chunks. `read` turns the response that they add up to into Chat's."""
    if format.events is None:
        raise UsageError(f"The format {format.name!r} has no events, so it cannot stream.")
    reader = format.events()
    reader.open(format.title or format.name, read)
    return pipe(format.stream_in(events), reader)
