"""A schema that is composed from the memo is the one that Pydantic gives for the whole."""

import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, Union
from uuid import UUID

from annotated_types import Ge, MaxLen
from hypothesis import given, settings
from hypothesis import strategies as st

from chatspec import convert_to_tool

LEAVES = [str, int, float, bool, None, Any, date, Decimal, UUID, Literal["a", 1], Literal[1, "a"]]
CONSTRAINED = [Annotated[int, Ge(1)], Annotated[str, MaxLen(3)]]
HINTS = st.recursive(
    st.sampled_from(LEAVES + CONSTRAINED),
    lambda inner: st.one_of(
        st.builds(lambda one: list[one], inner),
        st.builds(lambda one: dict[str, one], inner),
        st.builds(lambda one, other: tuple[one, other], inner, inner),
        st.builds(lambda one, other: Union[one, other], inner, inner),  # noqa: UP007
    ),
    max_leaves=4,
)


def schema_text(hint):
    def f(x=1): ...

    f.__annotations__ = {"x": hint}
    return json.dumps(convert_to_tool(f))


@settings(max_examples=100, derandomize=True)
@given(HINTS)
def test_the_memo_agrees_with_the_general_path(hint):
    never_remembered = Annotated[hint, object()]
    assert schema_text(hint) == schema_text(never_remembered)
