import inspect
import json
from dataclasses import dataclass, make_dataclass
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, create_model

from chatspec import ConversionError, SchemaError, Tool, ToolCallError, convert_to_tool
from chatspec.providers import anthropic, gemini
from tests.schema.test_conversion import parameters, taking

LEFT_OUT = object()
Colour = Enum("Colour", {"RED": "red", "BLUE": "blue"})


def assert_strict(node):
    """OpenAI's rules, stated without the code under test."""
    assert node.keys() & {"type", "anyOf", "$ref"}
    assert not node.keys() & {
        "oneOf",
        "allOf",
        "default",
        "prefixItems",
        "uniqueItems",
        "maxLength",
    }
    assert "$ref" not in node or len(node) == 1
    if node.get("type") == "object":
        assert (node["additionalProperties"], node["required"]) == (False, list(node["properties"]))
    children = [
        *node.get("properties", {}).values(),
        *node.get("$defs", {}).values(),
        *node.get("anyOf", ()),
    ]
    for child in children + ([node["items"]] if node.get("type") == "array" else []):
        assert_strict(child)


@dataclass
class Kind:
    """A type, and a strategy for (plain JSON, strict JSON) pairs that mean the same."""

    annotation: Any
    values: Any
    is_nullable: bool = False


def leaf(annotation, values):
    return Kind(annotation, values.map(lambda value: (value, value)))


def fields_of(kinds):
    """A field with a default is left out of the plain form, and null in the strict one."""

    def values(kind, has_default):
        can_omit = has_default and not kind.is_nullable
        return kind.values | st.just((LEFT_OUT, None)) if can_omit else kind.values

    def split(drawn):
        plain = {key: pair[0] for key, pair in drawn.items() if pair[0] is not LEFT_OUT}
        return plain, {key: pair[1] for key, pair in drawn.items()}

    return st.fixed_dictionaries({f"f{n}": values(*one) for n, one in enumerate(kinds)}).map(split)


def record(kinds, is_model):
    spec = {
        f"f{n}": (kind.annotation, "default" if has else ...) for n, (kind, has) in enumerate(kinds)
    }
    if is_model:
        return Kind(create_model("Model", **spec), fields_of(kinds))
    fields = [(key, *pair) if pair[1] is not ... else (key, pair[0]) for key, pair in spec.items()]
    return Kind(make_dataclass("Record", fields, kw_only=True), fields_of(kinds))


def unzipped(pairs):
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def composites(inner):
    members = st.lists(st.tuples(inner, st.booleans()), min_size=1, max_size=3)
    return st.one_of(
        inner.map(lambda k: Kind(list[k.annotation], st.lists(k.values, max_size=2).map(unzipped))),
        inner.map(lambda k: Kind(k.annotation | None, k.values | st.just((None, None)), True)),
        st.builds(
            lambda a, b: Kind(
                tuple[a.annotation, b.annotation], st.tuples(a.values, b.values).map(unzipped)
            ),
            inner,
            inner,
        ),
        st.builds(record, members, st.booleans()),
    )


LEAVES = [
    leaf(int, st.integers()),
    leaf(str, st.text() | st.sampled_from(["null", "NaN"])),
    leaf(bool, st.booleans()),
    leaf(float, st.floats(allow_nan=False, allow_infinity=False)),
    leaf(Colour, st.sampled_from(["red", "blue"])),
    leaf(Literal["a", 2], st.sampled_from(["a", 2])),
    leaf(Annotated[str, Field(max_length=2)], st.text(max_size=2)),
]
KINDS = st.recursive(st.sampled_from(LEAVES), composites, max_leaves=6)


@given(st.lists(st.tuples(KINDS, st.booleans()), max_size=3), st.data())
def test_both_schemas_agree_with_the_call(kinds, data):
    def function(**received):
        return received

    function.__signature__ = inspect.Signature(
        inspect.Parameter(
            f"f{n}", 3, annotation=kind.annotation, default=0 if has else inspect.Parameter.empty
        )
        for n, (kind, has) in enumerate(kinds)
    )
    plain, strict = data.draw(fields_of(kinds))
    Draft202012Validator(parameters(function)).validate(plain)
    assert_strict(schema := parameters(function, strict=True))
    Draft202012Validator(schema).validate(strict)
    tool = Tool(function)
    assert tool.call(json.dumps(strict)) == tool.call(json.dumps(plain))


def test_what_strict_cannot_state_is_described_and_still_enforced():
    tool = Tool(
        taking(Annotated[str, Field(max_length=2, description="A code.")], "ab"), strict=True
    )
    described = tool.definition["function"]["parameters"]["properties"]["value"]["description"]
    assert described == 'A code. (maxLength: 2, default: "ab")'
    with pytest.raises(ToolCallError, match="at most 2"):
        tool.call({"value": "abc"})


