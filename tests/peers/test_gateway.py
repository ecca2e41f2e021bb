"""The official Python SDK as an agent of `serve`, in both styles."""

import asyncio
import json
import re
import subprocess
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import MCPError, types
from mcp.client.streamable_http import streamable_http_client
from peer_bench import (
    BIN,
    COMMITMENT,
    HANG_SECONDS,
    MODERN,
    Bench,
    cancel_once_running,
    filesystem,
    read,
    shop,
    text_of,
    way_to,
)

pytestmark = pytest.mark.anyio
both_styles = pytest.mark.parametrize("mode", ["auto", "legacy"])
GATED = ["pay", "refund", "write_file"]
REFUND = {"amount": 5}


class Gateway(Bench):
    """Its clients connect by an agent's name, and alice votes with her token."""

    process = None

    async def start(self, server, **settings):
        rule = {"effect": "approve", "participants": ["alice"]}
        policy = {
            "version": 2,
            "default": "allow",
            "servers": {"shop": way_to(server) | settings},
            "rules": [rule | {"tool": tool} for tool in GATED],
        }
        path = self.folder / "policy.json"
        path.write_text(json.dumps(policy))
        flags = ["--listen", "127.0.0.1:0", "--max-wait-ms", "60000"]
        self.process = await anyio.open_process(
            [BIN, "serve", "--policy", path, *flags],
            env=self.env,
            stdin=subprocess.DEVNULL,
            stderr=None,
        )
        line = (await self.process.stdout.receive()).decode()
        self.address = re.search(r"127\.0\.0\.1:\d+", line)[0]
        self.alice = {
            "MACP_MCP_HOME": str(self.folder / "alice"),
            "MACP_RUNTIME_TARGET": self.address,
            "MACP_ALLOW_INSECURE": "1",
            "MACP_AUTH_TOKEN": await self.token("alice", "approver"),
            "MACP_AGENT_ID": "alice",
        }

    async def token(self, name, role):
        command = [BIN, "runtime", "token", "add", name, "--role", role]
        return (await anyio.run_process(command, env=self.env)).stdout.decode().strip()

    async def cli(self, *args):
        return (await anyio.run_process([BIN, *args], env=self.alice)).stdout

    @asynccontextmanager
    async def open_streams(self, agent):
        headers = {"Authorization": f"Bearer {await self.token(agent, 'agent')}"}
        url = f"http://{self.address}/mcp"
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=HANG_SECONDS, trust_env=False
            ) as http,
            streamable_http_client(url, http_client=http) as streams,
        ):
            yield streams


@pytest.fixture
async def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    yield gateway
    if gateway.process:
        gateway.process.kill()
        await gateway.process.aclose()


async def wait_for_events(client, expected):
    while await read(client, "north://events") != expected:
        await anyio.sleep(0.05)


@both_styles
async def test_calls_are_allowed_approved_rejected_and_cancelled(gateway, mode):
    await gateway.start(shop("north"))
    async with gateway.connect("bot", mode=mode) as client:
        assert (client.protocol_version == MODERN) == (mode == "auto")
        assert "pay" in [tool.name for tool in (await client.list_tools()).tools]
        assert await read(client, "north://items/tea") == "tea from north"
        greeting = await client.get_prompt("greet", {"who": "bob"})
        assert greeting.messages[0].content.text == "Welcome bob to north"
        assert text_of(await client.call_tool("count_roots")) == "1"

        said = []

        async def note(progress, total, message):
            said.append(message)

        pay = client.call_tool("pay", {"amount": 3}, progress_callback=note)
        assert text_of(await gateway.decided("approve", pay)) == "north paid 3"
        assert said[0].startswith("Waiting for")
        assert said[-3:] == ["step 1", "step 2", "step 3"]
        refused = await gateway.decided(
            "reject", client.call_tool("pay", {"amount": 4})
        )
        assert refused.is_error
        assert text_of(refused).startswith("POLICY_DENIED: ")
        refunded = await gateway.decided("approve", client.call_tool("refund", REFUND))
        assert text_of(refunded) == "north refunded 5: it was broken"

        await cancel_once_running(client, "linger")
        await wait_for_events(client, "pay 3, refund 5, cancelled")

        withdrawn = asyncio.create_task(client.call_tool("pay", {"amount": 6}))
        while not await gateway.calls():
            await anyio.sleep(0.05)
        withdrawn.cancel()
        while await gateway.calls():
            await anyio.sleep(0.05)
        assert await read(client, "north://events") == "pay 3, refund 5, cancelled"


