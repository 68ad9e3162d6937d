import json
import os
import subprocess
import sys

import pytest

from chatspec import State, image_part, read_dataset, read_messages, write_dataset, write_messages
from chatspec.cli import main
from tests.build import call, calling, outline, thread

SOURCE = """
from __future__ import annotations
from dataclasses import dataclass
from os.path import join
from chatspec import tool

print("noise")

@dataclass
class Item:
    sku: str

def find(item: Item, limit: int = 5): ...

@tool
def ping(): ...

def _private(): ...
"""


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "shop.py").write_text(SOURCE)
    yield lambda line: (main(line.split()), *capsys.readouterr())
    sys.modules.pop("shop", None)


@pytest.mark.parametrize(
    ("source", "names"),
    [("shop.py", ["find", "ping"]), ("shop.py:Item", ["Item"]), ("shop:ping", ["ping"])],
)
def test_tools(cli, source, names):
    status, out, _ = cli(f"tools {source} --strict")
    assert (
        status,
        [(one["function"]["name"], one["function"]["strict"]) for one in json.loads(out)],
    ) == (0, [(name, True) for name in names])


@pytest.mark.parametrize(
    ("target", "key"),
    [
        ("responses", "parameters"),
        ("anthropic", "input_schema"),
        ("gemini", "functionDeclarations"),
        ("mcp", "inputSchema"),
    ],
)
def test_tools_for_a_provider(cli, target, key):
    assert key in json.loads(cli(f"tools shop.py:find --strict --for {target}")[1])[0]


@pytest.mark.parametrize(
    "line",
    [
        "tools no.py",
        "tools json:nothing",
        "tools no.such:thing",
        "check no.json",
        "show shop.py",
        "check shop.py --thread a",
    ],
)
def test_an_error_is_one_line(cli, line):
    status, out, err = cli(line)
    assert (status, out, err.count("\n"), err[:10]) == (2, "", 1, "chatspec: ")


@pytest.mark.parametrize(
    ("name", "place"), [("h.json", "h.json, message 1"), ("h.jsonl", "h.jsonl, line 2, message 1")]
)
def test_check_and_fix_a_history(cli, name, place):
    write_messages(name, thread("U A[a] U"))
    status, out, _ = cli(f"check {name}")
    assert (status, out.startswith(f"{place}: unanswered_call")) == (1, True)
    assert cli(f"check {name} --fix fixed{name}")[0] == cli(f"check fixed{name}")[0] == 0
    assert outline(read_messages(f"fixed{name}")) == "U A[a] T(a) U"
    assert cli(f"check {name} --fix {name}")[0] == 2


def test_check_and_fix_a_dataset(cli, tmp_path):
    write_dataset("d.jsonl", [thread("U A[a]"), {"messages": thread("U T(a) A"), "tools": []}])
    (tmp_path / "d.jsonl").write_text((tmp_path / "d.jsonl").read_text() + '\n{"messages": [')
    status, out, _ = cli("check d.jsonl --fix out.jsonl")
    assert (status, [line.split(":")[0] for line in out.splitlines()[:2]]) == (
        1,
        ["d.jsonl, line 2, message 1", "d.jsonl, line 4"],
    )
    first, second = read_dataset("out.jsonl")
    assert (outline(first["messages"]), outline(second["messages"]), second["tools"]) == (
        "U A[a]",
        "U A",
        [],
    )


def test_show_escapes_whatever_could_act_on_a_terminal(cli):
    write_messages(
        "h.json",
        ["\x1b[2J\x9b\u202e\ud83d\nsystem:", calling(call(arguments="\r")) | {"reasoning": "Hm."}],
    )
    assert (
        cli("show h.json")[1] == "user:\n  \\x1b[2J\\x9b\\u202e\\ud83d\n  system:\n\n"
        "assistant:\n  [reasoning] Hm.\n  -> f(\\r)  [a]\n\n"
    )


def test_a_database_is_read_without_being_changed(cli, tmp_path):
    for name in ("a", "b"):
        with State.open("s.db", name, system="Be brief.") as state:
            state.add_messages(thread("U A[a] U"))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert "Be brief." in cli("show s.db --thread a")[1]
    assert cli("check s.db --thread b")[0] == 1
    assert "a, b" in cli("show s.db")[2] and "no thread 'c'" in cli("show s.db --thread c")[2]
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_convert_there_and_back(cli, tmp_path):
    write_messages("h.json", thread("S U A[a] T(a) A"))
    (tmp_path / "g.json").write_text(cli("convert h.json --to gemini")[1])
    assert json.loads(cli("convert g.json --from gemini --to chat --server openai")[1]) == {
        "messages": thread("S U A[a] T(a) A")
    }


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_progress_shows_on_a_terminal_alone(tmp_path):
    (path := tmp_path / "d.jsonl").write_text(
        (json.dumps({"messages": thread("U A[a] T(a) A")}) + "\n") * 100_000
    )
    command = [sys.executable, "-m", "chatspec", "check", path]
    terminal, attached = os.openpty()
    subprocess.run(command, stderr=attached, stdout=subprocess.DEVNULL, check=True)
    os.write(attached, b".")
    assert b"%, line" in os.read(terminal, 4096)
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_show_summarises_media_and_numbers_a_datasets_lines(cli):
    write_dataset("d.jsonl", [[{"role": "user", "content": [image_part(b"GIF89a")]}]])
    assert cli("show d.jsonl")[1] == "--- line 1 ---\nuser:\n  [image_url image/gif, 6 bytes]\n\n"


def test_fix_keeps_a_saved_state_whole_and_never_replaces_a_database(cli, tmp_path):
    (tmp_path / "s.json").write_text(State(thread("U T(a)"), system="S").to_json())
    assert cli("check s.json --fix out.json")[0] == 0
    assert outline(State.from_json((tmp_path / "out.json").read_text()).messages) == "S U"
    State.open("s.db").close()
    assert cli("check s.json --fix s.db")[0] == 2


def test_show_mentions_the_images_of_an_ollama_history(cli, tmp_path):
    (tmp_path / "h.json").write_text('[{"role": "user", "content": "Hi", "images": ["a.png"]}]')
    assert cli("show h.json")[1] == "user:\n  Hi\n  [image]\n\n"
