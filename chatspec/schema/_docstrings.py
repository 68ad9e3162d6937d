"""A description and its parameters' texts, from a Google, NumPy or reST docstring.

docstring-parser does the reading. It drops in silence what it does not know, such as a note after
the parameters, so we check what it gives against the docstring. A line leaves the description only
if all its words are in an entry: a parameter's, or one for Python callers, such as Returns. A
docstring that it cannot read is the description, whole.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from docstring_parser import Docstring, DocstringMeta, DocstringParam

# Each style has a line that the others lack. The first style whose line is found is used.
_SIGN_OF_STYLE = {
    "numpy": re.compile(r"^-{3,}$", re.MULTILINE),
    "rest": re.compile(r"^:\w[^:\n]*:(?!`)", re.MULTILINE),
    "google": re.compile(r"^[A-Z][\w ]*:$", re.MULTILINE),
}
_MORE_GOOGLE_HEADINGS = ("Keyword Args", "Keyword Arguments", "Kwargs", "Fields")
_HEADING = re.compile(
    r"((keyword |other )?(args|arguments|params|parameters)|kwargs|attributes|fields"
    r"|returns?|yields?|raises?|warns|except|exceptions|examples?|see also|references):?",
    re.IGNORECASE,
)
_START_OF_PARAMETERS = re.compile(r"^ *(:param |Args:$)", re.MULTILINE)
_PROSE_UP_TO_A_FIELD = re.compile(r"\n\n[^\s:].*(\n(?!:).*)*")  # It starts at the margin.
_WORDS_OF_MARKUP = frozenset(("type", "rtype", "optional", "default"))
_WORD = re.compile(r"\w+")
_NAMES = re.compile(r"(- )?[\\*`]*\w+`?(, *\**\w+)*")  # As in `x`, *args or "- a, b".
# A full stop, just two words, or three in a row that are not like "list of str".
_PROSE = re.compile(r"\.$|^\w+ \w+$|\w+ (?!of |or )\w+ (?!of |or )\w")
_RANGE_OR_CHOICES = re.compile(r"""\b\d|[{'"]""")


class Doc(NamedTuple):
    """A docstring's prose, and its text for each parameter or attribute."""

    description: str
    fields: dict[str, str]
    is_unread: bool = False
    """What it says of parameters could not be read, and is still in `description`."""


def tidy_text(text: str) -> str:
    """Remove trailing whitespace from every line, and blank lines from both ends."""
    if "\n" not in text:
        return text.strip()
    return "\n".join([line.rstrip() for line in text.split("\n")]).strip()


def parse_docstring(docstring: str | None) -> Doc:
    """Split a docstring in any of the three styles."""
    whole = tidy_text(inspect.cleandoc(docstring or ""))
    style = next((style for style, sign in _SIGN_OF_STYLE.items() if sign.search(whole)), None)
    if style is None:
        return Doc(whole, {})

    from docstring_parser import DocstringParam, ParseError

    text = whole
    if style == "rest":  # A field would swallow the prose after it.
        text = _PROSE_UP_TO_A_FIELD.sub("", whole)
    try:
        parsed = _parser(style)(_with_its_indents(text))
    except (ParseError, IndexError):  # The second is for a field with no name.
        return Doc(whole, {}, is_unread=True)
    fields: dict[str, str] = {}
    words_by_entry = []
    for entry in parsed.meta:
        if isinstance(entry, DocstringParam):
            if style == "rest" or _is_about_parameters(entry):  # `:param` leaves no doubt.
                _add_text(entry, fields)
                words_by_entry.append(_words_of(entry))
        elif _is_for_python_callers(entry):
            words_by_entry.append(_words_of(entry))
    if not words_by_entry:
        return Doc(whole, {}, is_unread=True)
    return Doc(_without_entries(whole, words_by_entry), fields)


def _with_its_indents(text: str) -> str:
    """Python's cleaning takes the indent off what stands under a heading on the first line."""
    first_line, _, others = text.partition("\n")
    if _HEADING.fullmatch(first_line) and first_line.endswith(":") and not others.startswith(" "):
        others = textwrap.indent(others, "  ")
    return f"\n{first_line}\n{others}"  # With a first line of its own, the parser leaves it so.


@cache
def _parser(style: str) -> Callable[[str], Docstring]:
    from docstring_parser import google, numpydoc, rest

    if style == "numpy":
        return numpydoc.NumpydocParser().parse
    if style == "rest":
        return rest.parse
    parser = google.GoogleParser()
    for heading in _MORE_GOOGLE_HEADINGS:
        parser.add_section(google.Section(heading, "param", google.SectionType.MULTIPLE))
    return parser.parse


def _is_about_parameters(entry: DocstringParam) -> bool:
    """The parser takes all before a colon for a name, even a sentence, a label or `https`."""
    is_label = entry.arg_name.istitle() and len(entry.arg_name) > 1
    is_url = (entry.description or "").startswith("//")
    return _NAMES.fullmatch(entry.arg_name) is not None and not is_label and not is_url


def _is_for_python_callers(entry: DocstringMeta) -> bool:
    from docstring_parser import DocstringRaises, DocstringReturns
    from docstring_parser.common import DocstringExample

    if _START_OF_PARAMETERS.search(entry.description or ""):  # By their indent, it swallowed them.
        return False
    if isinstance(entry, (DocstringRaises, DocstringReturns)):
        # In NumPy's style, a remark after the last section passes for a type.
        kind = entry.type_name or ""
        is_remark = kind.endswith(".") or (not entry.description and _PROSE.search(kind))
        return not is_remark
    return isinstance(entry, DocstringExample) or entry.args in (["see_also"], ["references"])


def _add_text(entry: DocstringParam, fields: dict[str, str]) -> None:
    lines = (entry.description or "").split("\n")
    kind = entry.type_name or ""
    if _PROSE.search(kind) or _RANGE_OR_CHOICES.search(kind):  # A bare type is left to the schema.
        lines.insert(0, kind)
    text = "\n".join(map(str.strip, lines)).strip()
    for name in _WORD.findall(entry.arg_name):
        fields[name] = f"{fields.get(name, '')}\n{text}".strip()


def _words_of(entry: DocstringMeta) -> frozenset[str]:
    texts = [value for value in vars(entry).values() if isinstance(value, str)]
    texts += entry.args[:1]  # Such as the `param` of `:param`.
    return _WORDS_OF_MARKUP.union(_WORD.findall(" ".join(texts)))


def _without_entries(docstring: str, words_by_entry: list[frozenset[str]]) -> str:
    """Return the lines before the first section, and those after it that no entry has."""
    kept = []
    is_in_sections = is_kept = False
    for line in docstring.split("\n"):
        words = _WORD.findall(line)
        is_heading = _HEADING.fullmatch(line) is not None
        is_in_sections = is_in_sections or is_heading or line.startswith(":")
        if not is_in_sections:
            is_kept = True
        elif words:  # An underline shares the fate of the line before it.
            is_in_an_entry = any(entry.issuperset(words) for entry in words_by_entry)
            is_kept = not is_heading and not is_in_an_entry
        if is_kept or not line:
            kept.append(line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip()
