"""An SDK's call, made to take and give Chat data."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike, pack
from chatspec.errors import UsageError
from chatspec.providers._format import Format, read_stream, write_request
from chatspec.thread._repair import Review, review
from chatspec.types import Completion

_CONVERTED = ("tools", "tool_choice", "parallel_tool_calls", "response_format", "on_loss", "cache")


class Model:
    """What `adapt` returns. Call it as you would call Chat Completions.

    It gives a `Completion`, or chunks with `stream=True`; or an awaitable of them if the SDK's
    call is async.
    """

    def __init__(self, format: Format, create: Callable[..., Any]) -> None:
        if not callable(create):
            example = "client.chat.completions.create"
            raise UsageError(f"expected the function that calls the model, such as {example}.")
        self.format = format
        self.create = create
        is_async = any(map(inspect.iscoroutinefunction, (create, inspect.unwrap(create))))
        self.blocks = not is_async and getattr(create, "blocks", True) is not False

    def __call__(self, messages: MessagesLike, **params: Any) -> Any:
        """Convert the request, make the call and convert what comes back."""
        thread = review(pack(messages), continued=bool(self.format.rules.continued_by))
        exchange = Exchange(self, thread, params)
        result = exchange.send()
        return (
            _read_later(result, exchange) if inspect.isawaitable(result) else exchange.read(result)
        )


class Exchange:
    """One request, ready to `send`, and the reader of what comes back."""

    def __init__(self, model: Model, thread: Review, params: Json) -> None:
        self._format = model.format
        converted = {key: params[key] for key in _CONVERTED if key in params}
        others = {key: value for key, value in params.items() if key not in _CONVERTED}
        if others.get("cache_control"):  # The API's automatic mark is the caller's own.
            converted["cache"] = False
        self._model_name = others.get("model") or others.get("modelId")
        self._body = write_request(model.format, thread, **converted)
        self.send = model.format.call(model.create, dict(self._body), others)

    def source_of(self, result: Any) -> Any:
        """Return what must be closed once a stream has been read."""
        return self._format.stream_in(result)

    def read(self, result: Any) -> Any:
        """Return a completion, or chunks."""
        source = self.source_of(result)
        is_whole = isinstance(source, (Mapping, str)) or hasattr(source, "model_dump")
        if is_whole or not (isinstance(source, Iterable) or hasattr(source, "__aiter__")):
            return self._completion(result)
        if self._format.streams_chat_chunks:
            return source
        return read_stream(self._format, source, self._completion)

    def _completion(self, response: Any) -> Completion:
        completion = self._format.from_response(response, sent=self._body)
        if not self._format.names_its_model and isinstance(self._model_name, str):
            completion["model"] = self._model_name
        return completion


async def _read_later(pending: Any, exchange: Exchange) -> Any:
    return exchange.read(await pending)
