"""Several servers behind one gate, for a client that starts with server/discover."""

import anyio
import pytest
from mcp import MCPError, types
from mcp.client.subscriptions import ResourceUpdated, ToolsListChanged
from peer_bench import (
    COMMITMENT,
    MODERN,
    cancel_once_running,
    filesystem,
    read,
    shop,
    text_of,
)

pytestmark = pytest.mark.anyio
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


def two_shops(bench):
    servers = {"north": (shop("north"), "n_"), "south": (shop("south"), "s_")}
    return bench.gate(servers, ["refund"])


def names(items):
    return [item.name for item in items]


async def test_discovery_and_lists_are_merged(bench):
    async with bench.connect(shop("north")) as alone:
        capabilities, tools = (
            alone.server_capabilities,
            (await alone.list_tools()).tools,
        )
    async with bench.connect(two_shops(bench)) as client:
        assert client.protocol_version == MODERN
        assert client.server_info.name == "macp-mcp-gate"
        assert client.server_capabilities == capabilities
        assert "the north shop" in client.instructions
        assert "the south shop" in client.instructions
        assert (await client.list_tools()).tools == [
            tool.model_copy(update={"name": prefix + tool.name})
            for prefix in ["n_", "s_"]
            for tool in tools
        ]
        assert names((await client.list_prompts()).prompts) == ["n_greet", "s_greet"]
        resources = (await client.list_resources()).resources
        assert [str(resource.uri) for resource in resources] == [
            "north://events",
            "south://events",
        ]
        assert len((await client.list_resource_templates()).resource_templates) == 2


async def test_requests_find_their_server_with_no_discovery_and_no_list(bench):
    async with bench.connect(two_shops(bench), mode=MODERN) as client:
        assert await read(client, "south://items/tea") == "tea from south"
        assert [message["method"] for message in bench.sent] == ["resources/read"]
        assert text_of(await client.call_tool("n_pay", {"amount": 1})) == "north paid 1"
        prompt = await client.get_prompt("s_greet", {"who": "bob"})
        assert prompt.messages[0].content.text == "Welcome bob to south"
        for ref, expected in [
            (types.PromptReference(name="s_greet"), "t-south"),
            (types.ResourceTemplateReference(uri="north://items/{item}"), "t-north"),
        ]:
            result = await client.complete(ref, {"name": "item", "value": "t"})
            assert result.completion.values == [expected]

        await cancel_once_running(client, "s_linger")
        while await read(client, "south://events") != "cancelled":
            await anyio.sleep(0.05)
        assert await read(client, "north://events") == "pay 1"


async def test_a_call_before_any_list_finds_a_server_that_has_no_prefix(bench):
    servers = {"north": (shop("north"), "n_"), "south": (shop("south"), None)}
    async with bench.connect(bench.gate(servers, []), mode=MODERN) as client:
        assert text_of(await client.call_tool("n_pay", {"amount": 1})) == "north paid 1"
        assert bench.sent[0]["method"] == "tools/call"
        assert text_of(await client.call_tool("pay", {"amount": 2})) == "south paid 2"
        # Nothing is listening, so the gate cannot have heard of this tool.
        await client.call_tool("n_restock")
        assert text_of(await client.call_tool("n_north_novelty")) == "new at north"


async def test_a_prefixed_call_makes_all_its_rounds_under_one_approval(bench):
    async with bench.connect(two_shops(bench)) as client:
        result = await bench.decided(
            "approve", client.call_tool("s_refund", {"amount": 5})
        )
        assert text_of(result) == "south refunded 5: it was broken"
        [session] = await bench.calls("--all")
        assert (session["server"], session["tool"]) == ("south", "refund")
        assert result.meta[COMMITMENT]["session_id"] == session["session_id"]
        assert await read(client, "north://events") == ""


