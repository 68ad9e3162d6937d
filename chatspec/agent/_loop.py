"""The tool loop, written once. Every entry point of `Agent` only drives it.

A *turn* here is one call of the model: take a window, ask, store the reply, and run its calls.
Elsewhere, as in `ModelStartEvent.opens_turn`, a turn is a user's message and all that answers it.

- The loop awaits nothing but its driver, so the same code serves `run` and `arun`.
- The thread is its only memory. Each window comes from the log, so a resumed run is like any other.
- A reply is stored before its calls start, before its event is yielded, and before a fault in a
  typed answer is raised.
- If the reader of a stream leaves, the text that it was given is stored.
- What the caller, a hook or the model's function is handed shares nothing with the state.
- A run that nobody watches takes the same steps, and only skips building most events.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

from chatspec._core.drivers import Driver
from chatspec._core.ids import call_key, new_id
from chatspec._core.json_data import copy_of
from chatspec._core.packing import FactsByPosition, MessagesLike, pack
from chatspec.agent._asking import Asker, Streaming
from chatspec.agent._calling import Caller
from chatspec.agent._events import (
    DeltaEvent,
    DoneEvent,
    Event,
    MessageEvent,
    ModelEndEvent,
    ModelStartEvent,
    Run,
    ToolDeltaEvent,
)
from chatspec.agent._replies import (
    ModelReply,
    Outcome,
    after_calls,
    correction_for,
    outcome_of,
    stopped_reply,
)
from chatspec.agent._setup import Setup
from chatspec.agent._windows import Windows, budget_of
from chatspec.errors import ConflictError, TurnLimitError, UsageError
from chatspec.models import AssistantMessage, AssistantMessageStream
from chatspec.models._stream import message_stream
from chatspec.state._session import Session
from chatspec.state._state import thread_of
from chatspec.tools._ledger import Result
from chatspec.types import Completion, Usage


class _Answer(NamedTuple):
    """A reply as the caller gets it."""

    view: AssistantMessage
    problem: Exception | None = None
    """Why it is not the typed answer that was asked for."""
    correction: str | None = None
    """What the model is told about that, if it may try again."""


class Loop:
    """One query or run of an agent. A sub-agent's is given the `usage` that its caller reads."""

    def __init__(self, setup: Setup, driver: Driver, usage: Usage | None = None) -> None:
        self._setup = setup
        self._driver = driver
        self._retries_left = setup.format_retries
        self._params = setup.params  # Those of the next turn.
        self._wants_words = False  # The calls have had their one turn, under "follow_up".
        self._is_watched = True
        self._run: Run[Any] = Run(state=setup.state)
        if usage is not None:
            self._run.usage = usage
        thread = thread_of(self._run.state)
        if setup.toolbox:
            thread.settled.expect_more_windows()
        self._session = Session(thread, budget_of(setup, exact=setup.exact), rerun=setup.rerun)
        self._asker = Asker(setup, driver, self._run.usage)
        self._windows = Windows(setup, driver, self._session, self._asker)
        self._caller = Caller(setup, driver, self._session, self._run)

    async def _begin(self, messages: MessagesLike | None, *, is_correction: bool = False) -> None:
        facts: FactsByPosition = {}
        packed = [] if messages is None else pack(messages, facts=facts)
        job = partial(self._session.begin, packed, facts, is_correction=is_correction)
        await self._driver.store(job, self._session.where)

    # Queries

    async def query(self, messages: MessagesLike) -> AssistantMessage | AssistantMessageStream:
        """Ask once, and run nothing."""
        if self._setup.state is not None:
            raise UsageError("query stores nothing: pass state.messages, or use run(state=...).")
        await self._begin(messages)
        window = await self._windows.take(self._setup.params)
        response = await self._asker.ask(window.messages, self._setup.params, self._setup.format)
        if isinstance(response, Streaming):
            return message_stream(response.chunks, response.connection, self._conclude)
        return await self._conclude(response, self._driver)

    async def _conclude(self, completion: Completion, driver: Driver) -> AssistantMessage:
        reply = await self._asker.received(completion, driver)
        if self._setup.format and not reply.message.get("tool_calls"):
            return reply.typed_view(self._setup.format)
        return reply.view()

    # Runs

    async def complete(
        self, messages: MessagesLike | None, *, is_correction: bool = False
    ) -> Run[Any]:
        """Run to the end, or until a call waits."""
        self._is_watched = False
        async for _ in self.events(messages, is_correction=is_correction):
            pass
        return self._run

    async def events(
        self, messages: MessagesLike | None, *, is_correction: bool = False
    ) -> AsyncGenerator[Event, None]:
        """Yield the events of a whole run. With no messages, it resumes the thread."""
        await self._begin(messages, is_correction=is_correction)
        has_more_to_ask = True
        if messages is None:
            for event in self._caller.since_the_pause():
                yield event
            async with self._running_calls(is_resuming=True) as events:
                async for event in events:
                    yield event
            self._session.require_turn()
            # A typed run has only an answer that it has parsed itself, so it asks again.
            is_finished = self._session.is_answered() and not self._setup.format
            has_more_to_ask = not is_finished and not self._run.pending
        if has_more_to_ask:
            async with aclosing(self._turns()) as events:
                async for event in events:
                    yield event
        yield DoneEvent(self._setup.label, self._run)

    async def _turns(self) -> AsyncGenerator[Event, None]:
        if self._session.follows_a_pause():  # The reply that made those calls was a turn too.
            self._prepare_next_turn(made_calls=True)
        for _ in range(self._setup.max_turns):
            reply_id = new_id()
            async with aclosing(self._ask(reply_id)) as events:
                async for event in events:
                    yield event
            reply = self._asker.reply
            outcome = self._outcome_of(reply)
            answer = self._answer_in(reply, outcome)
            withheld = await self._store(reply_id, reply, outcome, answer.correction)
            for event in self._announce(reply_id, reply, answer.view, withheld):
                yield event
            if answer.correction is not None:
                continue
            if answer.problem is not None:
                raise answer.problem
            if not outcome.goes_on:
                return

            async with self._running_calls() as events:
                async for event in events:
                    yield event
            made_calls = bool(reply.message.get("tool_calls"))
            if self._run.pending or (made_calls and self._setup.autonomy == "none"):
                self._session.require_turn()
                return
            self._prepare_next_turn(made_calls=made_calls)
        raise TurnLimitError(f"There was no answer in {self._setup.max_turns} turns.", self._run)

    def _prepare_next_turn(self, *, made_calls: bool) -> None:
        if made_calls and self._setup.autonomy == "follow_up":
            self._wants_words = True
        self._params = after_calls(self._params, wants_words=self._wants_words)

    def _running_calls(self, *, is_resuming: bool = False) -> aclosing[AsyncGenerator[Event, None]]:
        events = self._caller.run_calls(
            self._asker.offered, is_watched=self._is_watched, is_resuming=is_resuming
        )
        return aclosing(events)

    # Replies

    async def _ask(self, reply_id: str) -> AsyncGenerator[Event, None]:
        """Send a window, and yield the events of the reply, which is then in `Asker.reply`."""
        setup, asker, params = self._setup, self._asker, self._params
        window = await self._windows.take_compacted(params)
        if self._is_watched:
            yield ModelStartEvent(setup.label, reply_id, self._session.has_unanswered_question())
        response = await asker.ask(window.messages, params, setup.format)
        if isinstance(response, Streaming) or params.get("stream"):
            async with aclosing(self._deltas(reply_id, response)) as events:
                async for event in events:
                    yield event
        else:
            asker.reply = await asker.received(response, self._driver)

    async def _deltas(
        self, reply_id: str, response: Completion | Streaming
    ) -> AsyncGenerator[Event, None]:
        """Yield a reply's deltas. If the reader leaves, store the text that it was given."""
        given: list[str] = []
        try:
            async with aclosing(self._asker.deltas(response)) as deltas:
                async for delta in deltas:
                    if delta.text or delta.reasoning:
                        given.append(delta.text)
                        yield DeltaEvent(self._setup.label, delta.text, delta.reasoning)
                    for call in delta.tool_calls:
                        key = call_key(reply_id, call.position)
                        yield ToolDeltaEvent(self._setup.label, key, call.name, call.arguments)
        except BaseException as ending:
            has_left = not isinstance(ending, Exception)  # It was closed, cancelled or interrupted.
            if has_left and "".join(given).strip():
                await self._driver.shield(self._store_stopped(reply_id, "".join(given)))
            raise

    async def _store_stopped(self, reply_id: str, text: str) -> None:
        reply = await self._asker.received(stopped_reply(text), self._driver)
        with suppress(ConflictError):  # The thread has moved on, and nobody is here to be told.
            await self._store(reply_id, reply, Outcome({}, goes_on=False), None)

    def _outcome_of(self, reply: ModelReply) -> Outcome:
        allows_calls = self._params.get("tool_choice") != "none"
        return outcome_of(
            reply, self._asker.hidden, wants_words=self._wants_words, allows_calls=allows_calls
        )

    def _answer_in(self, reply: ModelReply, outcome: Outcome) -> _Answer:
        if not self._setup.format or outcome.goes_on:
            return _Answer(reply.view())
        try:
            return _Answer(reply.typed_view(self._setup.format))
        except Exception as problem:  # A user's validator may raise anything.
            correction = correction_for(problem) if self._retries_left > 0 else None
            self._retries_left -= 1
            return _Answer(reply.view(), problem, correction)

    async def _store(
        self, reply_id: str, reply: ModelReply, outcome: Outcome, correction: str | None
    ) -> dict[int, Result]:
        """Store a reply, and return the results that were stored for its withheld calls."""
        job = partial(
            self._session.add_reply,
            reply_id,
            reply.message,
            reply.facts,
            outcome.withheld,
            goes_on=outcome.goes_on,
            correction=correction,
        )
        return await self._driver.store(job, self._session.where)

    def _announce(
        self, reply_id: str, reply: ModelReply, view: AssistantMessage, withheld: dict[int, Result]
    ) -> Iterator[Event]:
        """Add a stored reply to the run, with the results of the calls that must not run."""
        label, facts = self._setup.label, reply.facts
        self._run.append(view)
        self._run.finish_reason = facts.finish_reason
        if self._is_watched:
            yield ModelEndEvent(label, reply_id, facts.finish_reason, copy_of(facts.usage))
            yield MessageEvent(label, reply_id, view)
        for index, call in enumerate(view.tool_calls or ()):
            if index in withheld:
                message = self._caller.add_result(withheld[index])
                yield self._caller.ended(call_key(reply_id, index), call, withheld[index], message)
