import base64
import json

import pytest

import chatspec
from chatspec import MessageError, file_part, image_part, read_dataset, read_messages
from chatspec.cli import main
from chatspec.providers._names import NAMES, by_name

ASKED, SAID = {"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "High."}
TOOL = {"name": "tide", "parameters": {"type": "object", "properties": {}}}
GIF = base64.b64encode(b"GIF89a").decode()
SHAREGPT = {
    "conversations": [
        {"from": "human", "value": "Tide?"},
        {"from": "function_call", "value": '{"name": "tide", "arguments": {"port": "Bodø"}}'},
        {"from": "observation", "value": "2 m"},
        {"from": "gpt", "value": "High."},
    ],
    "system": "Use metres.",
    "tools": json.dumps([TOOL]),
}


def calling(*names):
    return {
        "role": "assistant",
        "tool_calls": [{"function": {"name": name, "arguments": {}}} for name in names],
    }


@pytest.fixture
def saved(tmp_path):
    def save(name, *rows, encoding="utf-8"):
        text = "".join(json.dumps(row, ensure_ascii=False) + "\r\n\r\n" for row in rows)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "rows"), [("d.jsonl", [SHAREGPT] * 2), ("d.json", [[SHAREGPT] * 2])]
)
def test_sharegpt_becomes_fine_tuning_lines(saved, tmp_path, name, rows, encoding):
    path, out = saved(name, *rows, encoding=encoding), tmp_path / "out.jsonl"
    assert main(["check", path, "--fix", str(out)]) == 0
    first, second = map(json.loads, out.read_bytes().splitlines())
    assert list(read_dataset(path)) == [first, second]
    system, asked, reply, result, said = first["messages"]
    [call] = reply["tool_calls"]
    assert (system["content"], asked, said) == ("Use metres.", ASKED, SAID)
    assert call["function"] == {"name": "tide", "arguments": '{"port":"Bodø"}'}
    assert result == {"role": "tool", "content": "2 m", "tool_call_id": call["id"]}
    assert first["tools"] == [{"type": "function", "function": TOOL}]


def test_results_find_their_calls_by_name_and_then_in_order(saved):
    results = [
        {"role": "tool", "content": 1},
        {"role": "tool", "content": {}},
        {"role": "tool", "name": "a", "content": ""},
    ]
    [example] = read_dataset(saved("d.jsonl", [ASKED, calling("a", "b", "b"), *results]))
    a, b, c = (call["id"] for call in example["messages"][1]["tool_calls"])
    assert len({a, b, c}) == 3
    assert [(one["tool_call_id"], one["content"]) for one in example["messages"][2:]] == [
        (b, "1"),
        (c, "{}"),
        (a, ""),
    ]


@pytest.mark.parametrize("name", ["d.jsonl", "d.json"])
def test_lists_on_lines_stay_separate(saved, name):
    path = saved(name, [ASKED, SAID], [ASKED])
    assert list(read_dataset(path)) == [{"messages": [ASKED, SAID]}, {"messages": [ASKED]}]
    with pytest.raises(MessageError):
        read_messages(path)


@pytest.mark.parametrize("target", NAMES)
def test_an_example_may_end_with_its_call(saved, capsys, target):
    assert main(["convert", saved("d.json", [[ASKED, calling("tide")]]), "--to", target]) == 0
    out = capsys.readouterr().out
    assert '"tide"' in out and "interrupted" not in out


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"instruction": "Add.", "output": "3"}, "keys 'instruction', 'output'"),
        ([{"messages": [ASKED]}], "one JSON array"),
        ({"conversations": [{"from": "bob", "value": ""}]}, r"conversations\[0\].from: .*'bob'"),
        ({"messages": [ASKED], "tools": "[{"}, "tools: expected JSON text"),
        ([ASKED, calling("a"), {"role": "tool", "name": "b", "content": ""}], "no call of 'b'"),
        ([ASKED | {"images": ["cat.png"]}], r"images\[0\]: .*cat.png"),
    ],
)
def test_a_refusal_names_its_place_and_cause(saved, row, words):
    with pytest.raises(MessageError, match=f"line 1.*{words}"):
        list(read_dataset(saved("d.jsonl", row)))


def test_an_indented_array_in_json_lines_is_named_once(tmp_path, capsys):
    (path := tmp_path / "d.jsonl").write_text(json.dumps([SHAREGPT], indent=2))
    assert main(["check", str(path)]) == 2
    assert capsys.readouterr().err.count("one JSON array") == 1


@pytest.mark.parametrize("target", NAMES)
def test_ollamas_images_reach_every_api(target):
    assert GIF in json.dumps(by_name(target).to_request([ASKED | {"images": [GIF]}]))


def test_ollamas_images_are_stored_exactly_and_never_dropped_in_silence():
    message = ASKED | {"images": ["cat.png"]}
    state = chatspec.State([message])
    assert state.messages == [message]
    with pytest.raises(chatspec.ConversionError, match="images"):
        state.window()


def test_ollamas_images_become_parts_in_a_dataset(saved):
    [example] = read_dataset(saved("d.jsonl", [ASKED | {"images": [GIF]}]))
    content = [{"type": "text", "text": "Tide?"}, image_part(b"GIF89a")]
    assert example["messages"] == [{"role": "user", "content": content}]


def test_text_that_starts_like_an_mp3_tag_is_not_audio():
    assert "audio" not in file_part(b"ID3,name\n", filename="a.csv")["file"]["file_data"]
    assert "audio/mpeg" in file_part(b"ID3\x04\x00")["file"]["file_data"]
