"""One call of the model, with the hooks around it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator
from typing import NamedTuple, cast

from chatspec._core.chat import ChatCompletion, ChatMessage
from chatspec._core.content import reasoning_of, text_of
from chatspec._core.drivers import Driver
from chatspec._core.json_data import Json
from chatspec._core.packing import as_params, pack
from chatspec._core.replies import add_usage, failure_of, only_choice
from chatspec.agent._replies import ModelReply, reply_in
from chatspec.agent._setup import Hook, Setup
from chatspec.errors import OutputError
from chatspec.models._stream import Chunks
from chatspec.providers._format import Exchange
from chatspec.providers._names import by_name
from chatspec.stream._accumulator import Delta, StreamAccumulator, reading
from chatspec.thread._repair import Review, review
from chatspec.tools._toolbox import offered_by
from chatspec.types import Completion, Usage


class Streaming(NamedTuple):
    """A reply that has yet to be read, and what must be closed once it has been."""

    chunks: Chunks
    connection: object


class Asker:
    """Asks the model for one query or run, and adds what that costs to `usage`."""

    reply: ModelReply
    """The newest of a run. `deltas` sets it, and the loop does for a reply that came whole."""

    def __init__(self, setup: Setup, driver: Driver, usage: Usage) -> None:
        self._setup = setup
        self._driver = driver
        self._usage = usage
        self._sent: list[ChatMessage] = []
        self.offered = setup.toolbox
        """The tools that the last request had."""
        self.hidden: set[str] = set()
        """The names of those that a hook took out of it."""

    def is_continued(self, params: Json) -> bool:
        """Tell whether the provider holds the start of the thread."""
        return any(map(params.get, self._setup.model.format.rules.continued_by))

    async def ask(
        self, window: list[ChatMessage], params: Json, format: object
    ) -> Completion | Streaming:
        """Call the model. The window is handed on uncopied, so do not use it afterwards."""
        model, toolbox, hooks = self._setup.model, self._setup.toolbox, self._setup.hooks
        if hooks.before_llm_call is None:
            thread = Review.of_repaired(window)
            tools = offered_by(toolbox)
        else:
            definitions = toolbox.definitions  # A copy, which the hook may change in place.
            changed = await self._hook(hooks.before_llm_call, self._driver, window, definitions)
            messages = pack(window if changed is None else changed)
            thread = review(messages, continued=self.is_continued(params))
            tools = self._restrict_to(cast("list[Json]", definitions))
        if hooks.after_llm_response is not None:
            self._sent = pack(thread.messages)

        request = {"tools": tools, "cache": self._setup.cache, **params}
        if format:
            request["response_format"] = format
        if not tools:  # The API refuses these without tools, and an agent's may be turned off.
            request.pop("tool_choice", None)
            request.pop("parallel_tool_calls", None)
        exchange = Exchange(model, thread, request)
        raw = await self._driver.call(exchange.send, blocks=model.blocks)
        response = exchange.read(raw)
        if isinstance(response, dict):
            return cast(Completion, response)
        return Streaming(response, exchange.source_of(raw))

    async def _hook(self, hook: Hook, driver: Driver, *arguments: object) -> object:
        """A model hook gets the context only if it has a parameter of that name."""
        if "context" in inspect.signature(hook).parameters:
            return await driver.settle(hook(*arguments, context=self._setup.context))
        return await driver.settle(hook(*arguments))

    def _restrict_to(self, definitions: list[Json]) -> list[object]:
        """A tool that the hook took away cannot be called; one that it left keeps its schema."""
        own_tools = {tool.name: tool for tool in self._setup.toolbox}
        names = []
        tools: list[object] = []
        for definition in definitions:
            # Chat has the name under the key that `type` gives. Other APIs have it at the top.
            body = definition.get(definition.get("type", ""), definition)
            names.append(body.get("name"))
            own = own_tools.get(body.get("name"))
            is_untouched = own is not None and own.definition == definition
            tools.append(own if is_untouched else definition)
        self.offered = self._setup.toolbox.only(names)
        self.hidden = own_tools.keys() - set(names)
        return tools

    async def deltas(self, response: Completion | Streaming) -> AsyncGenerator[Delta, None]:
        """Yield a reply as it comes, or at once if it is whole, and then set `reply`."""
        if isinstance(response, Streaming):
            accumulator = StreamAccumulator()
            try:
                with reading(accumulator):
                    async for chunk in self._driver.iterate(response.chunks):
                        yield accumulator.feed(chunk)
            finally:
                await self._driver.close(response.connection)
            completion = accumulator.completion()
        else:
            completion = response
            message = only_choice(cast(ChatCompletion, completion))["message"]
            yield Delta(text_of(message), reasoning_of(message))
        self.reply = await self.received(completion, self._driver)

    async def received(self, completion: Completion, driver: Driver) -> ModelReply:
        """Return a reply as the hook leaves it, or raise if it is a failure.

        `driver` is that of whoever has read it, since a query's stream may be read either way.
        """
        add_usage(self._usage, completion.get("usage"))
        hook = self._setup.hooks.after_llm_response
        if hook is not None:
            changed = await self._hook(hook, driver, completion, as_params(self._sent))
            completion = by_name("chat").from_response(completion if changed is None else changed)
        reply = reply_in(cast(ChatCompletion, completion))
        failure = failure_of(reply.choice)
        if failure:
            raise OutputError(failure, text_of(reply.message))
        return reply
