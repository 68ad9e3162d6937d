"""Every example in the docs runs, and prints what its `#>` lines say."""

import asyncio
import inspect
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_origin

import anthropic
import openai
import pytest
from google import genai

import chatspec
from chatspec import providers, types
from chatspec.cli import main
from chatspec.providers._names import NAMES
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline
from tests.providers import samples
from tests.providers.test_sdks import Server
from tests.state.conftest import postgres  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def anchors(page):
    """Return the names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture
def mock_clients(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    gpt = Server("chat").client
    gpt.responses.create = Server("responses").create
    clients = {
        (openai, "OpenAI"): gpt,
        (anthropic, "Anthropic"): Server("anthropic").client,
        (genai, "Client"): Server("gemini").client,
    }
    for (module, name), client in clients.items():
        monkeypatch.setattr(module, name, lambda client=client: client)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, mock_clients, capsys, monkeypatch, request):
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        if "DATABASE_URL" in block:
            if "CHATSPEC_POSTGRES" not in os.environ:
                continue
            monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres"))
        exec(compile(block, page.name, "exec"), names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^# ?> (.*)", block, re.M)


def test_command_examples(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    for example in "".join(blocks(ROOT / "docs/command.md", "console")).split("$ chatspec ")[1:]:
        command, _, shown = example.partition("\n")
        assert main(shlex.split(command)) == 0
        assert capsys.readouterr().out.startswith(shown)


def test_the_quickstart(capsys):
    runpy.run_path(str(ROOT / "docs/examples/quickstart.py"), run_name="__main__")
    shown = capsys.readouterr().out
    assert "Error: Invalid arguments" in shown
    assert "tool: The call was interrupted" in shown
    sliding, stepped = map(int, re.findall(r"window: (\d+)", shown))
    assert sliding > 5 * stepped


def test_the_support_bot_survives_a_crash(tmp_path, capsys):
    source = ROOT / "docs/examples/support_bot.py"
    bot, order = runpy.run_path(str(source)), {"order_id": "A1"}
    calls = [
        call("a", "opening_hours"),
        call("b", "track_parcel", order),
        call("c", "order_total", order),
        call("d", "refund", order | {"cents": 1}),
    ]
    chat = ScriptedModel([calling(*calls), ConnectionError(), "It is in Oslo."])

    async def claude(**request):
        assert "A1 is in Oslo" in str(request["messages"])
        return samples.anthropic(False) | {
            "content": [{"type": "text", "text": '{"summary": "Refund A1", "urgency": "low"}'}]
        }

    with pytest.raises(ConnectionError):
        asyncio.run(bot["serve"](chat, claude, tmp_path, "Where is A1?"))
    assert asyncio.run(bot["serve"](chat, claude, tmp_path, "Well?")).summary == "Refund A1"
    assert capsys.readouterr().out == "It is in Oslo."
    [example] = chatspec.read_dataset(tmp_path / "train.jsonl")
    assert re.fullmatch(r"S U A\[a,b,c,d\]( T\(.\)){4} U A U A", outline(example["messages"]))
    with chatspec.State.open(tmp_path / "support.db", "manager") as manager:
        assert manager.last_message["content"] == "[EXTERNAL from bot]: Refund A1"
    assert source.read_text().partition("# The glue starts here.")[2].count("\n") < 40


def test_every_public_name_is_in_the_reference_and_has_a_docstring():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in chatspec.__all__ if f"`{name}`" not in reference] == []
    assert sorted(chatspec.__all__) == sorted(chatspec._HOMES)
    for module in (chatspec, types, providers.mcp, *(getattr(providers, name) for name in NAMES)):
        for value in (getattr(module, name) for name in module.__all__):
            if get_origin(value) or isinstance(value, dict):  # A type alias cannot have one.
                continue
            members = vars(value).items() if inspect.isclass(value) else ()
            methods = [
                getattr(value, name)
                for name, one in members
                if name[0] != "_" and (inspect.isfunction(one) or isinstance(one, property))
            ]
            assert all(map(inspect.getdoc, [value, *methods])), value


@pytest.mark.parametrize("name", ["State", "Tool", "Toolbox", "Agent"])
def test_the_reference_lists_just_the_members_that_a_class_has(name):
    instances = {
        "State": chatspec.State(),
        "Tool": chatspec.Tool({"name": "clock"}),
        "Toolbox": chatspec.Toolbox([]),
        "Agent": chatspec.Agent(ScriptedModel([])),
    }
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    section = reference.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.M))
    listed = set(re.findall(r"`(\w+)", first_cells)) - {"len"}
    assert listed == {member for member in dir(instances[name]) if not member.startswith("_")}


def test_links_lead_somewhere():
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        for target, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            assert not anchor or anchor in anchors(linked), (page.name, target, anchor)


def test_a_first_definition_loads_no_provider_store_or_agent_code():
    code = "import sys, chatspec; chatspec.convert_to_tool(lambda: 1); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {
        "chatspec.providers",
        "chatspec.state",
        "chatspec.agent",
        "sqlite3",
        "asyncio",
    } & set(loaded)
