"""A description and its parameters' texts, from a Google, NumPy or reST docstring.

docstring-parser reads the parameters. Given a whole docstring, it drops in silence the sections
that it does not know and the prose that follows one. So it is handed the parameter sections alone,
and the rest is the description, less what only a Python caller needs, such as Returns.

Where a type belongs, a bare one is dropped and anything more is kept, such as a unit or a range.
No other text is lost: if one entry cannot be read, the description is the whole docstring.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from docstring_parser import Docstring, DocstringParam

Style: TypeAlias = Literal["numpy", "google", "rest"]

_PARAMETER_TITLES = "(?:keyword |other |kw)?(?:arg(?:ument)?s|param(?:eter)?s)|attributes|fields"
_PYTHON_TITLES = "returns?|yields?|raises?|warns|examples?|see also|references|methods"
_PARAMETER_FIELDS = "param(?:eter)?|arg(?:ument)?|key(?:word)?|i?var"
_PYTHON_FIELDS = "returns?|yields?|raises?|except(?:ion)?|examples?|(?:r|y|var)?type|meta"
_TYPE_FIELD = "(?:var)?type(?= )"  # One that names a parameter.
_REMARKS = "Important|Notes?|Warning"

_TITLE = rf"(?i:(?P<parameters>{_PARAMETER_TITLES})|{_PYTHON_TITLES})"
_ANY_TITLE = rf"\ *(?i:{_PARAMETER_TITLES}|{_PYTHON_TITLES}):?$"
_PARAMETER_FIELD = rf"\ *[:@](?:{_PARAMETER_FIELDS})\ "
_UNDERLINE = r"\n\ *(?:-{3,}|={3,})$"
_UNTITLED_LINE = rf"(?:\n(?!{_ANY_TITLE}|{_PARAMETER_FIELD}|(?:{_REMARKS}):).+)"
_INDENTED_LINE = r"(?:\n+(?P=margin)\ .*)"
_NUMPY_LINE = rf"(?:{_INDENTED_LINE}|\n(?!.+{_UNDERLINE}).*)"

# Each matches one section that leaves the description. `parameters` is set if it lists them.
_SECTIONS: dict[Style, str] = {
    "numpy": rf"^(?P<margin> *){_TITLE}:?{_UNDERLINE}(?P<body>{_NUMPY_LINE}*)",
    "google": (
        rf"^(?P<margin> *)(?:{_TITLE}:$|(?P<inline>Returns?|Yields?|Raises?):.+)"
        # A section on a docstring's first line loses its indent, and some authors give none.
        rf"(?P<body>{_INDENTED_LINE}+|(?(inline)|(?:\n*{_UNTITLED_LINE}+)?))"
    ),
    "rest": (
        r"^(?P<margin> *)[:@]"
        rf"(?:(?P<parameters>{_PARAMETER_FIELDS}|{_TYPE_FIELD})|{_PYTHON_FIELDS})"
        rf"(?P<body>(?: [^:\n]+)?:(?: .*)?${_INDENTED_LINE}*)"
    ),
}
# Text with none of a style's signs has none of its sections, and is spared the search.
_SIGNS: dict[Style, tuple[str, ...]] = {"numpy": ("---", "==="), "google": (":",), "rest": (":",)}
_START_OF_PARAMETERS = rf"(?m)\n(?:{_PARAMETER_FIELD}| *(?:Args|Arguments|Parameters):?$)"
_ENTRY_HEAD = (
    r"(?:[-*] )?[*`]*(?P<names>\w+(?:, *\**\w+)*)[*`]*\s*"
    r"(?P<aside>(?s:\(.*\))?\s*(?:=.*)?)"  # As in `cups (int) = 2`.
)

_TYPE_NAME = (
    r"(?::\w+:)?[`~]*(?:[A-Z]\w*[a-z]\w*|\w+(?:\.[A-Za-z]\w*)+|UUID|\.\.\.|optional|required|any"
    r"|str(?:ing)?|int(?:eger)?|float|number|bool(?:ean)?|bytes|date(?:time)?|time(?:delta)?"
    r"|list|tuple|(?:frozen)?set|dict|object|(?:nd)?array(?:[_-]like)?|sequence|iterable)s?[`?]*"
)
_BETWEEN_TYPE_NAMES = r"[,|()\[\]]|\b(?:or|of)\b"
_PLAIN_DEFAULT = r"""(?:\bdefault(?:s to|:|=)?|=) *(?:True|False|None|-?[\d.]+|'[^']*'|"[^"]*")"""


class Doc(NamedTuple):
    """A docstring's prose, and its text for each parameter or attribute."""

    description: str
    fields: dict[str, str]
    is_unread: bool = False
    """What it says of parameters could not be read, and is still in `description`."""


class _Entry(NamedTuple):
    names: str
    """One, or several with commas between."""
    text: str


