"""Definitions in every API's form, names that need changing, and the edges of typed answers."""

import re
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

import pytest
from pydantic import BaseModel

from chatspec import (
    OutputError,
    RefusalError,
    SchemaError,
    Tool,
    Toolbox,
    TruncatedError,
    convert_to_response_format,
    convert_to_tool,
    convert_to_tools,
    inject_types,
    parse_partial,
    parse_response,
)
from chatspec.providers import anthropic, gemini
from tests.build import call, calling, completion

T = TypeVar("T")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WRAPPED = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}


def add(a: int, b: int = 1) -> int:
    """Add."""
    return a + b


@dataclass
class Person:
    """Someone."""

    name: str
    tags: list[str]


class Page(BaseModel, Generic[T]):
    items: list[T]


@pytest.mark.parametrize(
    "definition",
    [
        WRAPPED,
        {"function": WRAPPED["function"]},
        {"name": "f", "parameters": SCHEMA},
        {"type": "function", "name": "f", "parameters": SCHEMA},
        {"name": "f", "input_schema": SCHEMA},
        {"type": "custom", "name": "f", "input_schema": SCHEMA},
        {"name": "f", "inputSchema": SCHEMA},
        {"name": "f", "parametersJsonSchema": SCHEMA},
        {"name": "f", "parameters_json_schema": SCHEMA},
    ],
)
def test_a_function_in_any_apis_form_becomes_chats(definition):
    assert convert_to_tool(definition) == WRAPPED
    assert [one.name for one in Toolbox([definition])] == ["f"]


def test_a_flat_custom_tool_is_wrapped_and_is_one_of_a_toolboxs_own():
    toolbox = Toolbox([{"type": "custom", "name": "sql"}])
    assert toolbox.definitions == [{"type": "custom", "custom": {"name": "sql"}}]
    assert len(toolbox) == 1


@pytest.mark.parametrize(
    "definition",
    [
        {},
        {"type": "function"},
        {"name": ""},
        {"name": 7},
        {"function": "f"},
        {"name": "f", "parameters": [1]},
        {"name": "f", "description": 7},
        {"type": "custom", "name": "f", "format": "text"},
        {"name": "f", "provider_data": 7},
    ],
)
def test_a_malformed_definition_is_refused_and_not_passed_on(definition):
    with pytest.raises(SchemaError):
        Toolbox([definition])


def test_a_providers_own_tool_is_passed_on_even_as_an_sdk_object():
    class WebSearch(BaseModel):
        type: str

    own = [{"googleSearch": {}}, {"type": "web_search"}]
    toolbox = Toolbox([own[0], WebSearch(type="web_search"), add])
    assert toolbox.definitions[1:] == Toolbox(toolbox).definitions[1:] == own
    assert len(toolbox) == 1


def test_a_list_of_tools_is_strict_only_on_request():
    [plain], [strict] = convert_to_tools([add]), convert_to_tools([add], strict=True)
    assert "strict" not in plain["function"] and strict["function"]["strict"] is True
    assert strict["function"]["parameters"]["required"] == ["a", "b"]
    assert Toolbox([Tool(add)], strict=True).definitions == convert_to_tools([strict]) == [strict]


def test_a_given_name_and_description_replace_the_functions_own():
    function = convert_to_tool(add, name="sum", description="Sums.")["function"]
    assert (function["name"], function["description"]) == ("sum", "Sums.")


def test_a_name_that_is_not_legal_is_made_so_and_stays_readable():
    def named(name):
        def function(): ...

        function.__name__ = name
        return Tool(function).name

    assert (Tool(Page[int]).name, Tool(lambda: 1).name) == ("Page_int", "lambda")
    names = [named(name) for name in ("café", "cafè", "x" * 70, "x" * 71, "cut\ud83d")]
    assert len(set(names)) == 5 and names[0].startswith("caf_")
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names)


def test_a_tool_that_gemini_knows_by_another_name_answers_to_it():
    toolbox = Toolbox([Tool(add, name="2sum")])
    [declared] = gemini.to_request("Hi", tools=toolbox)["tools"][0]["functionDeclarations"]
    assert declared["name"].startswith("_2sum")
    assert toolbox.run(calling(call("a", declared["name"], {"a": 1})))[0]["content"] == "2"