@pytest.mark.parametrize(
    "annotation",
    [
        dict[str, int],
        Any,
        list,
        Literal[tuple(range(1001))],
        Literal[tuple(f"{n:060}" for n in range(251))],
    ],
    ids=range(5),
)
def test_strict_refusals_name_the_parameter_and_the_way_out(annotation):
    with pytest.raises(SchemaError, match=r"take, parameter 'value'.*strict=False"):
        convert_to_tool(taking(annotation), strict=True)


def written(schema):
    return {"name": "f", "parameters": {"type": "object", **schema}}


def deep(levels):
    schema = {"type": "string"}
    for _ in range(levels):
        schema = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
    return schema


def test_openai_size_limits():
    assert_strict(parameters(written(deep(10)), strict=True))
    wide = {"properties": {f"p{n}": {"type": "string"} for n in range(5001)}}
    long = {"properties": {"p" * 120_001: {"type": "string"}}}
    for schema, limit in (
        (deep(11), "10 levels"),
        (wide, "5,000 properties"),
        (long, "120,000 characters"),
    ):
        with pytest.raises(SchemaError, match=limit):
            parameters(written(schema), strict=True)


def test_hand_written_schemas_become_strict_without_being_changed():
    schema = {
        "allOf": [{"$ref": "#/definitions/base"}],
        "properties": {
            "b": {"$ref": "#/definitions/base/properties/a", "description": "B."},
            "c": {"type": "integer", "nullable": True},
        },
        "definitions": {
            "base": {
                "properties": {"a": {"oneOf": [{"const": 1}, {"enum": ["x"]}]}},
                "required": ["a"],
            }
        },
    }
    before = json.dumps(schema)
    assert_strict(strict := parameters(written(schema), strict=True))
    Draft202012Validator(strict).validate({"a": 1, "b": "x", "c": None})
    assert not Draft202012Validator(strict).is_valid({"a": None, "b": "x", "c": None})
    assert json.dumps(schema) == before
    assert parameters(written(strict), strict=True) == strict


def bomb():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    return {"allOf": [{"$ref": "#/$defs/d0"}], "$defs": levels | {"d60": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        bomb(),
        {"$ref": "#"},
        {"properties": {"a": {"$ref": "https://example.com/a"}}},
        {"properties": []},
    ],
)
def test_endless_remote_and_malformed_schemas_are_refused(schema):
    with pytest.raises(SchemaError):
        parameters(written(schema), strict=True)


class Node(BaseModel):
    kind: Literal["node"]
    children: list["Node"]


def test_each_provider_derives_from_the_original_schema():
    tool = Tool(taking(Annotated[int, Field(gt=0)], 5), strict=True)
    claude = anthropic.to_request("Hi", tools=[tool])["tools"][0]
    assert (claude["strict"], claude["input_schema"]["required"]) == (True, [])
    expected = {"type": "integer", "default": 5, "description": "(exclusiveMinimum: 0)"}
    assert claude["input_schema"]["properties"]["value"] == expected
    [declared] = gemini.to_request("Hi", tools=[tool])["tools"][0]["functionDeclarations"]
    assert declared["parametersJsonSchema"]["properties"]["value"]["type"] == "integer"


def test_recursion_in_each_dialect():
    assert_strict(parameters(Node, strict=True))
    with pytest.raises(ConversionError, match=r"'children'.*recursive"):
        anthropic.to_request("Hi", tools=[Tool(Node, strict=True)])
    assert (
        "strict"
        not in anthropic.to_request("Hi", tools=[Tool(Node, strict=True)], on_loss="drop")["tools"][
            0
        ]
    )
    schema = gemini.to_request("Hi", response_format=Node)["generationConfig"]["responseJsonSchema"]
    assert schema["$defs"]["Node"]["required"] == ["kind"]
    assert schema["properties"]["kind"] == {"type": "string", "enum": ["node"]}


def test_a_union_at_the_root_becomes_one_object_that_says_so():
    branches = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in "ab"]
    schema = anthropic.to_request("Hi", tools=[written({"oneOf": branches})])["tools"][0][
        "input_schema"
    ]
    assert (schema.keys(), list(schema["properties"])) == (
        {"type", "properties", "description"},
        ["a", "b"],
    )
    assert schema["description"].startswith("(oneOf: ")


def test_a_reference_to_itself_is_named_at_once():
    with pytest.raises(SchemaError, match="leads only to itself"):
        parameters(written({"$ref": "#"}), strict=True)


@pytest.mark.parametrize("strict", [False, True])
def test_a_draft_7_tuple_keeps_its_length_strict_or_not(strict):
    pair = {"type": "array", "items": [{"type": "number"}] * 2, "additionalItems": False}
    parameters = {"type": "object", "properties": {"at": pair}, "required": ["at"]}
    made = convert_to_tool({"name": "f", "parameters": parameters}, strict=strict)
    restated = made["function"]["parameters"]["properties"]["at"]
    assert restated["maxItems"] == 2 and "additionalItems" not in str(restated)
