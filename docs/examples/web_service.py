"""A support service for the AI SDK's `useChat`: uvicorn --factory web_service:with_openai"""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from chatspec import Agent, CallInfo, Injected, MessageError, SQLStore, State, tool, ui
from chatspec.types import Usage


@tool(approval=True)
def cancel_order(order_id: str, user: Injected[str], call: Injected[CallInfo]) -> str:
    """Cancel one of the customer's orders."""
    return f"Order {order_id} of {user} is cancelled, under the reference {call.key}."


def signed_in(x_user: Annotated[str, Header()]) -> str:
    """Put your own sign-in here: anyone can send this header."""
    return quote(x_user, safe="")  # With no colon, so that no user's prefix is another's.


User = Annotated[str, Depends(signed_in)]


# The glue starts here.
def service(create: Callable[..., Any], path: str) -> FastAPI:
    app, store = FastAPI(), SQLStore.open(path)
    usage_too = {"include_usage": True}
    agent = Agent(create, model="gpt-5-mini", tools=[cancel_order], stream_options=usage_too)

    def thread(user: User, chat: str) -> State:
        return State(store=store, thread_id=f"{user}:{chat}")

    @app.post("/chats/{chat}")
    async def post(user: User, chat: str, body: dict[str, Any]) -> StreamingResponse:
        """The page's stop button drops the connection, and the text so far is stored."""
        state = thread(user, chat)
        try:
            message = await asyncio.to_thread(ui.receive, body, state, ["cancel_order"])
        except MessageError as error:
            raise HTTPException(422, str(error)) from None
        events = agent.astream(message, state=state, context=user)
        return StreamingResponse(ui.to_sse(events), headers=ui.HEADERS)

    @app.get("/chats/{chat}")
    def history(user: User, chat: str) -> list[dict[str, Any]]:
        return ui.to_messages(thread(user, chat))

    @app.get("/chats")
    def recent(user: User) -> list[str]:
        return [one.partition(":")[2] for one in store.threads(f"{user}:", "recent", None)]

    @app.get("/usage", response_model=None)
    def usage(user: User) -> dict[str, Usage]:
        return {chat: thread(user, chat).usage for chat in recent(user)}

    return app


def with_openai() -> FastAPI:
    from openai import AsyncOpenAI

    return service(AsyncOpenAI().chat.completions.create, "chats.db")