def test_a_parameter_that_anthropic_refuses_is_renamed_there_and_back():
    names = ["filter[a]", "plain"]
    schema = {"type": "object", "properties": {name: {} for name in names}, "required": names}
    echo = Tool.from_definition({"name": "f", "parameters": schema}, lambda arguments: arguments)
    sent = anthropic.to_request("Hi", tools=[echo])["tools"][0]["input_schema"]
    alias, plain = sent["properties"]
    assert re.fullmatch(r"[\w.-]+", alias) and sent["required"] == [alias, plain] != names
    assert echo.call({alias: 1, plain: 2}) == {"filter[a]": 1, "plain": 2}


def test_a_response_format_has_its_name_and_description():
    body = convert_to_response_format(Person, name="who", strict=False)["json_schema"]
    assert (body["name"], body["description"], body["strict"]) == ("who", "Someone.", False)
    assert "description" not in convert_to_response_format(list[int])["json_schema"]


def test_equal_types_in_another_order_keep_their_own():
    for choices in (("a", "b"), ("b", "a")):
        schema = convert_to_response_format(Literal[choices])["json_schema"]["schema"]
        assert schema["properties"]["value"]["enum"] == list(choices)


def test_a_type_that_cannot_be_hashed_can_be_an_answer():
    assert parse_response('{"value": [1]}', Annotated[list[int], {"note": 1}]) == [1]


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "tags": "[\\"x\\"]"}',
        '```json\n{"name": "Ada", "tags": ["x"]}``',
        '```{"name": "Ada", "tags": ["x"]}``` That is all.',
    ],
)
def test_an_untidy_answer_with_one_meaning_is_read(text):
    assert parse_response(text, Person) == Person("Ada", ["x"])


@pytest.mark.parametrize(
    ("text", "finish", "error"),
    [
        ('{"name": "A', None, TruncatedError),
        ('{"name": "A', "stop", OutputError),
        ('{"name": "Ada"}', None, OutputError),
        ("No idea.", None, OutputError),
        ("", None, OutputError),
        ("Some of it", "content_filter", RefusalError),
    ],
)
def test_a_bad_answer_raises_just_the_error_that_fits(text, finish, error):
    with pytest.raises(OutputError) as caught:
        parse_response(completion(text, finish), Person)
    assert (type(caught.value), caught.value.text) == (error, text)


def test_an_answer_can_be_read_from_a_bare_message():
    message = {"role": "assistant", "content": '{"value": [1]}'}
    assert parse_response(message, list[int]) == parse_partial(message, list[int]) == [1]
    assert parse_partial(message) == {"value": [1]}


@pytest.mark.parametrize("model", [Person, list[Person], Page[int]])
def test_inject_types_refuses_what_is_no_model_with_that_field(model):
    with pytest.raises(SchemaError):
        inject_types(model, {"name": int})


def test_a_response_format_is_strict_unless_you_say_otherwise():
    @dataclass
    class Options:
        size: int = 3

    strict = convert_to_response_format(Options)["json_schema"]["schema"]
    plain = convert_to_response_format(Options, strict=False)["json_schema"]["schema"]
    assert (strict["required"], strict["additionalProperties"]) == (["size"], False)
    assert not plain.get("required")
    assert parse_response("{}", Options) == Options()
    for nothing in ("", "null"):
        with pytest.raises(OutputError):
            parse_response(nothing, Options)


def test_an_answer_may_quote_the_end_of_its_thinking():
    assert parse_response('<think>Hm.</think>{"value": "</think>"}', str) == "</think>"


def test_a_partial_answer_is_always_json_data():
    assert parse_partial('{"a": NaN, "b": 1') is None


@pytest.mark.parametrize("one", [add, WRAPPED, "add", Person, Tool(add)])
def test_a_single_tool_is_not_taken_for_a_list(one):
    with pytest.raises(SchemaError, match="list"):
        Toolbox(one)
