import asyncio
import threading
from typing import Optional

import pytest

from chatspec import CallInfo, Injected, Tool, Toolbox, ToolError, UsageError, tool
from tests.build import call, calling


@pytest.fixture
def stuck():
    release = threading.Event()

    def stuck():
        release.wait()

    yield stuck
    release.set()


def texts(results):
    return [result["content"] for result in results]


def test_a_sync_tool_is_given_up_under_either_driver(stuck):
    box, reply = Toolbox([stuck], timeout=0.02, on_error="raise"), calling(call("a", "stuck"))
    for results in (box.run(reply), asyncio.run(box.arun(reply)), box.only(["stuck"]).run(reply)):
        assert "timed out after 0.02 seconds, and its outcome is unknown" in texts(results)[0]
    with pytest.raises(ToolError, match="timed out"):
        Tool(stuck, timeout=0.02).call({})


def test_stuck_tools_do_not_use_up_the_threads(stuck):
    reply = calling(*(call(str(n), "stuck") for n in range(120)))
    assert len(asyncio.run(Toolbox([Tool(stuck, timeout=0.02)]).arun(reply))) == 120


def test_an_async_tool_is_cancelled_and_its_own_timeout_wins():
    cancelled = []

    @tool(timeout=0.02)
    async def slow():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.append(True)

    async def own():
        raise TimeoutError

    async def main():
        box = Toolbox([slow, own], timeout=60)
        return texts(await box.arun(calling(call("a", "slow"), call("b", "own")))), list(cancelled)

    (late, failed), was_cancelled = asyncio.run(main())
    assert "timed out after 0.02" in late and was_cancelled
    assert failed == "Error: own failed with TimeoutError."


@pytest.mark.parametrize("options", [{"timeout": 0}, {"timeout": "5"}, {"approval": "always"}])
def test_bad_options_are_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Tool(texts, **options)


@pytest.mark.parametrize(
    "hint",
    [Injected[CallInfo], "Injected[CallInfo]", Injected["CallInfo"], Optional[Injected[CallInfo]]],  # noqa: UP045
)
def test_a_tool_can_see_its_own_call(hint):
    def pay(cents: int, me: hint, user: Injected[str]):
        return [me.id, me.name, me.arguments, user]

    box = Toolbox([pay])
    assert list(box.definitions[0]["function"]["parameters"]["properties"]) == ["cents"]
    results = box.run(calling(call("a", "pay", {"cents": 5})), context="ada")
    assert texts(results) == ['["a","pay",{"cents":5},"ada"]']
