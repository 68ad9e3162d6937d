"""Conversion, calls and structured output."""

import json
import subprocess
import sys
from dataclasses import dataclass
from enum import Enum
from itertools import count
from typing import Annotated, Literal

import agents
import anthropic
import openai
import pydantic_ai
from agents.tool_context import ToolContext
from langchain_core.output_parsers import PydanticOutputParser
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, TypeAdapter, create_model

import chatspec
from benchmarks.harness import Job

SOURCE = '''
def search_{n}(query: str, limit: int = {n}, tags: list[str] | None = None, extra: {extra} = None):
    """Search catalogue {n}.

    Args:
        query: What to look for.
        limit: The most results to return.
        tags: Only items with these tags.
        extra: Anything else.
    """
'''
START = '''
{imports}
def search(query: str, limit: int = 5):
    """Search the catalogue.

    Args:
        query: What to look for.
    """
{convert}(search)
'''
serial = count()


def new_model():
    n = next(serial)
    inner = create_model(f"Place{n}", city=(str, ...), floor=(int, n))
    return create_model(f"Filter{n}", place=(inner, ...), since=(float, Field(0, ge=0)))


def new_function(extra="float | None"):
    n = next(serial)
    names = {"Annotated": Annotated, "Literal": Literal, "Field": Field, "__name__": __name__}
    names |= {"Filter": new_model()} if "Filter" in extra else {}
    names |= {"Order": Enum("Order", {"new": f"new{n}", "old": "old"})} if "Order" in extra else {}
    exec(SOURCE.format(n=n, extra=extra.format(n=n)), names)
    return names[f"search_{n}"]


def start(imports, convert):
    command = [sys.executable, "-c", START.format(imports=imports, convert=convert)]
    return lambda: subprocess.run(command, check=True)


