import re
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from typing_extensions import TypedDict, Unpack

from chatspec import convert_to_tool

PROSE = "Brew a pot.\n\nIt takes: four minutes."
GOOGLE = """

    Args:
        beans (dict(str, int)): Their origin,
            as printed: on the bag.
        cups: How many.

    Returns:
        The order.
    """
NUMPY = """

    Parameters
    ----------
    beans : str
        Their origin,
        as printed: on the bag.
    cups, mugs : int
        How many.

    Returns
    -------
    order : str
    """
REST = """

    :param str beans: Their origin,
        as printed: on the bag.
    :type beans: str
    :param cups: How many.
    :returns: The order.
    """


def described(obj):
    function = convert_to_tool(obj)["function"]
    properties = function["parameters"]["properties"]
    return function.get("description"), {
        key: properties[key].get("description") for key in properties
    }


def with_doc(text):
    def brew(beans: str, cups: int): ...

    brew.__doc__ = text
    return described(brew)


@pytest.mark.parametrize("sections", [GOOGLE, NUMPY, REST])
def test_the_three_styles_read_alike(sections):
    description, fields = with_doc("Brew a pot.  \n\n    It takes: four minutes." + sections)
    assert description == PROSE
    assert fields == {"beans": "Their origin,\nas printed: on the bag.", "cups": "How many."}


@pytest.mark.parametrize(
    ("sections", "remark"),
    [
        (":param cups: Many.\n:returns: Tea.", ".. warning::\n\n    It is hot."),
        (":param cups: Many.", "Strengths:\n\n    weak: for guests\n\n    strong: for us"),
        (
            "Parameters\n----------\ncups\n    Many.\n\nReturns\n-------\nstr\n    Tea.",
            "Note: always ask the guest\nbefore you pour.",
        ),
    ],
)
def test_a_remark_after_the_last_section_stays_whole(sections, remark):
    description, fields = with_doc(f"Brew.\n\n{sections}\n\n{remark}")
    assert description == f"Brew.\n\n{remark}"
    assert fields == {"beans": None, "cups": "Many."}


def test_untidy_docstrings_lose_nothing():
    assert with_doc("Args:\n    cups: How many.") == (None, {"beans": None, "cups": "How many."})
    text = (
        "Brew.\n\nArgs:\n  - beans: Origin.\n\nNote:\n  It is hot.\n\nReturns: Tea.\nUse it twice."
    )
    assert with_doc("\n" + text) == (
        "Brew.\n\nNote:\n  It is hot.\n\nReturns: Tea.\nUse it twice.",
        {"beans": "Origin.", "cups": None},
    )


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n  - beans - Origin.\n  not an entry at all",
        "Args:\n  cups — Many.",
        "Args:\n  cups：Many.",
        "Args:\n  `cups` -- Many.",
        ":param dict[str, int] beans: Origin.",
        ": :\n:param cups: Many.",
    ],
)
def test_a_docstring_with_an_unreadable_entry_is_the_description(section):
    text = f"Brew.\n\n{section}\n\nReturns:\n  Tea."
    assert with_doc(text) == (text, {"beans": None, "cups": None})


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n  beans: Origin.\n  Never more than: four.",
        "Args:\n  cups (int) at most four\n    default: 2",
        "Args:\n  cups (int) = 2: Many.",
        "Args:\n  beans: See\n  https://example.com/beans",
        "Args:\n  cups: Many.\n  Default: two",
        "Args:\n    beans: Origin.\n  cups: Many.",
        "Args:\n  cups: Many.\n\nArgs:\n  cups: Clean.",
        "Returns:\n  Tea.\n\n  Args:\n    cups: Many.",
        ":returns: Tea.\n  :param cups: Many.",
        "Returns\n-------\nstr\n\n:param cups: Many.",
        "Parameters\n---\ncups : int\n    Many.",
        "Parameters\n----------\ncups : int\n    Many.\n\nNever brew twice.",
        "Parameters\n----------\nbeans\n  Examples\n  --------\n  Java\ncups\n  Many.",
    ],
)
def test_what_the_parser_misreads_stays_in_sight(section):
    description, fields = with_doc(f"Brew.\n\n{section}")
    shown = " ".join([description, *fields, *filter(None, fields.values())])
    markup = {"Args", "Returns", "Parameters", "int", "str", "default"}
    assert set(re.findall(r"\w+", section)) - markup <= set(re.findall(r"\w+", shown))


@pytest.mark.parametrize(
    ("section", "text"),
    [
        ("Args:\n  cups (int, 1-10): Many.", "int, 1-10\nMany."),
        ("Parameters\n----------\ncups : {1, 2}\n    Many.", "{1, 2}\nMany."),
        ("Parameters\n----------\ncups : how many cups,\n    at most.", "how many cups,\nat most."),
        ("Parameters\n----------\ncups: Many.", "Many."),
        ("Parameters\n----------\ncups: How many", "How many"),
        ("Args:\n  cups (per guest): Many.", "per guest\nMany."),
        (":param cups: Many.\n:type cups: an even number", "an even number\nMany."),
    ],
)
def test_words_in_the_place_of_a_type_are_kept(section, text):
    assert with_doc(f"Brew.\n\n{section}") == ("Brew.", {"beans": None, "cups": text})