class _Unreadable(Exception):
    """Some text about parameters cannot be given to the one that it belongs to."""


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
                return Doc(whole, {}, is_unread=True)
    return Doc(re.sub(r"\n{3,}", "\n\n", prose).strip(), fields)


def _take_sections(text: str, style: Style, fields: dict[str, str]) -> str:
    """Return text without one style's sections, and add their parameters to `fields`."""

    def take(section: re.Match[str]) -> str:
        body = section["body"]
        if re.search(_START_OF_PARAMETERS, body):  # By its indent, it has swallowed another.
            raise _Unreadable
        if not section["parameters"]:
            return _closing_remarks(section) if style == "numpy" else ""
        if body.strip() in ("", "None"):
            return ""
        entries = list(_entries(body, style))
        _refuse_stray_lines(entries)
        is_type_field = section["parameters"] in ("type", "vartype")
        for entry in entries:
            if not (is_type_field and _is_bare_type(entry.text)):
                _add_entry(entry, fields)
        return ""

    return re.sub(_SECTIONS[style] + r"\n?", take, text, flags=re.MULTILINE)


def _closing_remarks(section: re.Match[str]) -> str:
    """Only a heading ends a NumPy section, so Returns would take with it the prose that follows."""
    if not section[0].lstrip().lower().startswith(("return", "yield", "raise")):
        return ""
    sentences = re.search(rf"[^-=\n]\n\n+({section['margin']}[A-Z]\w* \w(?s:.*))", section[0])
    return sentences[1] if sentences else ""


def _entries(body: str, style: Style) -> Iterator[_Entry]:
    """Have docstring-parser read a section's body, under the heading that it knows best."""
    # The first line break keeps it from taking the indent off the lines after the heading.
    if style == "numpy":
        body = inspect.cleandoc(body)
        heads = re.findall(r"(?m)^\S.*", body)
        params = _parse("\nParameters\n----------\n" + body, style)
        if body.startswith(" ") or len(params) != len(heads):  # It has skipped some lines.
            raise _Unreadable
        for param, head in zip(params, heads, strict=True):
            # Its own `type_name` ends at ", default", even in the middle of a sentence.
            yield _entry(param, head.partition(":")[2])
    elif style == "google":
        if inspect.cleandoc(body).startswith(" "):  # It would join the later entries to the first.
            raise _Unreadable
        for param in _parse("\nArgs:" + body.replace("\n", "\n "), style):
            yield _entry(param, "")  # The type is in the head, in brackets.
    else:
        for param in _parse("\n:param" + body, style):
            yield _entry(param, param.type_name or "")


def _parse(section: str, style: Style) -> list[DocstringParam]:
    from docstring_parser import ParseError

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


def _entry(param: DocstringParam, written_type: str) -> _Entry:
    # Any words before a colon pass for a name there, so a sentence would become a parameter.
    head = re.fullmatch(_ENTRY_HEAD, param.args[-1].replace("\\", ""))
    if head is None:
        raise _Unreadable
    text = param.description or ""
    for aside in (written_type, head["aside"]):
        if aside and not _is_bare_type(aside):
            text = f"{aside}\n{text}"
    return _Entry(head["names"], "\n".join([line.strip() for line in text.split("\n")]).strip())


def _is_bare_type(text: str) -> bool:
    """Tell text that has only names of types and a plain default, which the schema says too."""
    if text.strip("( )") in ("", "str", "int", "float", "bool"):  # Most are, and need no search.
        return True
    pieces = re.split(_BETWEEN_TYPE_NAMES, re.sub(_PLAIN_DEFAULT, "", text))
    names = filter(None, map(str.strip, pieces))
    return all(re.fullmatch(_TYPE_NAME, name) for name in names)


def _refuse_stray_lines(entries: list[_Entry]) -> None:
    """A line that lacks its indent looks like an entry, and would be lost as no parameter's."""
    for entry in entries:
        is_url = entry.text.startswith("//")
        opens_a_list = entry.text.endswith(":") and entry is not entries[-1]
        if is_url or opens_a_list or _is_label(entry.names, entries[0].names):
            raise _Unreadable


def _is_label(name: str, first_name: str) -> bool:
    """Tell `Note`, or `Default` among names in lower case. A stray Returns may be dropped."""
    if not name.istitle() or name.startswith(("Return", "Yield", "Raise")):
        return False
    is_odd_one_out = len(name) > 1 and first_name.islower()
    return is_odd_one_out or re.fullmatch(f"Args|{_REMARKS}", name) is not None


def _add_entry(entry: _Entry, fields: dict[str, str]) -> None:
    text = entry.text
    for name in re.findall(r"\w+", entry.names):
        earlier = fields.get(name, text)
        fields[name] = text if earlier == text else f"{earlier}\n{text}".strip()
