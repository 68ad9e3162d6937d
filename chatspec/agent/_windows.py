"""What a run sends next, and the summary that it asks for when that nears its budget."""

from __future__ import annotations

import logging
from functools import partial

from chatspec._core.chat import ChatMessage
from chatspec._core.drivers import Driver
from chatspec._core.json_data import Json
from chatspec.agent._asking import Asker
from chatspec.agent._replies import after_calls
from chatspec.agent._setup import Setup
from chatspec.errors import StoreError
from chatspec.state._log import Mark
from chatspec.state._session import Session
from chatspec.state._window import Window
from chatspec.thread._budget import Budget
from chatspec.thread._fit import fit

_NEARLY_FULL = 0.85
_REQUEST = (
    "The conversation is about to be shortened. Write a summary that will take its place, from "
    "which you could carry on: what the user wants and has ruled out, what has been done and "
    "found, with names, ids and figures, and what is left to do. Say which facts came from tools. "
    "Write the summary alone, and call no tool."
)

_log = logging.getLogger("chatspec")


def budget_of(setup: Setup, *, exact: bool, times: int = 1) -> Budget:
    """Return a run's budget, or one that is some `times` as large."""
    return Budget(
        setup.token_budget and setup.token_budget * times,
        tools=setup.toolbox,
        shorten=True,
        exact=exact,
        keep_results=setup.keep_results,
        overheads=setup.overheads,
        setting="token_budget",
    )


class Windows:
    """The windows of one query or run."""

    def __init__(self, setup: Setup, driver: Driver, session: Session, asker: Asker) -> None:
        self._setup = setup
        self._driver = driver
        self._session = session
        self._asker = asker
        self._may_compact = setup.compact

    async def take(self, params: Json, budget: Budget | None = None) -> Window:
        """Return the thread as it stands, after the instructions."""
        lead: list[ChatMessage] = []
        if self._setup.instructions:
            lead.append({"role": "system", "content": self._setup.instructions})
        continued = self._asker.is_continued(params)
        job = partial(self._session.window, lead, continued=continued, budget=budget)
        return await self._driver.store(job, self._session.where)

    async def take_compacted(self, params: Json) -> Window:
        """Like `take`, but first ask for a summary if turns are dropped, or soon will be."""
        window = await self.take(params)
        max_tokens = self._setup.token_budget
        if not self._may_compact or max_tokens is None:
            return window
        if not window.is_cut and window.tokens < max_tokens * _NEARLY_FULL:
            return window
        job = partial(self._session.last_to_cover, max_tokens)
        last_covered = await self._driver.store(job, self._session.where)
        if last_covered is None:
            return window
        if window.is_cut:  # The summary should see what the cut has just dropped.
            window = await self.take(params, budget_of(self._setup, exact=True, times=2))
        try:
            await self._summarise(window, params, last_covered)
        except StoreError:
            raise
        except Exception:
            self._may_compact = False
            _log.warning("No summary was made, so turns are dropped.", exc_info=True)
        return await self.take(params)

    async def _summarise(self, window: Window, params: Json, last_covered: Mark) -> None:
        request = _summary_request(window.messages, budget_of(self._setup, exact=True))
        # The tools and any free choice among them stay, or the cache would be missed.
        response = await self._asker.ask(request, after_calls(params, wants_words=False), None)
        async for _ in self._asker.deltas(response):
            pass
        job = partial(self._session.add_summary, self._asker.reply.completion, last_covered)
        await self._driver.store(job, self._session.where)


def _summary_request(messages: list[ChatMessage], budget: Budget) -> list[ChatMessage]:
    """Put the request after the window, so that it is read from the cache."""
    request: ChatMessage = {"role": "user", "content": _REQUEST}
    whole = fit([*messages, request], budget)
    if not whole.is_cut:
        return whole.messages
    # The newest message stays in the thread, so it gives way before the oldest does.
    end = len(messages) - 1
    while end > 0 and messages[end]["role"] == "tool":
        end -= 1
    return fit([*messages[:end], request], budget).messages
