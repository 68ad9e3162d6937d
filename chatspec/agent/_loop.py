"""The tool loop, written once. Every entry point of `Agent` only drives it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from chatspec._core.drivers import Driver
from chatspec.agent._compaction import is_nearly_full, summary_params, summary_request
from chatspec.agent._events import Event, Run
from chatspec.agent._policy import CORRECTION_MARK, Verdict, after_calls, judge_reply
from chatspec.errors import (
    OutputError,
    RefusalError,
    StoreError,
    TruncatedError,
    TurnLimitError,
    UsageError,
)
from chatspec.messages import (
    Json,
    ReplyFacts,
    add_usage,
    as_params,
    facts_of,
    failure_of,
    only_choice,
    pack,
    reasoning_of,
    text_of,
)
from chatspec.models import (
    AssistantMessage,
    AssistantMessageStream,
    FormattedAssistantMessage,
    Message,
    ToolCall,
    unpack_messages,
)
from chatspec.models._messages import attach_facts
from chatspec.providers import by_name
from chatspec.providers._adapter import Exchange
from chatspec.providers._rules import Cache
from chatspec.state import State
from chatspec.state._session import Session
from chatspec.state._window import Window
from chatspec.stream import StreamAccumulator
from chatspec.thread import Budget, Review, review
from chatspec.tools import as_toolbox, offered_by, parse_response
from chatspec.tools._toolbox import runner_for

if TYPE_CHECKING:
    from chatspec.agent._agent import Agent

T = TypeVar("T")

HOOKS = ("before_llm_call", "after_llm_response", "before_tool_call", "after_tool_result")


class Settings(NamedTuple):
    """What a call may set, beside the parameters that go to the model."""

    tools: Iterable[Any]
    instructions: str | None
    max_turns: int
    format_retries: int
    token_budget: int | None
    exact: bool
    keep_results: int | None
    compact: bool
    cache: Cache
    format: Any
    state: State | None
    context: Any
    label: str | None
    rerun: bool | None


class Loop:
    """One query or run of an agent."""

    def __init__(self, agent: Agent, driver: Driver, params: Json, settings: Settings) -> None:
        hooks = (getattr(agent, hook) for hook in HOOKS if agent.overrides(hook))
        if not driver.is_async and any(map(inspect.iscoroutinefunction, hooks)):
            raise UsageError("This agent has an async hook: use aquery, arun or astream.")
        self._agent, self._driver, self._params, self._settings = agent, driver, params, settings
        self._format, self._context = settings.format, settings.context
        self._label = agent.name if settings.label is None else settings.label
        self._toolbox = self._offered = as_toolbox(settings.tools)
        if settings.compact and settings.token_budget is None:
            raise UsageError("compact=True needs a token_budget, to know when.")
        self._may_compact = settings.compact
        budget = self._budget(exact=settings.exact)
        self._session = Session(settings.state or State(), budget, rerun=bool(settings.rerun))
        self._retries = settings.format_retries
        self._sent: list[Json] = []
        self._completion: Json = {}
        self._run: Run[Any] = Run()

    def _budget(self, *, exact: bool, times: int = 1) -> Budget:
        max_tokens = self._settings.token_budget
        return Budget(
            max_tokens and max_tokens * times,
            tools=self._toolbox,
            shorten=True,
            exact=exact,
            keep_results=self._settings.keep_results,
            overheads=self._agent._overheads,
            setting="token_budget",
        )

    async def query(self, messages: Any) -> Any:
        """Ask once, and run nothing."""
        if self._settings.state is not None:
            raise UsageError("query stores nothing: pass state.messages, or use run(state=...).")
        await self._begin(messages, is_correction=False)
        window = await self._window(self._params)
        raw, reply = await self._ask(window.messages, self._params, self._format)
        if not isinstance(reply, dict):
            return _AgentStream(reply, raw, self)
        return await self.conclude(reply, self._driver)

    async def conclude(self, completion: Any, driver: Driver) -> AssistantMessage:
        """Turn a query's completion into its message."""
        completion = await self._received(completion, driver)
        message = only_choice(completion)["message"]
        return (
            self._answer(completion)
            if self._format and not message.get("tool_calls")
            else _view(completion)
        )

    async def _in_store(self, job: Callable[[], T]) -> T:
        return await self._driver.store(job, self._session.where)

    async def _begin(self, messages: Any, *, is_correction: bool) -> None:
        facts: dict[int, ReplyFacts] = {}
        packed = [] if messages is None else pack(messages, facts=facts)
        await self._in_store(
            partial(self._session.begin, packed, facts, is_correction=is_correction)
        )

    async def run(
        self, messages: Any, autonomy: str, *, is_correction: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Yield the events of a whole run."""
        await self._begin(messages, is_correction=is_correction)
        is_resuming = messages is None
        if is_resuming:
            async with aclosing(self._run_tools(is_resuming=True)) as events:
                async for event in events:
                    yield event
            self._session.require_turn()
        if not is_resuming or self._format or not self._session.is_answered():
            async with aclosing(self._turns(autonomy)) as events:
                async for event in events:
                    yield event
        yield Event("done", self._label, run=self._run)

    async def _turns(self, autonomy: str) -> AsyncGenerator[Event, None]:
        params, is_follow_up = self._params, False
        for _ in range(self._settings.max_turns):
            window = await self._window(params)
            if await self._compact(window, params):
                window = await self._window(params)
            async with aclosing(self._reply(window.messages, params, self._format)) as events:
                async for event in events:
                    yield event
            hidden = {one.name for one in self._toolbox} - {one.name for one in self._offered}
            verdict = judge_reply(self._completion, hidden, params, wants_words=is_follow_up)
            reply, problem = self._read_reply(verdict)
            correction = self._correction_for(problem)
            await self._store_reply(verdict, correction)

            yield self._made("message", reply)
            calls = reply.tool_calls or []
            for index, answer in verdict.withheld.items():
                yield self._made("tool_end", unpack_messages(answer)[0], calls[index])
            if correction is not None:
                continue
            if problem is not None:
                raise problem
            if not verdict.goes_on:
                return
            async with aclosing(self._run_tools()) as events:
                async for event in events:
                    yield event
            if calls and autonomy == "none":
                self._session.require_turn()
                return
            is_follow_up = is_follow_up or (bool(calls) and autonomy == "follow_up")
            params = after_calls(params, wants_words=is_follow_up)
        raise TurnLimitError(f"There was no answer in {self._settings.max_turns} turns.", self._run)

    def _read_reply(self, verdict: Verdict) -> tuple[AssistantMessage, Exception | None]:
        """Return the reply, typed if it should be, or else with the reason why it is not."""
        if not self._format or verdict.goes_on:
            return _view(self._completion), None
        try:
            return self._answer(self._completion), None
        except Exception as error:  # A user's validator may raise anything: store the reply first.
            return _view(self._completion), error

    def _correction_for(self, problem: Exception | None) -> str | None:
        is_final = isinstance(problem, (RefusalError, TruncatedError))
        if not isinstance(problem, OutputError) or is_final or self._retries <= 0:
            return None
        self._retries -= 1
        return f"{CORRECTION_MARK}{problem}\nAnswer again, with the JSON alone."

    async def _store_reply(self, verdict: Verdict, correction: str | None) -> None:
        choice = only_choice(self._completion)
        add_reply = partial(
            self._session.add_reply,
            choice["message"],
            facts_of(self._completion, choice),
            verdict.withheld,
            goes_on=verdict.goes_on,
            correction=correction,
        )
        await self._in_store(add_reply)

    def _made(self, kind: Any, message: Message, call: ToolCall | None = None) -> Event:
        self._run.append(message)
        return Event(kind, self._label, message=message, tool_call=call)

    def _is_continued(self, params: Json) -> bool:
        return any(params.get(key) for key in self._agent.adapter.format.rules.continued_by)

    async def _window(self, params: Json, budget: Budget | None = None) -> Window:
        instructions = self._settings.instructions
        lead = [{"role": "system", "content": instructions}] if instructions else []
        continued = self._is_continued(params)
        return await self._in_store(
            partial(self._session.window, lead, continued=continued, budget=budget)
        )

    async def _compact(self, window: Window, params: Json) -> bool:
        """Ask for a summary if the window is nearly full. Return whether that was tried."""
        max_tokens = self._settings.token_budget
        if not self._may_compact or max_tokens is None or not is_nearly_full(window, max_tokens):
            return False
        last_covered = await self._in_store(partial(self._session.last_to_cover, max_tokens))
        if last_covered is None:
            return False
        budget = self._budget(exact=True)
        if window.is_cut:  # The summary should see what the cut has just dropped.
            window = await self._window(params, self._budget(exact=True, times=2))
        try:
            request = summary_request(window.messages, budget)
            async for _ in self._reply(request, summary_params(params), None):
                pass
            await self._in_store(partial(self._session.add_summary, self._completion, last_covered))
        except StoreError:
            raise
        except Exception:
            self._may_compact = False
            logging.getLogger("chatspec").warning(
                "No summary was made, so turns are dropped.", exc_info=True
            )
        return True

    async def _ask(self, window: list[Json], params: Json, format: Any) -> tuple[Any, Any]:
        """Call the model. Return what to close after a stream, and a completion or chunks."""
        agent, continued = self._agent, self._is_continued(params)
        thread, self._offered = Review.of_repaired(window), self._toolbox
        tools = offered_by(self._toolbox)
        if agent.overrides("before_llm_call"):
            tools = self._toolbox.definitions
            changed = await self._driver.settle(agent.before_llm_call(as_params(window), tools))
            thread = review(pack(window if changed is None else changed), continued=continued)
            tools = self._restrict_to(tools)
        if agent.overrides("after_llm_response"):
            self._sent = pack(thread.messages)
        request = {"tools": tools, "cache": self._settings.cache, **params}
        if format:
            request["response_format"] = format
        if not tools:  # The API refuses these without tools, and an agent's may be turned off.
            request.pop("tool_choice", None)
            request.pop("parallel_tool_calls", None)
        exchange = Exchange(agent.adapter, thread, request)
        raw = await self._driver.call(exchange.send, blocks=agent.adapter.blocks)
        return exchange.source_of(raw), exchange.read(raw)

    def _restrict_to(self, definitions: list[Any]) -> list[Any]:
        """A tool that the hook took away cannot be called; one that it left keeps its schema."""
        by_name = {one.name: one for one in self._toolbox}
        names = [one.get(one.get("type", ""), one).get("name") for one in definitions]
        self._offered = self._toolbox.only(names)
        return [
            by_name[name] if name in by_name and by_name[name].definition == given else given
            for name, given in zip(names, definitions, strict=True)
        ]

    async def _reply(
        self, window: list[Json], params: Json, format: Any
    ) -> AsyncGenerator[Event, None]:
        raw, reply = await self._ask(window, params, format)
        if isinstance(reply, dict):
            message = only_choice(reply)["message"]
            if params.get("stream") and (text_of(message) or reasoning_of(message)):
                yield Event("delta", self._label, text_of(message), reasoning_of(message))
        else:
            accumulator = StreamAccumulator()
            try:
                with accumulator.reading():
                    async for chunk in self._driver.iterate(reply):
                        new = accumulator.feed(chunk)
                        if new.text or new.reasoning:
                            yield Event("delta", self._label, new.text, new.reasoning)
            finally:
                await self._driver.close(raw)
            reply = accumulator.completion()
        self._completion = await self._received(reply, self._driver)

    async def _received(self, completion: Any, driver: Driver) -> Json:
        add_usage(self._run.usage, completion.get("usage") or {})
        if self._agent.overrides("after_llm_response"):
            sent = as_params(self._sent)
            changed = await driver.settle(self._agent.after_llm_response(completion, sent))
            completion = by_name("chat").from_response(completion if changed is None else changed)
        choice = only_choice(completion)
        if failure := failure_of(choice):
            raise OutputError(failure, text_of(choice["message"]))
        return cast(Json, completion)

    def _answer(self, completion: Json) -> AssistantMessage:
        formatted = parse_response(completion, self._format)
        answer = FormattedAssistantMessage(**pack(completion)[0], formatted=formatted)
        attach_facts(answer, facts_of(completion, only_choice(completion)))
        return answer

    async def _run_tools(self, *, is_resuming: bool = False) -> AsyncGenerator[Event, None]:
        agent = self._agent
        runner = runner_for(
            self._offered,
            self._session.calls(is_resuming=is_resuming),
            self._driver,
            self._context,
            before=agent.before_tool_call if agent.overrides("before_tool_call") else None,
            after=agent.after_tool_result if agent.overrides("after_tool_result") else None,
        )
        started: dict[int, ToolCall] = {}
        async with aclosing(runner.progress()) as progress:
            async for index, call, answer in progress:
                if answer is None:
                    started[index] = _view_call(call)
                    yield Event("tool_start", self._label, tool_call=started[index])
                else:
                    yield self._made("tool_end", unpack_messages([answer])[0], started[index])


class _AgentStream(AssistantMessageStream):
    def __init__(self, chunks: Any, source: Any, loop: Loop) -> None:
        super().__init__(chunks)
        self._source, self._loop = source, loop

    async def _finish(self, driver: Driver) -> AssistantMessage:
        return await self._loop.conclude(self.completion(), driver)


def _view(message: Json) -> AssistantMessage:
    return cast(AssistantMessage, unpack_messages([message])[0])


def _view_call(call: Json) -> ToolCall:
    [view] = _view({"role": "assistant", "content": None, "tool_calls": [call]}).tool_calls or []
    return view
