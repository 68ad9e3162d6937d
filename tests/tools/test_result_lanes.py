"""Built-in data and flat records skip the walk, and must read as if they had not."""

import json
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from chatspec.tools._results import to_content


@dataclass
class Row:
    cell: object


class Model(BaseModel):
    cell: object


class Opaque:
    """No lane takes a result that holds one."""


BUILT_IN = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
SCALARS = BUILT_IN | st.dates() | st.datetimes() | st.uuids() | st.decimals() | st.timedeltas()
KEYS = st.text("ab", max_size=2) | st.integers(0, 9)
NESTED = st.recursive(
    BUILT_IN,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)
RECORDS = st.dictionaries(KEYS, SCALARS) | st.builds(Row, SCALARS) | st.builds(Model, cell=SCALARS)


@settings(max_examples=150, derandomize=True)
@given(st.lists(NESTED | RECORDS, min_size=1, max_size=3))
def test_the_lanes_agree_with_the_walk(items):
    walked = json.loads(to_content([*items, Opaque()]))
    assert json.loads(to_content(items)) == walked[:-1]
