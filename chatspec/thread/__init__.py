"""Check, repair and trim threads."""

from chatspec.thread._repair import Problem, Review, check_messages, repair_messages, review
from chatspec.thread._tokens import estimate_tokens
from chatspec.thread._trim import Budget, trim_messages

__all__ = [
    "Budget",
    "Problem",
    "Review",
    "check_messages",
    "estimate_tokens",
    "repair_messages",
    "review",
    "trim_messages",
]
