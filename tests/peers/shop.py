"""An upstream on the official Python SDK. `shop.py NAME` serves resources under NAME://.

`shop.py NAME http` serves on a free port, which it prints, and has one more tool.
"""

import os
import socket
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from pydantic import BaseModel, Field

NAME = sys.argv[1]
server = MCPServer(NAME, version="1.0.0", instructions=f"This is the {NAME} shop.")
events: list[str] = []


class Answer(BaseModel):
    text: str


def ask_reason(amount: int) -> Elicit[Answer]:
    return Elicit(f"Why refund {amount}?", Answer)


def draft_note(reason: Annotated[Answer, Resolve(ask_reason)]) -> Sample:
    content = types.TextContent(type="text", text=reason.text)
    return Sample([types.SamplingMessage(role="user", content=content)], max_tokens=10)


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def refund(
    amount: int, note: Annotated[types.CreateMessageResult, Resolve(draft_note)]
) -> str:
    """Needs two more round trips: an elicitation, then a sample that depends on it."""
    events.append(f"refund {amount}")
    return f"{NAME} refunded {amount}: {note.content.text}"


@server.tool()
def count_roots(roots: Annotated[types.ListRootsResult, Resolve(ask_roots)]) -> int:
    return len(roots.roots)


@server.tool()
async def pay(amount: int, ctx: Context) -> str:
    for step in range(1, 4):
        await ctx.report_progress(step, 3, f"step {step}")
    events.append(f"pay {amount}")
    return f"{NAME} paid {amount}"


@server.tool()
async def restock(ctx: Context) -> str:
    """Changes every list, and one resource."""
    server.add_tool(lambda: f"new at {NAME}", name=f"{NAME}_novelty")
    await ctx.notify_tools_changed()
    await ctx.notify_prompts_changed()
    await ctx.notify_resources_changed()
    await ctx.notify_resource_updated(f"{NAME}://events")
    return "restocked"


@server.tool()
async def chat(ctx: Context) -> str:
    await ctx.log("warning", f"hello from {NAME}")
    return "logged"


@server.tool()
async def linger(ctx: Context) -> None:
    try:
        await ctx.report_progress(1)
        await anyio.sleep_forever()
    finally:
        events.append("cancelled")


@server.tool()
def crash() -> None:
    os._exit(1)


@server.resource(f"{NAME}://events")
def read_events() -> str:
    return ", ".join(events)


@server.resource(f"{NAME}://items/{{item}}")
def read_item(item: str) -> str:
    return f"{item} from {NAME}"


@server.prompt()
def greet(who: str) -> str:
    return f"Welcome {who} to {NAME}"


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[f"{argument.value}-{NAME}"])


def ship(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    count: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Count"})],
    ctx: Context,
) -> str:
    """The SDK refuses a call whose headers and body disagree."""
    headers = ctx.request_context.request.headers
    return " ".join(
        headers[f"mcp-{it}"] for it in ["name", "param-region", "param-count"]
    )


if sys.argv[2:] == ["http"]:
    server.add_tool(ship)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([listener])
else:
    server.run()
