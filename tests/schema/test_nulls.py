"""Null selects a default in the same way in a flat signature and in a nested one."""

from dataclasses import make_dataclass
from typing import Any, Literal

from hypothesis import given, settings
from hypothesis import strategies as st

from chatspec import Tool, ToolCallError

TYPES = [int, int | None, list[int], list[int | None], dict[str, int], Any, Literal[1, None]]
VALUES = [None, None, 1, [1], [None], {"a": None}]


def outcome(tool, arguments):
    try:
        return tool.call(arguments)
    except ToolCallError:
        return "refused"


@settings(max_examples=60, derandomize=True)
@given(
    st.lists(st.sampled_from(TYPES), min_size=3, max_size=3),
    st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(VALUES)), min_size=8),
)
def test_the_flat_lane_agrees_with_the_walk(types, calls):
    a, b, c = types
    cls = make_dataclass("Fields", [("a", a), ("b", b, 7), ("c", c, 8)])

    def holder(inner: cls):
        return inner

    flat, nested = Tool(cls), Tool(holder)
    for arguments in calls:
        assert outcome(flat, arguments) == outcome(nested, {"inner": arguments})