def complete(coroutine):
    """Finish a coroutine that never waits, so that no peer is charged for an event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("the coroutine waited")


class Line(BaseModel):
    sku: str
    quantity: int = 1


class Invoice(BaseModel):
    customer: str
    lines: list[Line]


@dataclass
class Point:
    x: float
    y: float


def flat(query: str, limit: int = 5, tags: list[str] | None = None):
    """Search."""
    return limit


def nested(account: int, invoice: Invoice, origin: Point):
    """Bill."""
    return account


async def aflat(query: str, limit: int = 5, tags: list[str] | None = None):
    """Search."""
    return limit


async def anested(account: int, invoice: Invoice, origin: Point):
    """Bill."""
    return account


def call_job(name, function, arguments):
    text, ours = json.dumps(arguments), chatspec.Tool(function)
    schema = pydantic_ai.Tool(function).function_schema
    claude, chain = anthropic.beta_tool(function), StructuredTool.from_function(function)

    as_async = {flat: aflat, nested: anested}[function]
    awaited = pydantic_ai.Tool(as_async).function_schema
    agent_tool = agents.function_tool(as_async, strict_mode=False, failure_error_function=None)
    context = ToolContext(None, tool_name=agent_tool.name, tool_call_id="1", tool_arguments=text)
    peers = {
        # Async tools, since these two would send a sync one to a thread.
        "pydantic-ai": lambda: complete(awaited.call(awaited.validator.validate_json(text), None)),
        "openai-agents": lambda: complete(agent_tool.on_invoke_tool(context, text)),
        "anthropic": lambda: claude.call(json.loads(text)),
        "langchain": lambda: chain.invoke(json.loads(text)),
    }
    floor = ("pydantic", lambda: function(**schema.validator.validate_json(text)))
    return Job(name, lambda: ours.call(text), peers, floor)


def converters(strict):
    """All but langchain build a validator too, which chatspec leaves to the first call."""
    peers = {
        "openai-agents": lambda function: agents.function_tool(function, strict_mode=strict),
        "langchain": lambda function: convert_to_openai_tool(function, strict=strict or None),
    }
    if not strict:  # These two restate a schema for strict mode only as they send it.
        peers["pydantic-ai"] = lambda function: pydantic_ai.Tool(function).tool_def
        peers["anthropic"] = lambda function: anthropic.beta_tool(function).to_dict()
    return peers


def first_call_job():
    text = '{"query": "rope"}'

    def ours(function):
        made = chatspec.Tool(function)
        return made.definition, made.call(text)

    def with_pydantic_ai(function):
        made = pydantic_ai.Tool(function)
        return made.tool_def, function(**made.function_schema.validator.validate_json(text))

    def with_anthropic(function):
        made = anthropic.beta_tool(function)
        return made.to_dict(), made.call(json.loads(text))

    peers = {"pydantic-ai": with_pydantic_ai, "anthropic": with_anthropic}
    return Job("Make a new tool and call it once", ours, peers, fresh=new_function, headline=True)


def jobs():
    convert = chatspec.convert_to_tool
    yield Job(
        "Convert a new function (most peers build a validator too)",
        convert,
        converters(strict=False),
        target=4,
        fresh=new_function,
        headline=True,
    )
    yield Job(
        "Convert a new function, strict (openai-agents builds a validator too)",
        lambda function: convert(function, strict=True),
        converters(strict=True),
        fresh=new_function,
    )
    yield first_call_job()
    for name, extra in (
        ("a new Literal", 'Literal["a{n}", "b"]'),
        ("a new Enum", "Order"),
        ("a new constraint", "Annotated[int, Field(le={n})]"),
        ("a new nested model", "Filter"),
    ):
        yield Job(
            f"Convert a function with {name} (most peers build a validator too)",
            convert,
            converters(strict=False),
            fresh=lambda extra=extra: new_function(extra),
        )
    classes = {
        "openai": openai.pydantic_function_tool,
        "langchain": lambda model: convert_to_openai_tool(model, strict=True),
    }
    floor = ("pydantic", lambda model: model.model_json_schema())
    yield Job(
        "Convert a new model class, strict",
        lambda model: convert(model, strict=True),
        classes,
        floor,
        fresh=new_model,
    )
    formats = {"openai": openai.pydantic_function_tool, "anthropic": anthropic.transform_schema}
    yield Job(
        "Response format of a new model",
        chatspec.convert_to_response_format,
        formats,
        floor,
        fresh=new_model,
    )
    yield Job(
        "Process start to first definition",
        start("import chatspec", "chatspec.convert_to_tool"),
        {
            "pydantic-ai": start("import pydantic_ai", "pydantic_ai.Tool"),
            "openai-agents": start("import agents", "agents.function_tool"),
            "langchain": start(
                "import langchain_core.utils.function_calling as f", "f.convert_to_openai_tool"
            ),
            "anthropic": start("import anthropic", "anthropic.beta_tool"),
        },
        ("pydantic", start("import pydantic", "pydantic.TypeAdapter(int).json_schema(); id")),
        target=3,
        headline=True,
    )

    made = chatspec.Tool(nested)
    as_text = json.dumps(made.definition)
    yield Job("Tool.definition", lambda: made.definition, {}, ("json", lambda: json.loads(as_text)))

    invoice = {"customer": "Ada", "lines": [{"sku": f"S{n}", "quantity": n} for n in range(5)]}
    yield call_job("Tool.call", flat, {"query": "rope", "limit": 3, "tags": ["a", "b"]})
    yield call_job(
        "Tool.call, with a null (only chatspec checks if it selects a default)",
        flat,
        {"query": "rope", "limit": 3, "tags": None},
    )
    yield call_job(
        "Tool.call, nested", nested, {"account": 1, "invoice": invoice, "origin": {"x": 1, "y": 2}}
    )

    toolbox, chain = chatspec.Toolbox([flat]), StructuredTool.from_function(flat)
    function = {"name": "flat", "arguments": '{"query": "rope"}'}
    calls = [{"id": f"c{n}", "type": "function", "function": function} for n in range(4)]
    chain_calls = [
        {"id": f"c{n}", "type": "tool_call", "name": "flat", "args": {"query": "rope"}}
        for n in range(4)
    ]
    yield Job(
        "Toolbox.run, 4 calls",
        lambda: toolbox.run({"role": "assistant", "tool_calls": calls}),
        {"langchain": lambda: [chain.invoke(call) for call in chain_calls]},
        items=4,
    )
    text, parser = json.dumps(invoice), PydanticOutputParser(pydantic_object=Invoice)
    output, adapter = agents.AgentOutputSchema(Invoice), TypeAdapter(Invoice)
    yield Job(
        "parse_response (only chatspec checks for unknown keys, NaN and defaults)",
        lambda: chatspec.parse_response(text, Invoice),
        {
            "langchain": lambda: parser.parse(text),
            "openai-agents": lambda: output.validate_json(text),
        },
        ("pydantic", lambda: adapter.validate_json(text)),
    )