async def test_one_subscription_hears_both_servers(bench):
    uris = ["north://events", "south://events"]
    async with bench.connect(two_shops(bench)) as client:
        async with client.listen(
            tools_list_changed=True, resource_subscriptions=uris
        ) as news:
            assert news.honored.resource_subscriptions == uris
            for name in ["north", "south"]:
                await client.call_tool(f"{name[0]}_restock")
                assert await anext(news) == ToolsListChanged()
                assert await anext(news) == ResourceUpdated(f"{name}://events")
                assert f"{name[0]}_{name}_novelty" in names(
                    (await client.list_tools()).tools
                )
        assert len(bench.notified("notifications/subscriptions/acknowledged")) == 1

        await client.call_tool("n_restock")
        await client.list_tools()
        changes = bench.notified("notifications/tools/list_changed")
        assert {change["_meta"][SUBSCRIPTION_ID] for change in changes} == {
            news.subscription_id
        }


async def test_a_subscription_tells_of_a_dead_server_and_outlives_it(bench):
    once = ["sh", "-c", 'mkdir "$0" && exec "$@"', str(bench.folder / "ran")]
    servers = {"north": (once + shop("north"), "n_"), "south": (shop("south"), "s_")}
    async with bench.connect(bench.gate(servers, [])) as client:
        async with client.listen(tools_list_changed=True) as news:
            assert text_of(await client.call_tool("n_crash")).startswith(
                "UNKNOWN_OUTCOME: "
            )
            assert {name[0] for name in names((await client.list_tools()).tools)} == {
                "s"
            }
            assert bench.notified("notifications/tools/list_changed")
            assert await anext(news) == ToolsListChanged()
            await client.call_tool("s_restock")
            assert await anext(news) == ToolsListChanged()
        with pytest.raises(MCPError, match="north"):
            await read(client, "north://events")


async def test_the_client_falls_back_when_one_server_predates_discovery(bench):
    servers = {
        "north": (shop("north"), "n_"),
        "files": (filesystem(bench.folder), None),
    }
    async with bench.connect(bench.gate(servers, ["write_file", "refund"])) as client:
        assert [message["method"] for message in bench.sent[:2]] == [
            "server/discover",
            "initialize",
        ]
        assert client.protocol_version == "2025-11-25"
        assert {"n_pay", "write_file"} <= set(names((await client.list_tools()).tools))
        assert await read(client, "north://items/tea") == "tea from north"

        refunded = await bench.decided(
            "approve", client.call_tool("n_refund", {"amount": 5})
        )
        assert text_of(refunded) == "north refunded 5: it was broken"
        assert bench.notified("elicitation/create")
        path = bench.folder / "note.txt"
        write = client.call_tool("write_file", {"path": str(path), "content": "hi"})
        assert (await bench.decided("approve", write)).meta[COMMITMENT][
            "outcome"
        ] == "approve"
        assert path.read_text() == "hi"


async def test_the_client_falls_back_when_the_only_server_predates_discovery(bench):
    async with bench.connect(
        bench.gate({"files": (filesystem(bench.folder), None)}, [])
    ) as client:
        assert bench.received[0]["error"]["code"] == types.METHOD_NOT_FOUND
        assert client.protocol_version == "2025-11-25"
        assert "write_file" in names((await client.list_tools()).tools)


@pytest.mark.parametrize("is_modern", [False, True])
async def test_no_server_is_lost_when_the_probe_gives_up_on_a_slow_one(
    bench, monkeypatch, is_modern
):
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 3)
    # As when npx has to fetch the package first.
    command = shop("south") if is_modern else filesystem(bench.folder)
    slow = ["sh", "-c", 'sleep 4; exec "$@"', "sh", *command]
    servers = {"north": (shop("north"), "n_"), "slow": (slow, None)}
    async with bench.connect(bench.gate(servers, [])) as client:
        assert "the north shop" in client.instructions
        assert client.server_capabilities.resources
        tools = names((await client.list_tools()).tools)
        assert ("pay" if is_modern else "write_file") in tools
        assert text_of(await client.call_tool("n_count_roots")) == "1"
