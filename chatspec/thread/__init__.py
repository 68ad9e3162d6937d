"""Check, repair and trim threads."""

from chatspec.thread._budget import Budget
from chatspec.thread._repair import Problem, Review, check_messages, repair_messages, review
from chatspec.thread._tokens import Overheads
from chatspec.thread._trim import trim_messages

__all__ = [
    "Budget",
    "Overheads",
    "Problem",
    "Review",
    "check_messages",
    "repair_messages",
    "review",
    "trim_messages",
]
