"""A description and its parameters' texts, from a Google, NumPy or reST docstring.

docstring-parser reads the parameters. Given a whole docstring, it drops in silence the sections
that it does not know and the prose that follows one. So it is handed the parameter sections alone,
and the rest is the description, less what only a Python caller needs, such as Returns.

No other text is lost: if one entry cannot be read, the description is the whole docstring.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from docstring_parser import Docstring, DocstringParam

Style: TypeAlias = Literal["numpy", "google", "rest"]

_PARAMETER_TITLES = "(?:keyword |other |kw)?(?:arg(?:ument)?s|param(?:eter)?s)|attributes|fields"
_PYTHON_TITLES = "returns?|yields?|raises?|warns|examples?|see also|references|methods"
_PARAMETER_FIELDS = "param(?:eter)?|arg(?:ument)?|key(?:word)?|i?var"
_PYTHON_FIELDS = "returns?|yields?|raises?|except(?:ion)?|examples?|(?:r|y|var)?type|meta"

_TITLE = rf"(?i:(?P<parameters>{_PARAMETER_TITLES})|{_PYTHON_TITLES})"
_ANY_TITLE = rf"\ *(?i:{_PARAMETER_TITLES}|{_PYTHON_TITLES}):?$"
_UNDERLINE = r"\n\ *(?:-{3,}|={3,})$"
_UNTITLED_LINE = rf"(?:\n(?!{_ANY_TITLE}).+)"
_INDENTED_LINE = r"(?:\n+(?P=margin)\ .*)"

# Each matches one section that leaves the description. `parameters` is set if it lists them.
_SECTIONS: dict[Style, str] = {
    "numpy": rf"^ *{_TITLE}:?{_UNDERLINE}(?P<body>(?:\n(?!.+{_UNDERLINE}).*)*)",
    "google": (
        rf"^(?P<margin> *)(?:{_TITLE}:$|(?P<inline>Returns?|Yields?|Raises?):.+)"
        # A section on a docstring's first line loses its indent, and some authors give none.
        rf"(?P<body>{_INDENTED_LINE}+|(?(inline)|(?:\n*{_UNTITLED_LINE}+)?))"
    ),
    "rest": (
        rf"^(?P<margin> *)[:@](?:(?P<parameters>{_PARAMETER_FIELDS})|{_PYTHON_FIELDS})"
        rf"(?P<body>(?: [^:\n]+)?:(?: .*)?${_INDENTED_LINE}*)"
    ),
}
_SIGNS: dict[Style, tuple[str, ...]] = {"numpy": ("---", "==="), "google": (":",), "rest": (":",)}
_NEVER_PARAMETERS = ("Args", "Important", "Note", "Notes", "Warning")
_ENTRY_HEAD = r"(?:[-*] )?[*`]*(?P<names>\w+(?:, *\**\w+)*)[*`]*\s*(?s:\(.*\))?\s*(?:=.*)?"


class Doc(NamedTuple):
    """A docstring's prose, and its text for each parameter or attribute."""

    description: str
    fields: dict[str, str]


class _Unreadable(Exception):
    """A section of parameters has text that belongs to no parameter."""


def tidy_text(text: str) -> str:
    """Remove trailing whitespace from every line, and blank lines from both ends."""
    if "\n" not in text:
        return text.strip()
    return "\n".join([line.rstrip() for line in text.split("\n")]).strip()


def parse_docstring(docstring: str | None) -> Doc:
    """Split a docstring in any of the three styles, or in a mix of them."""
    if not docstring:
        return Doc("", {})
    whole = prose = tidy_text(inspect.cleandoc(docstring))
    fields: dict[str, str] = {}
    for style, signs in _SIGNS.items():
        if any(sign in prose for sign in signs):
            try:
                prose = _take_sections(prose, style, fields)
            except _Unreadable:
                return Doc(whole, {})
    return Doc(re.sub(r"\n{3,}", "\n\n", prose).strip(), fields)


def _take_sections(text: str, style: Style, fields: dict[str, str]) -> str:
    """Return text without one style's sections, and add their parameters to `fields`."""

    def take(section: re.Match[str]) -> str:
        if section["parameters"] and section["body"].strip() not in ("", "None"):
            for entry in _entries(section["body"], style):
                _add_entry(entry, style, fields)
        return ""

    return re.sub(_SECTIONS[style] + r"\n?", take, text, flags=re.MULTILINE)


def _entries(body: str, style: Style) -> list[DocstringParam]:
    """Have docstring-parser read a section's body, under the heading that it knows best."""
    from docstring_parser import ParseError

    # The first line break keeps it from taking the indent off the lines after the heading.
    if style == "numpy":
        body = inspect.cleandoc(body)
        if body.startswith(" "):  # It would skip all that comes before the first name.
            raise _Unreadable
        section = "\nParameters\n----------\n" + body
    elif style == "google":
        section = "\nArgs:" + body.replace("\n", "\n ")
    else:
        section = "\n:param" + body
    try:
        return _parser(style)(section).params
    except ParseError:
        raise _Unreadable from None


@cache
def _parser(style: Style) -> Callable[[str], Docstring]:
    from docstring_parser import google, numpydoc, rest

    if style == "numpy":
        return numpydoc.NumpydocParser().parse
    if style == "google":
        return google.GoogleParser().parse
    return rest.parse


def _add_entry(entry: DocstringParam, style: Style, fields: dict[str, str]) -> None:
    # Any words before a colon pass for a name there, so a sentence would become a parameter.
    head = re.fullmatch(_ENTRY_HEAD, entry.args[-1].replace("\\", ""))
    if head is None or head["names"] in _NEVER_PARAMETERS:
        raise _Unreadable
    text = entry.description or ""
    if not text and style == "numpy":
        after_name = ", default ".join(filter(None, (entry.type_name, entry.default)))
        if " " in after_name:  # Some authors write the text where NumPy has the type.
            text = after_name
    text = "\n".join([line.strip() for line in text.split("\n")]).strip()
    for name in re.findall(r"\w+", head["names"]):
        earlier = fields.get(name, text)
        fields[name] = text if earlier == text else f"{earlier}\n{text}".strip()
