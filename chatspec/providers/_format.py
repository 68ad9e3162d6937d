"""An API as a value, its five verbs, and the model that `adapt` returns."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

from typing_extensions import TypedDict, Unpack

from chatspec._core.blocks import needs_binding
from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike, pack
from chatspec._core.provider_data import Binding
from chatspec.errors import ConversionError, UsageError
from chatspec.providers._events import EventParser, Events
from chatspec.providers._raw import at, plain
from chatspec.providers._replies import as_completion
from chatspec.providers._request import Request
from chatspec.providers._rules import Cache, OnLoss, Rules
from chatspec.stream._pipe import pipe
from chatspec.thread._repair import Review, review
from chatspec.types import Completion

if TYPE_CHECKING:
    from chatspec.providers._servers import Server


class Options(TypedDict, total=False):
    """What `to_request` takes beside the messages and the server."""

    tools: Iterable[object] | None
    tool_choice: object
    parallel_tool_calls: bool | None
    response_format: object
    on_loss: OnLoss
    cache: Cache


def call_with_keywords(create: Callable[..., Any], body: Json, params: Json) -> Callable[[], Any]:
    """Return the SDK call for a body and the caller's params."""
    return partial(create, **with_params(body, params))


def with_params(body: Json, params: Json) -> Json:
    """Return a body with the caller's params. Nested ones, such as `text`, are merged into it."""
    keywords = dict(body)
    for key, value in params.items():
        if isinstance(value, Mapping) and isinstance(body.get(key), dict):
            keywords[key] = {**value, **body[key]}
        else:
            keywords[key] = value
    return keywords


def _itself(result: object) -> object:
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
        tools: Iterable[object] | None = None,
        tool_choice: object = None,
        parallel_tool_calls: bool | None = None,
        response_format: object = None,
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
            _reviewed(messages, self),
            tools=tools,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            response_format=response_format,
            on_loss=on_loss,
            cache=cache,
            server=server,
        )

    def from_request(self, body: object) -> dict[str, Any]:
        """Return the keyword arguments for any format's `to_request`."""
        if self.read_request is None:
            raise UsageError(f"The format {self.name!r} has no read_request.")
        with at():
            return dict(self.read_request(self.to_data(body)))

    def from_response(self, response: object, *, sent: Json | None = None) -> Completion:
        """Return a response, as a dict or an SDK object, as a Chat completion.

        `sent` is the request that it answers: the body, or the keyword arguments of `to_request`.
        It lets later requests notice that signed reasoning has lost its prefix.
        """
        with at():
            completion = as_completion(self.read_reply(self.to_data(response)))
        if sent is not None and self.binding_of is not None:
            for choice in completion["choices"]:
                reply = cast(ChatMessage, choice["message"])
                if needs_binding(reply):
                    with at("sent"):
                        reply["provider_data"]["bound_to"] = self.binding_of(sent)
        return completion

    def to_chunks(self, events: object, *, sent: Json | None = None) -> Any:
        """Yield a stream's events as Chat chunks. The result is async if `events` is."""
        return read_stream(self, events, partial(self.from_response, sent=sent))

    def adapt(self, create: Callable[..., object], *, server: str | Server | None = None) -> Model:
        """Wrap the SDK's function, such as `client.messages.create`, as a model for `Agent`."""
        return Model(variant_of(self, server), create)


def variant_of(format: Format, server: str | Server | None) -> Format:
    """Return the format to use for a server."""
    if server is None:
        return format
    if format.for_server is None:
        raise UsageError(f"server= is for Chat Completions, not {format.title or format.name}.")
    return format.for_server(server)


def _reviewed(messages: MessagesLike, format: Format) -> Review:
    return review(pack(messages), continued=bool(format.rules.continued_by))


def write_request(
    format: Format,
    thread: Review,
    *,
    server: str | Server | None = None,
    may_be_empty: bool = False,
    **options: Unpack[Options],
) -> Json:
    """Write a thread that has been validated and repaired, and that the caller gives away."""
    format = variant_of(format, server)
    request = Request(format.name, format.title or format.name, format.rules, thread, **options)
    body = dict(format.write(request))
    written_turns = body.get(format.turns_key, request.turns)
    if not written_turns and not may_be_empty:
        raise ConversionError(f"{request.title} needs at least one user or assistant message.")
    return body


def read_stream(format: Format, events: object, read: Callable[[object], Completion]) -> Any:
    """Return a stream's Chat chunks. `read` turns the response that they add up to into Chat's."""
    if format.events is None:
        raise UsageError(f"The format {format.name!r} has no events, so it cannot stream.")
    parser = EventParser(format.events(), format.title or format.name, read)
    return pipe(format.stream_in(events), parser)


class Model:
    """What `adapt` returns. Call it as you would call Chat Completions.

    It gives a `Completion`, or chunks with `stream=True`; or an awaitable of them if the SDK's
    call is async.
    """

    def __init__(self, format: Format, create: Callable[..., object]) -> None:
        if not callable(create):
            example = "client.chat.completions.create"
            raise UsageError(f"expected the function that calls the model, such as {example}.")
        self.format = format
        self.create = create
        is_async = any(map(inspect.iscoroutinefunction, (create, inspect.unwrap(create))))
        self.blocks = not is_async and getattr(create, "blocks", True) is not False
        """Whether an event loop must leave the call to a thread."""

    def __call__(self, messages: MessagesLike, **params: Any) -> Any:
        """Convert the request, make the call and convert what comes back."""
        exchange = Exchange(self, _reviewed(messages, self.format), params)
        result = exchange.send()
        if inspect.isawaitable(result):
            return _read_later(result, exchange)
        return exchange.read(result)


class Exchange:
    """One request, ready to `send`, and the reader of what comes back."""

    def __init__(self, model: Model, thread: Review, params: Json) -> None:
        self._format = model.format
        options = {key: value for key, value in params.items() if key in Options.__optional_keys__}
        sdk_params = {key: value for key, value in params.items() if key not in options}
        if sdk_params.get("cache_control"):  # The API's automatic mark is the caller's own.
            options["cache"] = False
        self._model_name = sdk_params.get("model") or sdk_params.get("modelId")
        self._body = write_request(model.format, thread, **options)
        self.send = model.format.call(model.create, dict(self._body), sdk_params)

    def source_of(self, result: object) -> object:
        """Return what must be closed once a stream has been read."""
        return self._format.stream_in(result)

    def read(self, result: object) -> Any:
        """Return a completion, or chunks."""
        source = self.source_of(result)
        if not _is_stream(source):
            return self._completion(result)
        if self._format.streams_chat_chunks:
            return source
        return read_stream(self._format, source, self._completion)

    def _completion(self, response: object) -> Completion:
        completion = self._format.from_response(response, sent=self._body)
        if not self._format.names_its_model and isinstance(self._model_name, str):
            completion["model"] = self._model_name
        return completion


def _is_stream(source: object) -> bool:
    is_one_response = isinstance(source, (Mapping, str)) or hasattr(source, "model_dump")
    if is_one_response:  # Each of these is iterable too.
        return False
    return isinstance(source, Iterable) or hasattr(source, "__aiter__")


async def _read_later(pending: Awaitable[object], exchange: Exchange) -> object:
    return exchange.read(await pending)
