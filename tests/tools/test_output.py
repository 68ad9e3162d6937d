from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel, ValidationError, field_validator

from chatspec import (
    AssistantMessageStream,
    OutputError,
    RefusalError,
    SchemaError,
    TruncatedError,
    convert_to_response_format,
    inject_types,
    parse_partial,
    parse_response,
)
from tests.build import chunk, completion
from tests.schema.test_dialects import assert_strict

Mood = Enum("Mood", {"GLAD": "glad"})


class Character:
    """:param name: What they are called."""

    def __init__(self, name: str, age: int = 30):
        self.name, self.age = name, age


class Scene:
    """A scene.

    :param cast: Who is in it.
    """

    def __init__(self, cast: list[Character]):
        self.cast = cast


def test_plain_classes_come_back_as_instances():
    written = convert_to_response_format(Scene)["json_schema"]
    assert (written["name"], written["description"], written["strict"]) == (
        "Scene",
        "A scene.",
        True,
    )
    assert (
        written["schema"]["$defs"]["Character"]["properties"]["name"]["description"]
        == "What they are called."
    )
    [character] = parse_response(completion('{"cast": [{"name": "Ada", "age": null}]}'), Scene).cast
    assert (type(character), character.name, character.age) == (Character, "Ada", 30)


@pytest.mark.parametrize(
    ("answer_type", "text", "answer"),
    [
        (list[Mood], '["glad"]', [Mood.GLAD]),
        (Mood, '"glad"', Mood.GLAD),
        (int | None, "null", None),
        (str, '"```"', "```"),
        (Literal["a"], '"a"', "a"),
        (RootModel[list[int]], "[1]", RootModel[list[int]]([1])),
    ],
)
def test_other_types_are_wrapped_and_unwrapped(answer_type, text, answer):
    assert_strict(convert_to_response_format(answer_type)["json_schema"]["schema"])
    for reply in (f'{{"value": {text}}}', f'```json\r\n{{"value": {text}}}\n```\n', text):
        assert parse_response(reply, answer_type) == answer


@pytest.mark.parametrize(
    ("reply", "error", "text"),
    [
        (completion({"role": "assistant", "content": None, "refusal": "No."}), RefusalError, "No."),
        (completion("", "content_filter"), RefusalError, ""),
        (completion('{"cast": []}', "length"), TruncatedError, '{"cast": []}'),
        ('{"cast": [', TruncatedError, '{"cast": ['),
        (completion('{"cast": 1}'), OutputError, '{"cast": 1}'),
        (completion("Sure!"), OutputError, "Sure!"),
    ],
)
def test_the_three_failures_differ_and_carry_the_text(reply, error, text):
    with pytest.raises(OutputError) as caught:
        parse_response(reply, Scene)
    assert (type(caught.value), caught.value.text) == (error, text)


def test_a_partial_answer_can_be_read_while_it_streams():
    stream = AssistantMessageStream(
        chunk({"content": piece}) for piece in ('```json\n{"val', 'ue": ["a", "b', 'c"]}\n`')
    )
    assert [parse_partial(stream, list[str]) for _ in stream] == [None, ["a", "b"], ["a", "bc"]]


class Move(BaseModel):
    """Move a message."""

    folder: str = Field("inbox", description="Where to.")

    @field_validator("folder")
    @classmethod
    def shout(cls, folder):
        return folder.upper()


def test_inject_types_keeps_descriptions_and_validators():
    narrowed = inject_types(Move, [("folder", Literal["a", "b"])])
    written = convert_to_response_format(narrowed, strict=False)["json_schema"]
    assert written["description"] == "Move a message."
    assert written["schema"]["properties"]["folder"] == {
        "enum": ["a", "b"],
        "type": "string",
        "default": "inbox",
        "description": "Where to.",
    }
    assert (narrowed(folder="a").folder, Move(folder="z").folder) == ("A", "Z")
    with pytest.raises(ValidationError):
        narrowed(folder="z")
    with pytest.raises(SchemaError, match="no field 'x'"):
        inject_types(Move, [("x", int)])


def test_text_is_cut_off_only_if_it_is_sound_as_far_as_it_goes():
    whole = '{"value": [true, -2.5e3, "\\u00e9"]}'
    for end in range(len('{"value":'), len(whole)):
        with pytest.raises(TruncatedError):
            parse_response(whole[:end], list)
    for broken in ('{"value": [1 2', '{"value": [1]} and', '{"value": [1,]'):
        with pytest.raises(OutputError) as caught:
            parse_response(broken, list)
        assert type(caught.value) is OutputError
