import json
import stat
import tracemalloc

import pytest

import chatspec
from chatspec import MessageError, read_dataset, read_messages, write_dataset, write_messages
from tests.build import thread
from tests.messages.test_pack import ODD

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize("name", ["h.json", "h.jsonl", "H.JSONL"])
def test_files_are_lossless_readable_utf8(tmp_path, name):
    messages = [*ODD, {"role": "user", "content": "Zoë 東京"}]
    write_messages(tmp_path / name, messages)
    assert read_messages(tmp_path / name) == messages
    assert "Zoë 東京" in (tmp_path / name).read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_files_saved_on_windows_read_like_clean_ones(tmp_path, suffix, encoding):
    path, messages = tmp_path / f"h.{suffix}", [*thread("U A"), {"role": "user", "content": "é"}]
    write_messages(path, messages)
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n\r\n").encode(encoding))
    assert read_messages(path) == messages


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_a_legacy_encoding_is_named(tmp_path, suffix):
    path = tmp_path / f"h.{suffix}"
    path.write_bytes('\n{"role": "user", "content": "é"}'.encode("cp1252"))
    with pytest.raises(MessageError, match="line 2: not valid UTF-8"):
        read_messages(path)


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_a_saved_request_body_is_read(tmp_path, suffix):
    (path := tmp_path / f"h.{suffix}").write_text(
        json.dumps({"model": "m", "messages": thread("U A")})
    )
    assert read_messages(path) == thread("U A")


def test_a_torn_last_line_is_reported_and_the_rest_can_be_salvaged(tmp_path):
    write_messages(path := tmp_path / "h.jsonl", thread("U A U"))
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(MessageError) as caught:
        read_messages(path)
    assert (caught.value.file, caught.value.line) == (str(path), 3)
    with pytest.warns(UserWarning, match="line 3"):
        assert read_messages(path, errors="skip") == thread("U A")


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    write_dataset(path := tmp_path / "d.jsonl", [thread("U A")])
    before = path.read_bytes()
    with pytest.raises(MessageError, match="line 2"):
        write_dataset(path, [thread("U"), [{"role": "user", "content": b""}]])
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_rewriting_keeps_the_mode_and_follows_a_link(tmp_path):
    write_messages(path := tmp_path / "h.json", "old")
    path.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(path)
    write_messages(link, "new")
    assert read_messages(path)[0]["content"] == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_dataset_keeps_tools_and_other_keys(tmp_path):
    def ping(): ...

    toolbox, path = chatspec.Toolbox([ping]), tmp_path / "d.jsonl"
    example = {"messages": thread("U A"), "tools": toolbox, "parallel_tool_calls": False}
    assert write_dataset(path, [example, chatspec.State("Hi", system="S")]) == 2
    first, second = read_dataset(path)
    assert first == example | {"tools": toolbox.definitions}
    assert [one["content"] for one in second["messages"]] == ["S", "Hi"]
    with pytest.raises(MessageError, match="read_dataset"):
        read_messages(path)


def test_datasets_stream_in_constant_memory(tmp_path):
    tracemalloc.start()
    write_dataset(tmp_path / "d.jsonl", (["x" * 20_000] for _ in range(2000)))
    assert sum(1 for _ in read_dataset(tmp_path / "d.jsonl")) == 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # A quarter of the file.


def test_media_parts_come_from_bytes_paths_and_urls(tmp_path):
    (path := tmp_path / "wrong.JPG").write_bytes(PNG)
    assert chatspec.image_part(path, detail="low")["image_url"] == {
        "url": "data:image/png;base64,iVBORw0KGgo=",
        "detail": "low",
    }
    assert chatspec.image_part("https://example.com/a")["image_url"] == {
        "url": "https://example.com/a"
    }
    assert chatspec.audio_part(b"ID3")["input_audio"] == {"data": "SUQz", "format": "mp3"}
    assert chatspec.file_part(b"%PDF-")["file"] == {
        "filename": "file.pdf",
        "file_data": "data:application/pdf;base64,JVBERi0=",
    }


def test_a_string_is_never_opened_and_unknown_bytes_are_not_guessed(tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    for make in (chatspec.image_part, chatspec.audio_part, chatspec.file_part):
        with pytest.raises(MessageError, match="pass a Path"):
            make(str(path))
        with pytest.raises(MessageError, match="cannot tell"):
            make(b"???")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```json\n[{"role": "user", "content": "Hi"}]\n```', "Markdown fence"),
        ('// saved\n[{"role": "user", "content": "Hi"}]', "no comments"),
        ('[{"role": "user", "content": "Hi"},\n]', "Remove the comma"),
        ('[{"role": "user", "content": "Hi", }]', "Remove the comma"),
        ('{"role": "user", "content": "a"}\n{"role": "user", "content": "b"}', "end in .jsonl"),
        ('[{"role": "user", "content": "a"}\n{"role": "user", "content": "b"}]', r"column 1\.$"),
    ],
)
def test_a_common_slip_in_a_json_file_is_named(tmp_path, text, cause):
    path = tmp_path / "history.json"
    path.write_text(text)
    with pytest.raises(MessageError, match=cause):
        read_messages(path)


@pytest.mark.parametrize(("name", "text"), [("d.json", "[[1], []]"), ("d.jsonl", "[1]\n[]")])
def test_the_warning_for_a_skipped_example_points_at_the_reader(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match="Skipped") as caught:
        list(read_dataset(path, errors="skip"))
    assert [warning.filename for warning in caught] == [__file__]
