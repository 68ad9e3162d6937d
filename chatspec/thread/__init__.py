"""Check, repair and trim threads."""

from chatspec.thread._repair import Problem, check_messages, repair_messages
from chatspec.thread._trim import trim_messages

__all__ = ["Problem", "check_messages", "repair_messages", "trim_messages"]
