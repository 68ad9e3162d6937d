"""The tool loop, written once. Every entry point of `Agent` only drives it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from chatspec._core.drivers import Driver
from chatspec._core.ids import call_key, new_id
from chatspec._core.json_data import Json
from chatspec._core.packing import pack
from chatspec._core.replies import ReplyFacts, add_usage, facts_of, only_choice
from chatspec.agent._asking import Asker
from chatspec.agent._compaction import is_nearly_full, summary_params, summary_request
from chatspec.agent._events import (
    DeltaEvent,
    DoneEvent,
    Event,
    MessageEvent,
    ModelEndEvent,
    ModelStartEvent,
    Run,
    ToolDeltaEvent,
    ToolEndEvent,
    ToolStartEvent,
    ToolWaitingEvent,
)
from chatspec.agent._policy import CORRECTION_MARK, Verdict, after_calls, judge_reply, stopped_reply
from chatspec.errors import (
    ConflictError,
    OutputError,
    RefusalError,
    StoreError,
    TruncatedError,
    TurnLimitError,
    UsageError,
    require_choice,
)
from chatspec.models import AssistantMessage, FormattedAssistantMessage, ToolCall, unpack_messages
from chatspec.models._messages import attach_facts
from chatspec.models._stream import message_stream
from chatspec.providers._rules import Cache
from chatspec.state import State
from chatspec.state._session import Session
from chatspec.state._state import thread_of
from chatspec.state._window import Window
from chatspec.thread._budget import Budget
from chatspec.tools import parse_response
from chatspec.tools._ledger import Result
from chatspec.tools._toolbox import as_toolbox, runner_for
from chatspec.types import Usage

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
    autonomy: str | None
    format: Any
    state: State | None
    context: Any
    label: str | None
    rerun: bool | None


class Loop:
    """One query or run of an agent. A sub-agent's is given the `usage` that its caller reads."""

    def __init__(
        self, agent: Agent, driver: Driver, params: Json, settings: Settings, usage: Usage | None
    ) -> None:
        hooks = (getattr(agent, hook) for hook in HOOKS if agent.overrides(hook))
        if not driver.is_async and any(map(inspect.iscoroutinefunction, hooks)):
            raise UsageError("This agent has an async hook: use aquery, arun or astream.")
        if settings.compact and settings.token_budget is None:
            raise UsageError("compact=True needs a token_budget, to know when.")
        if settings.autonomy is not None:
            require_choice("autonomy", settings.autonomy, "none", "follow_up", "full")
        self._agent, self._driver, self._params, self._settings = agent, driver, params, settings
        self._format = settings.format
        self._label = agent.name if settings.label is None else settings.label
        self._toolbox = as_toolbox(settings.tools)
        self._may_compact = settings.compact
        self._retries = settings.format_retries
        self._run: Run[Any] = Run(state=settings.state)
        self._run.usage = usage or self._run.usage
        budget = self._budget(exact=settings.exact)
        self._session = Session(thread_of(self._run.state), budget, rerun=bool(settings.rerun))
        self._asker = Asker(
            agent, self._toolbox, self._run.usage, context=settings.context, cache=settings.cache
        )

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

    async def _in_store(self, job: Callable[[], T]) -> T:
        return await self._driver.store(job, self._session.where)

    # Queries

    async def query(self, messages: Any) -> Any:
        """Ask once, and run nothing."""
        if self._settings.state is not None:
            raise UsageError("query stores nothing: pass state.messages, or use run(state=...).")
        await self._begin(messages, is_correction=False)
        window = await self._window(self._params)
        raw, reply = await self._asker.ask(
            self._driver, window.messages, self._params, self._format
        )
        if not isinstance(reply, dict):
            return message_stream(reply, raw, self.conclude)
        return await self.conclude(reply, self._driver)

    async def conclude(self, completion: Any, driver: Driver) -> AssistantMessage:
        """Turn a query's completion into its message."""
        completion = await self._asker.received(driver, completion)
        if self._format and not only_choice(completion)["message"].get("tool_calls"):
            return self._answer(completion)
        return _view(completion)

    # Runs

    async def complete(self, messages: Any, *, is_correction: bool = False) -> Run[Any]:
        """Run to the end, or until a call waits."""
        async for _ in self.run(messages, is_correction=is_correction):
            pass
        return self._run

    async def run(
        self, messages: Any, *, is_correction: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Yield the events of a whole run."""
        await self._begin(messages, is_correction=is_correction)
        has_more_to_ask = True
        if messages is None:
            async with aclosing(self._resume()) as events:
                async for event in events:
                    yield event
            is_finished = self._session.is_answered() and not self._format
            has_more_to_ask = not is_finished and not self._run.pending
        if has_more_to_ask:
            async with aclosing(self._turns()) as events:
                async for event in events:
                    yield event
        yield DoneEvent(self._label, self._run)

    async def _begin(self, messages: Any, *, is_correction: bool) -> None:
        facts: dict[int, ReplyFacts] = {}
        packed = [] if messages is None else pack(messages, facts=facts)
        await self._in_store(
            partial(self._session.begin, packed, facts, is_correction=is_correction)
        )

    async def _resume(self) -> AsyncGenerator[Event, None]:
        """Tell the reader what became of the calls that waited, and run those that may."""
        for key, call, result, is_denied in self._session.answered_while_paused():
            yield self._tool_end(key, _view_call(call), result, is_denied=is_denied)
        for waiting in self._session.waiting():
            yield ToolWaitingEvent(self._label, waiting)
        async with aclosing(self._run_tools(is_resuming=True)) as events:
            async for event in events:
                yield event
        self._session.require_turn()

    async def _turns(self) -> AsyncGenerator[Event, None]:
        params, autonomy, is_follow_up = self._params, self._settings.autonomy, False
        if self._session.follows_calls():  # A resumed turn has had its first reply.
            is_follow_up = autonomy == "follow_up"
            params = after_calls(params, wants_words=is_follow_up)
        for _ in range(self._settings.max_turns):
            window = await self._window(params)
            if await self._compact(window, params):
                window = await self._window(params)
            reply_id = new_id()
            yield ModelStartEvent(self._label, reply_id, self._session.has_unanswered_question())
            async with aclosing(self._reply(reply_id, window, params)) as events:
                async for event in events:
                    yield event

            completion, offered = self._asker.completion, self._asker.offered
            hidden = {one.name for one in self._toolbox} - {one.name for one in offered}
            verdict = judge_reply(completion, hidden, params, wants_words=is_follow_up)
            reply, problem = self._read_reply(completion, verdict)
            correction = self._correction_for(problem)
            withheld = await self._store_reply(reply_id, completion, verdict, correction)
            for event in self._announce(reply_id, completion, reply, withheld):
                yield event
            if correction is not None:
                continue
            if problem is not None:
                raise problem
            if not verdict.goes_on:
                return

            async with aclosing(self._run_tools()) as events:
                async for event in events:
                    yield event
            if self._run.pending or (reply.tool_calls and autonomy == "none"):
                self._session.require_turn()
                return
            is_follow_up = is_follow_up or (bool(reply.tool_calls) and autonomy == "follow_up")
            params = after_calls(params, wants_words=is_follow_up)
        raise TurnLimitError(f"There was no answer in {self._settings.max_turns} turns.", self._run)

    # Windows

    async def _window(self, params: Json, budget: Budget | None = None) -> Window:
        instructions = self._settings.instructions
        lead = [{"role": "system", "content": instructions}] if instructions else []
        continued = self._asker.is_continued(params)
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
        if window.is_cut:  # The summary should see what the cut has just dropped.
            window = await self._window(params, self._budget(exact=True, times=2))
        try:
            request = summary_request(window.messages, self._budget(exact=True))
            async for _ in self._asker.deltas(self._driver, request, summary_params(params), None):
                pass
            summary = self._asker.completion
            await self._in_store(partial(self._session.add_summary, summary, last_covered))
        except StoreError:
            raise
        except Exception:
            self._may_compact = False
            logging.getLogger("chatspec").warning(
                "No summary was made, so turns are dropped.", exc_info=True
            )
        return True

    # Replies

    async def _reply(
        self, reply_id: str, window: Window, params: Json
    ) -> AsyncGenerator[Event, None]:
        """Yield a reply's deltas. If the reader leaves, store the text that it was given."""
        given: list[str] = []
        deltas = self._asker.deltas(self._driver, window.messages, params, self._format)
        try:
            async with aclosing(deltas):
                async for text, reasoning, _, calls in deltas:
                    if text or reasoning:
                        given.append(text)
                        yield DeltaEvent(self._label, text, reasoning)
                    for position, name, arguments in calls:
                        key = call_key(reply_id, position)
                        yield ToolDeltaEvent(self._label, key, name, arguments)
        except BaseException as ending:
            has_left = not isinstance(ending, Exception)
            if has_left and "".join(given).strip():
                await self._driver.shield(self._store_stopped(reply_id, "".join(given)))
            raise

    async def _store_stopped(self, reply_id: str, text: str) -> None:
        completion = await self._asker.received(self._driver, stopped_reply(text))
        with suppress(ConflictError):  # The thread has moved on, and nobody is here to be told.
            await self._store_reply(reply_id, completion, Verdict({}, goes_on=False), None)

    def _read_reply(
        self, completion: Json, verdict: Verdict
    ) -> tuple[AssistantMessage, Exception | None]:
        """Return the reply, typed if it should be, or else with the reason why it is not."""
        if not self._format or verdict.goes_on:
            return _view(completion), None
        try:
            return self._answer(completion), None
        except Exception as error:  # A user's validator may raise anything: store the reply first.
            return _view(completion), error

    def _answer(self, completion: Json) -> AssistantMessage:
        formatted = parse_response(completion, self._format)
        answer = FormattedAssistantMessage(**pack(completion)[0], formatted=formatted)
        attach_facts(answer, facts_of(completion, only_choice(completion)))
        return answer

    def _correction_for(self, problem: Exception | None) -> str | None:
        is_final = isinstance(problem, (RefusalError, TruncatedError))
        if not isinstance(problem, OutputError) or is_final or self._retries <= 0:
            return None
        self._retries -= 1
        return f"{CORRECTION_MARK}{problem}\nAnswer again, with the JSON alone."

    async def _store_reply(
        self, reply_id: str, completion: Json, verdict: Verdict, correction: str | None
    ) -> dict[int, Result]:
        add_reply = partial(
            self._session.add_reply,
            reply_id,
            completion,
            verdict.withheld,
            goes_on=verdict.goes_on,
            correction=correction,
        )
        return await self._in_store(add_reply)

    def _announce(
        self, reply_id: str, completion: Json, reply: AssistantMessage, withheld: dict[int, Result]
    ) -> Iterable[Event]:
        facts = facts_of(completion, only_choice(completion))
        self._run.append(reply)
        self._run.finish_reason = facts.finish_reason
        yield ModelEndEvent(self._label, reply_id, facts.finish_reason, facts.usage)
        yield MessageEvent(self._label, reply_id, reply)
        for index, call in enumerate(reply.tool_calls or ()):
            if index in withheld:
                yield self._made(call_key(reply_id, index), call, withheld[index])

    # Tools

    async def _run_tools(self, *, is_resuming: bool = False) -> AsyncGenerator[Event, None]:
        agent = self._agent
        while True:
            ledger = self._session.calls(is_resuming=is_resuming)
            runner = runner_for(
                self._asker.offered,
                ledger,
                self._driver,
                self._settings.context,
                before=agent.before_tool_call if agent.overrides("before_tool_call") else None,
                after=agent.after_tool_result if agent.overrides("after_tool_result") else None,
            )
            started: dict[int, ToolCall] = {}
            async with aclosing(runner.progress()) as progress:
                async for index, call, result, waiting in progress:
                    if waiting is not None:
                        yield ToolWaitingEvent(self._label, waiting)
                    elif result is None:
                        started[index] = _view_call(call)
                        yield ToolStartEvent(self._label, ledger.key(index), started[index])
                    else:
                        yield self._made(ledger.key(index), started[index], result)
            if not self._session.has_approved_calls():  # One may be approved while others run.
                break
            is_resuming = False
        self._run.pending = self._session.waiting()

    def _made(self, key: str, call: ToolCall, result: Result) -> ToolEndEvent:
        event = self._tool_end(key, call, result)
        self._run.append(event.message)
        add_usage(self._run.usage, result.usage or {})
        return event

    def _tool_end(
        self, key: str, call: ToolCall, result: Result, *, is_denied: bool = False
    ) -> ToolEndEvent:
        [message] = unpack_messages([result.message])
        return ToolEndEvent(
            self._label, key, result.record_id, call, message, result.is_error, is_denied
        )


def _view(message: Json) -> AssistantMessage:
    return cast(AssistantMessage, unpack_messages([message])[0])


def _view_call(call: Json) -> ToolCall:
    [view] = _view({"role": "assistant", "content": None, "tool_calls": [call]}).tool_calls or []
    return view
