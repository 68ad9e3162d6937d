"""A typed answer that the model has also judged."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec.agent._agent import Agent, run_with
from chatspec.agent._policy import CORRECTION_MARK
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
    values: Mapping[str, Any] | None = None,
    *,
    voting: Voting | None = None,
    **options: Any,
) -> T:
    """Render a prompt, get a typed answer, and retry with the objections until it passes the vote.

    `options` go to `Agent.run`. If no attempt passes, `VotingError` has the last objections.
    """
    prompt = render_prompt(template, **values or {})
    return cast(T, finish(_task(BLOCKING, agent, prompt, response_model, voting, options)))


async def arun_task(
    agent: Agent,
    template: str | os.PathLike[str],
    response_model: type[T],
    values: Mapping[str, Any] | None = None,
    *,
    voting: Voting | None = None,
    **options: Any,
) -> T:
    """Like `run_task`, judging the issues concurrently."""
    prompt = render_prompt(template, **values or {})
    return cast(T, await _task(ASYNC, agent, prompt, response_model, voting, options))


async def _task(
    driver: Driver,
    agent: Agent,
    prompt: str,
    answer_type: Any,
    voting: Voting | None,
    options: dict[str, Any],
) -> Any:
    voting, said = voting or Voting(()), prompt
    state = State() if options.get("state") is None else options["state"]
    judging = {key: options[key] for key in options if key not in ("state", "tool_choice")}
    judging |= {"tools": (), "format": Verdict}

    async def judge(issue: str, answer: str) -> AsyncGenerator[tuple[str, str], None]:
        question = (
            f"Judge an answer against one requirement.\n\n<task>\n{prompt}\n</task>\n\n"
            f"<answer>\n{answer}\n</answer>\n\n<requirement>\n{issue}\n</requirement>"
        )
        lead, left, reasons = 0, voting.count, []
        while lead - left < voting.required_ahead <= lead + left:
            verdict = (await run_with(agent, driver, question, **judging)).formatted
            lead, left = lead + (1 if verdict.passed else -1), left - 1
            reasons += [] if verdict.passed else [verdict.reason]
        if lead + left < voting.required_ahead:
            yield issue, " ".join(dict.fromkeys(reasons))

    answering = {**options, "state": state, "format": answer_type}
    for attempt in range(voting.max_retries + 1):
        run = await run_with(agent, driver, said, is_correction=attempt > 0, **answering)
        judges = [judge(issue, run.text) for issue in voting.issues]
        failed = {issue: reason async for issue, reason in driver.merge(judges)}
        if not failed:
            return run.formatted
        objections = [f"{issue}: {failed[issue]}" for issue in voting.issues if issue in failed]
        said = "\n- ".join([f"{CORRECTION_MARK}Give a new answer that mends this:", *objections])
    summary = f"No answer passed in {voting.max_retries + 1} attempts. {'; '.join(objections)}"
    raise VotingError(summary, run.text, objections)
