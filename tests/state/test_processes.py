"""Real processes: racing each other, and killed at any moment."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import pytest

from chatspec import Agent, ConflictError, State, Tool
from chatspec.testing import ScriptedModel
from tests.build import call, calling, outline
from tests.state.conftest import open_store

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

LEASE = 1


def open_state(address, **options):
    return State(store=open_store(address, **options))


def in_child(work, *arguments):
    (process := multiprocessing.get_context("fork").Process(target=work, args=arguments)).start()
    return process


def race(work):
    start = multiprocessing.get_context("fork").Barrier(8)
    processes = [in_child(lambda n: (start.wait(), work(n)), n) for n in range(8)]
    for process in processes:
        process.join(120)
    assert [process.exitcode for process in processes] == [0] * 8


def stored(address):
    state = open_state(address)
    messages = state.messages
    state.store.close()
    return messages


def test_eight_writers_on_a_new_database_lose_and_reorder_nothing(address):
    def write(worker):
        state = open_state(address)
        for n in range(40):
            state.add_message(f"{worker} {n}")

    race(write)
    said = [one["content"].split() for one in stored(address)]
    for worker in range(8):
        assert [int(n) for who, n in said if int(who) == worker] == list(range(40))


def test_eight_workers_run_each_call_exactly_once(address, tmp_path):
    def f(n: int):
        (tmp_path / f"ran {n} {os.urandom(4).hex()}").touch()
        time.sleep(0.01)

    calls = [call(f"c{n}", arguments={"n": n}) for n in range(20)]
    in_child(lambda: open_state(address).add_messages(["Hi", calling(*calls)])).join()
    race(lambda _: open_state(address).run_tools([f]))
    assert sorted(int(file.name.split()[1]) for file in tmp_path.glob("ran *")) == list(range(20))
    assert len(stored(address)) == 22


def test_a_hundred_kills_lose_nothing_acknowledged_and_split_no_batch(tmp_path):
    path, rng = str(tmp_path / "s.db"), random.Random(1)

    def write(pipe):
        state = State.open(path)
        while True:
            length = len(state)
            state.add_messages([str(length + n) for n in range(3)])
            os.write(pipe, b"%11d\n" % (length + 3))

    for _ in range(100):
        reader, writer = os.pipe()
        process = in_child(write, writer)
        os.close(writer)
        with open(reader) as acknowledgements:
            first = acknowledgements.readline()
            time.sleep(rng.random() * 0.005)
            process.kill()
            process.join()
            acknowledged = int([first, *acknowledgements][-1])
        with State.open(path) as state:
            assert len(state) in (acknowledged, acknowledged + 3)
    assert [one["content"] for one in stored(path)] == [str(n) for n in range(len(stored(path)))]


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def paying_worker(address, folder):
    """Start a worker whose tool runs until the file `go` appears, and return once it has begun."""

    def pay():
        (folder / "began").touch()
        wait_until((folder / "go").exists, 60)
        return "Receipt 4711"

    def work():
        model = ScriptedModel([calling(call("a", "pay"), call("b", "notify")), "Paid."])
        agent = Agent(model, tools=[pay, Tool(lambda: "Sent.", name="notify")])
        agent.run("Pay.", state=open_state(address, lease_seconds=LEASE))

    process = in_child(work)
    wait_until((folder / "began").exists)
    return process


def test_a_killed_workers_call_is_interrupted_and_a_resume_runs_the_rest(address, tmp_path):
    process, state = paying_worker(address, tmp_path), open_state(address)
    assert "still running" in state.window()[2]["content"]
    process.kill()
    process.join()
    if not address.endswith(".db"):
        wait_until(lambda: "interrupted" in state.window()[2]["content"], LEASE * 3)
    ran, model = [], ScriptedModel(["Checking."])
    tools = [
        Tool(lambda: ran.append("pay"), name="pay"),
        Tool(lambda: ran.append("notify"), name="notify"),
    ]
    assert Agent(model, tools=tools).run(state=state).text == "Checking."
    sent = model.requests[0]["messages"]
    assert (ran, outline(sent)) == (["notify"], "U A[a,b] T(b) T(a)")
    assert "unknown" in sent[3]["content"]
    assert not list(tmp_path.glob("*running*"))


def test_a_tool_that_outlasts_its_lease_is_still_running(address, tmp_path):
    process, state = paying_worker(address, tmp_path), open_state(address)
    time.sleep(LEASE * 1.5)
    with pytest.raises(ConflictError, match="still running"):
        Agent(ScriptedModel([])).run("Hello?", state=state)
    (tmp_path / "go").touch()
    process.join()
    assert (process.exitcode, outline(state.messages)) == (0, "U A[a,b] T(a) T(b) A")
    assert not list(tmp_path.glob("*running*"))


def test_a_frozen_worker_loses_its_lease_and_keeps_its_result(postgres, tmp_path):
    process, state = paying_worker(postgres, tmp_path), open_state(postgres)
    os.kill(process.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: "interrupted" in state.window()[2]["content"], LEASE * 3)
        Agent(ScriptedModel(["I cannot tell."])).run("Well?", state=state)
    finally:
        (tmp_path / "go").touch()
        os.kill(process.pid, signal.SIGCONT)
        process.join()
    assert [one["content"] for one in state.window()][2::2] == ["Receipt 4711", "Well?"]
    assert "not run" in state.window()[3]["content"]


def test_a_hung_tool_does_not_keep_the_process_alive():
    program = """
import asyncio, threading
from chatspec import AssistantMessage, Tool, Toolbox, ToolCall

tools = Toolbox([Tool(lambda: threading.Event().wait(), name="hang")])
try:
    asyncio.run(asyncio.wait_for(tools.arun(AssistantMessage(None, [ToolCall("a", "hang")])), 0.1))
except asyncio.TimeoutError:
    print("gave up")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "gave up\n", "")