async def test_the_client_falls_back_when_the_server_predates_discovery(gateway):
    await gateway.start(filesystem(gateway.folder))
    async with gateway.connect("bot") as client:
        methods = [message["method"] for message in gateway.sent[:2]]
        assert methods == ["server/discover", "initialize"]
        assert client.protocol_version == "2025-11-25"
        path = gateway.folder / "note.txt"
        write = client.call_tool("write_file", {"path": str(path), "content": "hi"})
        written = await gateway.decided("approve", write)
        assert written.meta[COMMITMENT]["outcome"] == "approve"
        assert path.read_text() == "hi"


async def test_one_approval_covers_its_callers_rounds_and_nobody_elses(gateway):
    await gateway.start(shop("north"), shared=True)
    async with gateway.connect("one") as one, gateway.connect("two") as two:
        first = one.session.call_tool("refund", REFUND, allow_input_required=True)
        asked = await gateway.decided("approve", first)
        [key] = asked.input_requests
        answer = types.ElicitResult(action="accept", content={"text": "late"})
        rest = {"request_state": asked.request_state, "input_responses": {key: answer}}

        borrowed = await gateway.decided(
            "reject", two.call_tool("refund", REFUND, **rest)
        )
        assert text_of(borrowed).startswith("POLICY_DENIED: ")
        result = await one.call_tool("refund", REFUND, **rest)
        assert text_of(result) == "north refunded 5: it was late"
        assert result.meta[COMMITMENT] == asked.meta[COMMITMENT]

        replay = await gateway.decided(
            "reject", one.call_tool("refund", REFUND, **rest)
        )
        assert text_of(replay).startswith("POLICY_DENIED: ")
        assert await read(two, "north://events") == "refund 5"


@pytest.mark.parametrize("shared", [False, True])
async def test_a_subscription_hears_what_it_asked_for(gateway, shared):
    await gateway.start(shop("north"), shared=shared)
    async with (
        gateway.connect("bot") as client,
        client.listen(
            tools_list_changed=True, resource_subscriptions=["north://events"]
        ) as news,
        client.listen(prompts_list_changed=True) as other_news,
    ):
        await client.call_tool("restock")
        heard = [await anext(it) for it in [news, news, other_news]]
        assert [type(event).__name__ for event in heard] == [
            "ToolsListChanged",
            "ResourceUpdated",
            "PromptsListChanged",
        ]
        assert text_of(await client.call_tool("north_novelty")) == "new at north"


@both_styles
@pytest.mark.parametrize("shared", [False, True])
async def test_callers_have_one_server_only_if_it_is_shared(gateway, mode, shared):
    await gateway.start(shop("north"), shared=shared)
    async with (
        gateway.connect("one", mode=mode) as one,
        gateway.connect("two", mode=mode) as two,
    ):
        await gateway.decided("approve", one.call_tool("pay", {"amount": 3}))
        [call] = await gateway.calls("--all")
        assert call["source"]["caller"]["id"] == "one"
        assert await read(one, "north://events") == "pay 3"
        assert await read(two, "north://events") == ("pay 3" if shared else "")
        items = await asyncio.gather(
            read(one, "north://items/tea"), read(two, "north://items/milk")
        )
        assert items == ["tea from north", "milk from north"]
        with pytest.raises(MCPError):
            await read(two, "north://nothing")


async def test_a_probe_for_an_unknown_revision_leaves_the_server_running(gateway):
    await gateway.start(shop("north"))
    async with gateway.connect("bot") as client:
        await gateway.decided("approve", client.call_tool("pay", {"amount": 3}))
        with pytest.raises(MCPError) as refusal:
            await client.session.send_discover("2099-01-01")
        assert refusal.value.code == types.UNSUPPORTED_PROTOCOL_VERSION
        assert await read(client, "north://events") == "pay 3"
