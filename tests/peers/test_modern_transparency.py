"""Revision 2026-07-28, with the official Python SDK on both sides of the gate."""

import json
import re

import pytest
from mcp import MCPError, types
from peer_bench import (
    COMMITMENT,
    MODERN,
    SERVER_INFO,
    cancel_once_running,
    ignore_progress,
    read,
    shop,
    text_of,
)

pytestmark = pytest.mark.anyio
GATED = ["pay", "refund"]
REFUND = {"amount": 5}


def gate(bench):
    return bench.gate({"shop": (shop("north"), None)}, GATED)


async def tour(bench, command, approved):
    async with bench.connect(command, log_level="debug") as client:
        assert client.protocol_version == MODERN
        await client.list_tools()
        await client.list_prompts()
        await client.list_resources()
        await client.list_resource_templates()
        await client.get_prompt("greet", {"who": "bob"})
        await client.complete(
            types.PromptReference(name="greet"), {"name": "who", "value": "b"}
        )
        assert await read(client, "north://items/tea") == "tea from north"
        with pytest.raises(MCPError):
            await read(client, "north://nothing")
        assert (await client.call_tool("no_such_tool")).is_error
        assert text_of(await client.call_tool("count_roots", meta={"trace": 1})) == "1"
        await client.call_tool("chat")

        await approved(
            client.call_tool("pay", {"amount": 3}, progress_callback=ignore_progress)
        )
        refunded = await approved(client.call_tool("refund", REFUND))
        assert text_of(refunded) == "north refunded 5: it was broken"
        assert await read(client, "north://events") == "pay 3, refund 5"

        async with client.listen(
            tools_list_changed=True,
            prompts_list_changed=True,
            resources_list_changed=True,
            resource_subscriptions=["north://events"],
        ) as subscription:
            await client.call_tool("restock")
            assert len({type(await anext(subscription)) for _ in range(4)}) == 4
        assert text_of(await client.call_tool("north_novelty")) == "new at north"
        await cancel_once_running(client, "linger")
        await client.list_tools()
    return bench.sent, bench.received


def comparable(sent, received):
    """Takes out what differs between any two runs."""
    # The client numbers its subscriptions across connections.
    sent, received = json.loads(
        re.sub(r'"listen-\d+"', '"listen"', json.dumps([sent, received]))
    )
    # The server seals each state with a fresh key.
    states = [m["result"] for m in received if "requestState" in m.get("result", {})]
    echoes = [m["params"] for m in sent if "requestState" in m.get("params", {})]
    assert [s.pop("requestState") for s in states] == [
        e.pop("requestState") for e in echoes
    ]
    # A subscription's news is in order only with itself.
    return sent, sorted(received, key=lambda m: "subscriptionId" in str(m))


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_gate_changes_only_what_it_says_it_does(
    bench, remote_shop, transport
):
    start = {"stdio": shop, "http": remote_shop}[transport]
    direct_sent, direct = comparable(
        *await tour(bench, start("north"), lambda call: call)
    )
    assert len(bench.notified("notifications/message")) == 1
    command = bench.gate({"shop": (start("north"), None)}, GATED)
    sent, relayed = comparable(
        *await tour(bench, command, lambda call: bench.decided("approve", call))
    )

    handshake, own = relayed[0]["result"], direct[0]["result"]
    assert handshake["_meta"][SERVER_INFO]["name"] == "macp-mcp-gate"
    assert handshake["instructions"].endswith("\n" + own["instructions"])
    handshake["_meta"][SERVER_INFO]["name"] = "north"
    handshake["instructions"] = own["instructions"]

    gated = {m["id"] for m in sent if m.get("params", {}).get("name") in GATED}
    proofs = [
        m["result"]["_meta"].pop(COMMITMENT) for m in relayed if m.get("id") in gated
    ]
    assert len(proofs) == 4, "one for the payment, and one for each round of the refund"
    assert {p["session_id"] for p in proofs} == {
        c["session_id"] for c in await bench.calls("--all")
    }

    holding = [
        m
        for m in relayed
        if m.get("params", {}).get("message", "").startswith("Waiting")
    ]
    assert holding
    assert [m for m in relayed if m not in holding] == direct
    assert sent == direct_sent


async def test_one_approval_covers_a_chain_of_rounds_and_no_replay_of_it(bench):
    async with bench.connect(gate(bench)) as client:
        result = await bench.decided("approve", client.call_tool("refund", REFUND))
        [session] = await bench.calls("--all")
        assert result.meta[COMMITMENT]["commitment_hash"] == session["commitment_hash"]
        rounds = [m["params"] for m in bench.sent if m["method"] == "tools/call"]
        assert ["requestState" in params for params in rounds] == [False, True, True]

        last = types.CallToolRequestParams.model_validate(rounds[-1])
        replay = client.call_tool(
            "refund",
            REFUND,
            request_state=last.request_state,
            input_responses=last.input_responses,
        )
        assert text_of(await bench.decided("reject", replay)).startswith(
            "POLICY_DENIED: "
        )
        assert await read(client, "north://events") == "refund 5"


async def test_a_refusal_is_a_complete_result_that_the_client_accepts(bench):
    async with bench.connect(gate(bench)) as client:
        await client.list_tools()
        result = await bench.decided("reject", client.call_tool("pay", {"amount": 3}))
        assert result.is_error
        assert bench.received[-1]["result"]["resultType"] == "complete"
        assert "structuredContent" not in bench.received[-1]["result"]
        assert await read(client, "north://events") == ""
