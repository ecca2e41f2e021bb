"""A private state folder with its runtime, the official client, and alice as approver."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

HERE = Path(__file__).resolve().parent
BIN = str(
    Path(os.environ.get("MACP_MCP_BIN", HERE / "../../target/debug/macp-mcp")).resolve()
)
COMMITMENT = "io.multiagentcoordinationprotocol/commitment"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
MODERN = "2026-07-28"
HANG_SECONDS = 60


def shop(name):
    return [sys.executable, str(HERE / "shop.py"), name]


def filesystem(folder):
    package = HERE.parent / "node_modules/@modelcontextprotocol/server-filesystem"
    return ["node", str(package / "dist/index.js"), str(folder)]


def way_to(server):
    if isinstance(server, str):
        return {"url": server}
    return {"command": server[0], "args": server[1:]}


def text_of(result):
    return "\n".join(block.text for block in result.content)


async def read(client, uri):
    return (await client.read_resource(uri)).contents[0].text


async def ignore_progress(progress, total, message):
    pass


async def cancel_once_running(client, tool):
    running = asyncio.Event()

    async def on_progress(progress, total, message):
        running.set()

    call = asyncio.create_task(client.call_tool(tool, progress_callback=on_progress))
    await running.wait()
    call.cancel()
    await asyncio.wait([call])


class Recorder:
    """One of a transport's two streams, which notes each message as it passes."""

    def __init__(self, stream):
        self.stream = stream
        self.messages = []

    def note(self, item):
        assert isinstance(item, SessionMessage), item
        self.messages.append(item.message.model_dump(mode="json", exclude_unset=True))
        return item

    async def send(self, item):
        await self.stream.send(self.note(item))

    async def receive(self):
        return self.note(await self.stream.receive())

    def __aiter__(self):
        return self

    async def __anext__(self):
        return self.note(await anext(self.stream))

    async def aclose(self):
        await self.stream.aclose()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.aclose()


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "MACP_MCP_HOME": str(folder / "home")}
        # Of the latest connection.
        self.sent, self.received = [], []

    def gate(self, servers, gated):
        """A gate's command line. `servers` maps each key to a command line or URL, and a prefix."""
        policy = {
            "version": 2,
            "default": "allow",
            "servers": {
                key: way_to(server) | ({"prefix": prefix} if prefix else {})
                for key, (server, prefix) in servers.items()
            },
            "rules": [
                {"tool": t, "effect": "approve", "participants": ["alice"]}
                for t in gated
            ],
        }
        path = self.folder / "policy.json"
        path.write_text(json.dumps(policy))
        return [BIN, "gate", "--policy", str(path), "--max-wait-ms", "60000"]

    def open_streams(self, server):
        if isinstance(server, str):
            return streamable_http_client(server)
        launch = StdioServerParameters(**way_to(server), env=self.env)
        return stdio_client(launch, errlog=sys.stderr)

    @asynccontextmanager
    async def connect(self, command, **options):
        @asynccontextmanager
        async def transport():
            async with self.open_streams(command) as streams:
                reader, writer = map(Recorder, streams)
                self.received, self.sent = reader.messages, writer.messages
                yield reader, writer

        async def elicit(context, params):
            return types.ElicitResult(action="accept", content={"text": "broken"})

        async def sample(context, params):
            content = types.TextContent(
                type="text", text=f"it was {params.messages[0].content.text}"
            )
            return types.CreateMessageResult(
                role="assistant", model="parrot", content=content
            )

        async def list_roots(context):
            return types.ListRootsResult(roots=[types.Root(uri=self.folder.as_uri())])

        with anyio.fail_after(HANG_SECONDS):
            async with Client(
                transport(),
                elicitation_callback=elicit,
                sampling_callback=sample,
                list_roots_callback=list_roots,
                cache=None,
                **options,
            ) as client:
                yield client

    def notified(self, method):
        return [
            message.get("params")
            for message in self.received
            if message.get("method") == method
        ]

    async def cli(self, *args):
        return (await anyio.run_process([BIN, *args], env=self.env)).stdout

    async def calls(self, *flags):
        return json.loads(
            await self.cli("approvals", "list", "--json", "--as", "alice", *flags)
        )

    async def decided(self, verb, call):
        """The outcome of `call` once alice has cast one vote on it."""
        pending = asyncio.create_task(call)
        while not (held := await self.calls()):
            assert not pending.done(), f"it was never held: {pending.result()}"
            await anyio.sleep(0.05)
        await self.cli("approvals", verb, held[0]["session_id"], "--as", "alice")
        return await pending
