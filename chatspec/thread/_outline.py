"""The parts of a thread that a window must respect.

- The *head* is the system messages that open the thread.
- A *group* is a message with the results that follow it. It is kept or dropped whole.
- A *question* is a user message that starts a turn. The *open* questions are the last one, and
  those before it back to a final answer.
- A *compaction* is a provider's own summary, inside a reply. The *summary* is ours, from a store.

Groups and questions are named by the index of their first message.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from chatspec._core.blocks import answers_earlier_block, holds_compaction
from chatspec._core.chat import ChatMessage
from chatspec._core.content import SYSTEM_ROLES, opens_turn

RESULT_ROLES = ("tool", "function")


class Excerpt(NamedTuple):
    """What a store knows when it hands over only the end of a thread."""

    start: int = 0
    """The thread is unbroken from this index. Earlier messages are there only to be pinned."""
    positions: Sequence[int] | None = None
    """Each message's place in the whole thread, counting from after its leading system messages."""
    mid_turn: Container[int] = ()
    """The user messages that start no turn, and the replies that end none."""
    summary: int | None = None
    """The index of the summary that stands for earlier turns."""
    head: int | None = None
    """How many system messages open the thread. One that only opens the excerpt is not one."""


WHOLE_THREAD = Excerpt()


class Outline:
    """Finds the groups and questions of a thread, looking only where it is asked to."""

    def __init__(self, messages: list[ChatMessage], excerpt: Excerpt) -> None:
        self._messages = messages
        self._excerpt = excerpt
        self.head = _count_leading_system(messages) if excerpt.head is None else excerpt.head
        self.unbroken_from = max(self.head, excerpt.start)

    def is_question(self, at: int) -> bool:
        if at in self._excerpt.mid_turn or at == self._excerpt.summary:
            return False
        return opens_turn(self._messages[at])

    def open_questions(self) -> list[int]:
        """Return the open questions, newest first."""
        questions: list[int] = []
        for at in reversed(range(self.head, len(self._messages))):
            if self.is_question(at):
                questions.append(at)
            elif questions and self._is_final_answer(at):
                break
        return questions

    def newest_reply(self, floor: int) -> int:
        """Return the newest group of the assistant's, or `floor` if there is none after that."""
        start = len(self._messages)
        while start > floor:
            start = self.group_before(start, floor)
            if self._messages[start]["role"] == "assistant":
                break
        return start

    def newest_compaction(self) -> list[int]:
        """Return a provider's own summary, after its question so that a user still speaks first."""
        for at in reversed(range(self.head, len(self._messages))):
            message = self._messages[at]
            if "provider_data" in message and holds_compaction(message):
                group = self.group_before(at + 1, self.head)
                question = next(filter(self.is_question, reversed(range(self.head, at))), None)
                return [group] if question is None else [question, group]
        return []

    def group_before(self, end: int, floor: int) -> int:
        """Return the start of the group that ends at `end`, but no index under `floor`."""
        start = end - 1
        while start > floor and not self._opens_group(start):
            start -= 1
        return start

    def end_of_group(self, start: int) -> int:
        end = start + 1
        while end < len(self._messages) and not self._opens_group(end):
            end += 1
        return end

    def position(self, at: int) -> int:
        """Return a message's place in the whole thread, which stays the same as that grows."""
        positions = self._excerpt.positions
        if positions is None:
            return at - self.head
        if at < len(positions):
            return positions[at]
        return positions[-1] + 1  # The end of the thread.

    def _is_final_answer(self, at: int) -> bool:
        message = self._messages[at]
        if message["role"] != "assistant" or at in self._excerpt.mid_turn:
            return False
        return not message.get("tool_calls") and not message.get("function_call")

    def _opens_group(self, at: int) -> bool:
        message = self._messages[at]
        if message["role"] in RESULT_ROLES:
            return False
        return "provider_data" not in message or not answers_earlier_block(message)


def _count_leading_system(messages: list[ChatMessage]) -> int:
    for at, message in enumerate(messages):
        if message["role"] not in SYSTEM_ROLES:
            return at
    return len(messages)
