"""One call of the model, with the hooks around it."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, Any, cast

from chatspec._core.content import reasoning_of, text_of
from chatspec._core.drivers import Driver
from chatspec._core.json_data import Json
from chatspec._core.packing import as_params, pack
from chatspec._core.replies import add_usage, failure_of, only_choice
from chatspec.errors import OutputError
from chatspec.providers._format import Exchange
from chatspec.providers._names import by_name
from chatspec.providers._rules import Cache
from chatspec.stream._accumulator import Delta, StreamAccumulator, reading
from chatspec.thread._repair import Review, review
from chatspec.tools import Toolbox
from chatspec.tools._toolbox import offered_by
from chatspec.types import Usage

if TYPE_CHECKING:
    from chatspec.agent._agent import Agent


class Asker:
    """Asks the model for one query or run, and adds what that costs to `usage`."""

    completion: Json
    """The newest that `deltas` has read."""

    def __init__(
        self, agent: Agent, toolbox: Toolbox, usage: Usage, *, context: Any, cache: Cache
    ) -> None:
        self._agent, self._toolbox, self._usage = agent, toolbox, usage
        self._context, self._cache = context, cache
        self._sent: list[Json] = []
        self.offered = toolbox
        """The tools that the last request had."""

    def is_continued(self, params: Json) -> bool:
        """Tell whether the provider holds the start of the thread."""
        return any(params.get(key) for key in self._agent.adapter.format.rules.continued_by)

    async def ask(
        self, driver: Driver, window: list[Json], params: Json, format: Any
    ) -> tuple[Any, Any]:
        """Call the model. Return what to close after a stream, and a completion or chunks."""
        agent = self._agent
        thread, self.offered = Review.of_repaired(window), self._toolbox
        tools = offered_by(self._toolbox)
        if agent.overrides("before_llm_call"):
            tools = self._toolbox.definitions
            changed = await self._hook(driver, agent.before_llm_call, as_params(window), tools)
            messages = pack(window if changed is None else changed)
            thread = review(messages, continued=self.is_continued(params))
            tools = self._restrict_to(tools)
        if agent.overrides("after_llm_response"):
            self._sent = pack(thread.messages)
        request = {"tools": tools, "cache": self._cache, **params}
        if format:
            request["response_format"] = format
        if not tools:  # The API refuses these without tools, and an agent's may be turned off.
            request.pop("tool_choice", None)
            request.pop("parallel_tool_calls", None)
        exchange = Exchange(agent.adapter, thread, request)
        raw = await driver.call(exchange.send, blocks=agent.adapter.blocks)
        return exchange.source_of(raw), exchange.read(raw)

    async def _hook(self, driver: Driver, hook: Callable[..., Any], *arguments: Any) -> Any:
        """A model hook gets the context only if it has a parameter of that name."""
        if "context" in inspect.signature(hook).parameters:
            return await driver.settle(hook(*arguments, context=self._context))
        return await driver.settle(hook(*arguments))

    def _restrict_to(self, definitions: list[Any]) -> list[Any]:
        """A tool that the hook took away cannot be called; one that it left keeps its schema."""
        by_name = {one.name: one for one in self._toolbox}
        names = [one.get(one.get("type", ""), one).get("name") for one in definitions]
        self.offered = self._toolbox.only(names)
        return [
            by_name[name] if name in by_name and by_name[name].definition == given else given
            for name, given in zip(names, definitions, strict=True)
        ]

    async def deltas(
        self, driver: Driver, window: list[Json], params: Json, format: Any
    ) -> AsyncGenerator[Delta, None]:
        """Ask, yield the reply as it comes if it is streamed, and then set `completion`."""
        raw, reply = await self.ask(driver, window, params, format)
        if isinstance(reply, dict):
            if params.get("stream"):
                message = only_choice(reply)["message"]
                yield Delta(text_of(message), reasoning_of(message))
        else:
            accumulator = StreamAccumulator()
            try:
                with reading(accumulator):
                    async for chunk in driver.iterate(reply):
                        yield accumulator.feed(chunk)
            finally:
                await driver.close(raw)
            reply = accumulator.completion()
        self.completion = await self.received(driver, reply)

    async def received(self, driver: Driver, completion: Any) -> Json:
        """Return a completion as the hook leaves it, or raise if it is a failure."""
        add_usage(self._usage, completion.get("usage") or {})
        if self._agent.overrides("after_llm_response"):
            hook = self._agent.after_llm_response
            changed = await self._hook(driver, hook, completion, as_params(self._sent))
            completion = by_name("chat").from_response(completion if changed is None else changed)
        choice = only_choice(completion)
        if failure := failure_of(choice):
            raise OutputError(failure, text_of(choice["message"]))
        return cast(Json, completion)