@pytest.mark.parametrize(
    "kind",
    ["int, optional", "list of str or None", "Optional[np.ndarray]", "bool, default=True", "`Cup`"],
)
@pytest.mark.parametrize(
    "section",
    [
        "Args:\n  cups ({}): Many.",
        "Parameters\n----------\ncups : {}\n  Many.",
        ":param cups: Many.\n:type cups: {}",
    ],
)
def test_a_bare_type_is_left_to_the_schema(section, kind):
    assert with_doc(f"Brew.\n\n{section.format(kind)}")[1]["cups"] == "Many."


@pytest.mark.parametrize("returns", ["Returns:\n  Tea.", "Returns\n-------\nstr\n    Tea.\n"])
def test_returns_takes_no_later_remark_with_it(returns):
    remark = "Note: cups must be even." if ":" in returns else "The cups must be even."
    assert with_doc(f"Brew.\n\n{returns}\n{remark}")[0] == f"Brew.\n\n{remark}"


@pytest.mark.parametrize("last", ["", ":return: Tea.\n", ":return: Tea.\n:rtype: str\n"])
def test_a_paragraph_after_rest_fields_is_description(last):
    text = f"Brew.\n\nSlowly.\n:param cups: Many.\n{last}\nNever brew\ntwice."
    description = "Brew.\n\nSlowly.\n\nNever brew\ntwice."
    assert with_doc(text) == (description, {"beans": None, "cups": "Many."})


def test_a_line_that_starts_with_a_role_stays_in_its_entry():
    text = "Brew.\n\n:param cups: A count, or a\n    :class:`Tray`.\n:raises ~a.Error: If empty."
    assert with_doc(text) == ("Brew.", {"beans": None, "cups": "A count, or a\n:class:`Tray`."})


LINES = ["", "Args:", "Note:", "Notes\n-----", "{}", "  {}", "    {}"]
GOOGLE_LINES = ["  cups: {}", "cups: {}", "  beans (str): {}", ":param cups: {}", ":note: {}"]
NUMPY_LINES = ["Parameters\n----------", "cups : int", "beans"]  # Here a type follows the colon.


@given(
    st.lists(st.sampled_from(LINES + GOOGLE_LINES), max_size=8)
    | st.lists(st.sampled_from(LINES + NUMPY_LINES), max_size=8)
)
def test_no_sentence_is_lost(lines):
    sentences = [f"Sentence number {at}." for at in range(len(lines))]
    text = "\n".join(map(str.format, lines, sentences))
    shown = str(with_doc(f"Brew.\n{text}"))
    assert [one for one in sentences if one in text and one not in shown] == []


def test_docstring_parser_is_imported_only_for_a_section_of_parameters():
    script = "import chatspec, sys\ndef f():\n 'Brew: tea.'\nchatspec.Tool(f)\nprint(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"docstring_parser" not in loaded


@dataclass
class Base:
    a: int
    """From an attribute."""


@dataclass
class Child(Base):
    """A child.

    Attributes:
        b: From the class.
    """

    b: int
    c: Annotated[int, "From Annotated."]
    d: int = field(metadata={"description": "From metadata."})


class Model(BaseModel):
    """A model.

    Attributes:
        b: From the class.
    """

    a: int
    """From an attribute."""
    b: int = Field(alias="bee")
    c: int = Field(description="From Field.")


class Keys(TypedDict):
    a: int
    """From an attribute."""


class MoreKeys(Keys):
    b: int


class Pair(NamedTuple):
    a: int


def test_classes_gather_descriptions_from_every_source():
    shared = {"a": "From an attribute."}
    assert described(Child) == (
        "A child.",
        shared | {"b": "From the class.", "c": "From Annotated.", "d": "From metadata."},
    )
    assert described(Model) == ("A model.", shared | {"bee": "From the class.", "c": "From Field."})
    assert described(MoreKeys) == (None, shared | {"b": None})


def test_a_class_keeps_the_unreadable_docstrings_of_its_constructor_and_bases():
    class Pot:
        """A pot."""

        def __init__(self, cups: int):
            """Args:
            cups - Many.
            """

    class Teapot(Pot):
        """A teapot."""

    assert described(Pot)[0] == "A pot.\n\nArgs:\ncups - Many."
    assert described(Teapot)[0] == "A teapot.\n\nArgs:\ncups - Many."


def test_a_function_may_describe_the_keys_that_it_unpacks():
    def brew(**keys: Unpack[MoreKeys]):
        """Keyword Args:
        b: From the function.
        """

    assert described(brew)[1] == {"a": "From an attribute.", "b": "From the function."}


def test_generated_docstrings_are_no_description():
    assert described(Base)[0] is described(Pair)[0] is None


@pytest.mark.parametrize("entry", ["`cups`: Many.", "mugs, cups: Many."])
def test_other_ways_to_write_an_entry(entry):
    assert with_doc(f"Args:\n    fields: Other.\n    {entry}") == (
        None,
        {"beans": None, "cups": "Many."},
    )


def test_prose_that_looks_like_a_heading_stays():
    text = "Search.\nFields: id and status.\nMethods: GET only.\n:note: Slow."
    assert with_doc(text)[0] == text


def test_a_rest_parameter_may_have_a_capital():
    def connect(Port: int):
        """:param Port: Where it listens."""

    assert described(connect) == (None, {"Port": "Where it listens."})
