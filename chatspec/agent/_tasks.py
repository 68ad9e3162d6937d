"""A typed answer that the model has also judged."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec._core.json_data import Json
from chatspec.agent._agent import Agent, loop_of
from chatspec.agent._events import Run
from chatspec.agent._replies import CORRECTION_MARK
from chatspec.agent._templates import render_prompt
from chatspec.errors import UsageError, VotingError
from chatspec.state import State

T = TypeVar("T")


@dataclass(frozen=True)
class Voting:
    """How an answer is judged. Each of `issues` is a requirement that it must meet.

    An issue passes if, out of `count` votes, those for lead those against by `required_ahead`.
    """

    issues: Sequence[str]
    count: int = 1
    required_ahead: int = 1
    max_retries: int = 3

    def __post_init__(self) -> None:
        if isinstance(self.issues, str):
            raise UsageError("issues must be a list of strings.")
        if not 1 <= self.required_ahead <= self.count or self.max_retries < 0:
            raise UsageError("Voting needs 1 <= required_ahead <= count, and max_retries >= 0.")

    @classmethod
    def single_shot(cls, issues: Sequence[str], max_retries: int = 3) -> Voting:
        """One vote decides."""
        return cls(issues, 1, 1, max_retries)

    @classmethod
    def threshold(cls, issues: Sequence[str], max_retries: int = 3) -> Voting:
        """Two votes out of three."""
        return cls(issues, 3, 1, max_retries)

    @classmethod
    def k_ahead(cls, issues: Sequence[str], max_retries: int = 3) -> Voting:
        """Four votes out of five, which is a lead of three."""
        return cls(issues, 5, 3, max_retries)


# The model reads this class's name and docstring, as its response format.
@dataclass
class Verdict:
    """A judgement of an answer against one requirement.

    Attributes:
        reason: Why the answer does or does not meet the requirement.
        passed: Whether it meets the requirement.
    """

    reason: str
    passed: bool


def run_task(
    agent: Agent,
    template: str | os.PathLike[str],
    response_model: type[T],
    values: Mapping[str, object] | None = None,
    *,
    voting: Voting | None = None,
    **options: Any,
) -> T:
    """Render a prompt, get a typed answer, and retry with the objections until it passes the vote.

    `options` go to `Agent.run`. If no attempt passes, `VotingError` has the last objections.
    """
    prompt = render_prompt(template, **values or {})
    return finish(_task(BLOCKING, agent, prompt, response_model, voting, options))


async def arun_task(
    agent: Agent,
    template: str | os.PathLike[str],
    response_model: type[T],
    values: Mapping[str, object] | None = None,
    *,
    voting: Voting | None = None,
    **options: Any,
) -> T:
    """Like `run_task`, judging the issues concurrently."""
    prompt = render_prompt(template, **values or {})
    return await _task(ASYNC, agent, prompt, response_model, voting, options)


async def _task(
    driver: Driver,
    agent: Agent,
    prompt: str,
    answer_type: type[T],
    voting: Voting | None,
    options: Json,
) -> T:
    voting = voting or Voting(())
    state = options.get("state") or State()
    answering = {**options, "state": state, "format": answer_type}
    jury = _Jury(driver, agent, prompt, voting, options)
    request = prompt
    for attempt in range(voting.max_retries + 1):
        loop = loop_of(agent, driver, **answering)
        run: Run[T] = await loop.complete(request, is_correction=attempt > 0)
        answer = run.formatted  # This raises if a call waits, which leaves nothing to judge.
        objections = await jury.objections_to(run.text)
        if not objections:
            return answer
        request = "\n- ".join([f"{CORRECTION_MARK}Give a new answer that mends this:", *objections])
    summary = f"No answer passed in {voting.max_retries + 1} attempts. {'; '.join(objections)}"
    raise VotingError(summary, run.text, objections)


class _Failure(NamedTuple):
    issue: str
    reasons: str


class _Jury:
    """Has an agent judge the answers to one prompt, each vote on a new thread with no tools."""

    def __init__(
        self, driver: Driver, agent: Agent, prompt: str, voting: Voting, options: Json
    ) -> None:
        self._driver = driver
        self._agent = agent
        self._prompt = prompt
        self._voting = voting
        self._options = {**options, "state": None, "tools": (), "format": Verdict}
        self._options.pop("tool_choice", None)

    async def objections_to(self, answer: str) -> list[str]:
        """Return each issue that fails, with the reasons given."""
        issues = self._voting.issues
        ballots = [self._vote_on(issue, answer) for issue in issues]
        failed = {issue: reasons async for issue, reasons in self._driver.merge(ballots)}
        return [f"{issue}: {failed[issue]}" for issue in issues if issue in failed]

    async def _vote_on(self, issue: str, answer: str) -> AsyncGenerator[_Failure, None]:
        """Vote until the outcome is settled. It is a generator so that the driver can merge it."""
        question = (
            f"Judge an answer against one requirement.\n\n<task>\n{self._prompt}\n</task>\n\n"
            f"<answer>\n{answer}\n</answer>\n\n<requirement>\n{issue}\n</requirement>"
        )
        lead = 0
        reasons = []
        for votes_left in reversed(range(self._voting.count)):
            run = await loop_of(self._agent, self._driver, **self._options).complete(question)
            if run.formatted.passed:
                lead += 1
            else:
                lead -= 1
                reasons.append(run.formatted.reason)
            if lead - votes_left >= self._voting.required_ahead:
                return
            if lead + votes_left < self._voting.required_ahead:
                yield _Failure(issue, " ".join(dict.fromkeys(reasons)))
                return
