"""`help()` shows what the reference documents, and nothing else."""

import pydoc
import re
from pathlib import Path

import pytest

from chatspec import Tool, Toolbox

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"


def documented_members(cls):
    section = REFERENCE.read_text("utf-8").split(f"\n## {cls.__name__}\n")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\|([^|]*)\|", section, re.M)
    return set(re.findall(r"`(\w+)", " ".join(first_cells)))


@pytest.mark.parametrize("made", [Tool(lambda: None), Toolbox([])], ids=["Tool", "Toolbox"])
def test_the_public_members_are_the_documented_ones(made):
    public = {name for name in dir(made) if not name.startswith("_")}
    assert public == documented_members(type(made))
    shown = pydoc.render_doc(type(made), renderer=pydoc.plaintext)
    for name in public:
        docstring = getattr(type(made), name).__doc__
        assert docstring and docstring.splitlines()[0] in shown, name


def test_a_tools_options_cannot_be_changed_behind_its_checks():
    with pytest.raises(AttributeError):
        Tool(lambda: None).approval = True


def test_definitions_share_nothing():
    def search(query: str, tags: list[str], more: list[str]): ...

    made = Tool(search)
    first, untouched = made.definition, Tool(search).definition
    properties = first["function"]["parameters"]["properties"]
    properties["tags"]["items"].clear()
    assert properties["more"]["items"] and made.definition == untouched
