"""`help()` shows what the reference documents, and nothing else."""

import pydoc

import pytest

from chatspec import Agent, State
from tests.tools.test_surface import documented_members


@pytest.mark.parametrize("made", [State(), Agent(print)], ids=["State", "Agent"])
def test_the_public_members_are_the_documented_ones(made):
    cls = type(made)
    public = {name for name in dir(made) if not name.startswith("_")}
    assert public == documented_members(cls) - {"len"}
    shown = pydoc.render_doc(cls, renderer=pydoc.plaintext)
    for name in public:
        member = vars(cls).get(name)
        if hasattr(member, "__get__"):
            assert member.__doc__ and member.__doc__.splitlines()[0] in shown, name
        else:  # A plain attribute cannot have a docstring of its own.
            assert f"`{name}`" in cls.__doc__, name
