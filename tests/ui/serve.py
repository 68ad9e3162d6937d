"""Serve the example on a socket that is handed down: serve.py DESCRIPTOR DATABASE"""

import asyncio
import runpy
import socket
import sys
from pathlib import Path

import uvicorn

from chatspec.testing import ScriptedModel
from tests.build import call, calling, chunk

EXAMPLE = Path(__file__).parents[2] / "docs/examples/web_service.py"


async def endless():
    yield chunk({"content": "Once upon"})
    await asyncio.sleep(60)


async def create(messages, **params):
    last = messages[-1]
    if last["content"] == "A story":
        return endless()
    cancel = calling(call("a", "cancel_order", {"order_id": "A1"}))
    reply = last["content"] if last["role"] == "tool" else cancel
    return ScriptedModel([reply])(messages=messages, **params)


if __name__ == "__main__":
    app = runpy.run_path(str(EXAMPLE))["service"](create, sys.argv[2])
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
