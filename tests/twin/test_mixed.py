"""The two implementations in one session, each driven by the official Python client."""

import asyncio
import json
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.anyio

QUORUM, DECISION = "macp.mode.quorum.v1", "macp.mode.decision.v1"
COMMITMENT = "io.multiagentcoordinationprotocol/commitment"
PAIRS = [("rust", "python"), ("python", "rust")]
PATIENCE = 180


@pytest.fixture
def start(commands, env_of):
    @asynccontextmanager
    async def start(implementation, name, *args):
        program, *words = [*commands[implementation], *args]
        server = StdioServerParameters(command=program, args=words, env=env_of(name))
        with anyio.fail_after(PATIENCE):
            async with Client(server) as client:
                yield client

    return start


@pytest.fixture
def gate(start, commands, tmp_path):
    def gate(implementation, mode):
        rule = {"tool": "write_note", "mode": mode, "participants": ["alice"]}
        policy = tmp_path / "gate.json"
        policy.write_text(
            json.dumps({"version": 1, "server": "notes", "rules": [rule]})
        )
        upstream = [*commands["rust"], "upstream", "--dir", str(tmp_path)]
        args = ["gate", "--policy", str(policy), "--upstream", *upstream]
        return start(implementation, "gate", *args)

    return gate


@pytest.fixture
def approvals(commands, env_of):
    async def approvals(*args):
        command = [*commands["rust"], "approvals", *args]
        ran = await anyio.run_process(command, env=env_of("alice"), check=False)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return approvals


async def hold(gate, approvals, text):
    """Sends a gated call. Returns its pending result, and the call as `approvals` lists it."""
    result = asyncio.ensure_future(gate.call_tool("write_note", {"text": text}))
    while not (calls := json.loads(await approvals("list", "--json"))):
        assert not result.done(), result.result()
        await anyio.sleep(0.05)
    [call] = calls
    return result, call


async def use(server, tool, **arguments):
    result = await server.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def without_prose(value, definitions=None):
    """Also spells out each `$ref`, and an `anyOf` of bare types as a list of types."""
    if not isinstance(value, dict):
        return value
    definitions = value.get("$defs", definitions)
    kept = {}
    for key, field in value.items():
        if key == "$ref":
            kept |= without_prose(
                definitions[field.removeprefix("#/$defs/")], definitions
            )
        elif key == "anyOf" and all(option.keys() == {"type"} for option in field):
            kept["type"] = sorted(option["type"] for option in field)
        elif key in ("required", "type") and isinstance(field, list):
            kept[key] = sorted(field)
        elif key != "$defs" and not (
            key in ("description", "title") and isinstance(field, str)
        ):
            kept[key] = without_prose(field, definitions)
    return kept


async def test_our_contract_is_what_the_twin_advertises(start, contract):
    ours = json.loads((contract / "tools.json").read_text(encoding="utf-8"))["tools"]
    async with start("python", "alice") as twin:
        listed = (await twin.list_tools()).tools
    theirs = [tool.model_dump(by_alias=True, exclude_none=True) for tool in listed]
    assert {tool["name"]: without_prose(tool) for tool in theirs} == {
        tool["name"]: without_prose(tool) for tool in ours
    }


@pytest.mark.parametrize(("leading", "voting"), PAIRS)
async def test_each_votes_in_the_others_session(start, leading, voting):
    async with start(leading, "alice") as alice, start(voting, "bob") as bob:
        started = await use(
            alice, "start_session", intent="Pick a day", participants=["bob"]
        )
        session = {"session_id": started["session_id"]}
        await use(alice, "propose", **session, proposal_id="p", option="Måndag 🦀")
        await use(
            bob,
            "evaluate",
            **session,
            proposal_id="p",
            recommendation="APPROVE",
            confidence=0.9,
        )
        await use(
            bob, "vote", **session, proposal_id="p", vote="APPROVE", reason="free"
        )
        await use(
            alice, "commit", **session, action="a", authority_scope="s", reason='"é"\n'
        )

        view = await use(alice, "get_session", **session)
        assert view["majority_winner"] == "p"
        assert await use(bob, "get_session", **session) == view | {"you": "bob"}
        record = await use(alice, "get_commitment", **session)
        assert await use(bob, "get_commitment", **session) == record
        verdict = await use(
            bob, "verify", **session, commitment_hash=record["commitment_hash"]
        )
        assert verdict["outcome"] == "match"


@pytest.mark.parametrize(("gating", "voting"), PAIRS)
async def test_each_votes_on_the_others_gate(
    start, gate, approvals, tmp_path, gating, voting
):
    async with gate(gating, DECISION) as agent, start(voting, "alice") as alice:

        async def decide(text, vote):
            result, call = await hold(agent, approvals, text)
            await use(
                alice,
                "vote",
                session_id=call["session_id"],
                proposal_id="call",
                vote=vote,
            )
            return await result

        assert (
            (await decide("dropped", "REJECT"))
            .content[0]
            .text.startswith("POLICY_DENIED: ")
        )
        proof = (await decide("kept", "APPROVE")).meta[COMMITMENT]
        claim = {key: proof[key] for key in ("session_id", "commitment_hash")}
        assert (await use(alice, "verify", **claim))["outcome"] == "match"
    assert (tmp_path / "notes.txt").read_text() == "kept\n"


@pytest.mark.parametrize("mode", [QUORUM, DECISION])
async def test_our_approvals_decide_the_twins_held_calls(
    gate, approvals, tmp_path, mode
):
    async with gate("python", mode) as agent:
        result, call = await hold(agent, approvals, "dropped")
        await approvals("reject", call["session_id"])
        assert (await result).is_error

        result, call = await hold(agent, approvals, "kept")
        shown = [call[key] for key in ("mode", "server", "tool", "arguments", "flaw")]
        assert shown == [mode, "notes", "write_note", {"text": "kept"}, None]
        await approvals("approve", call["session_id"])
        proof = (await result).meta[COMMITMENT]
        call = json.loads(await approvals("show", call["session_id"], "--json"))
        assert (call["state"], call["commitment_hash"]) == (
            "approved",
            proof["commitment_hash"],
        )
    assert (tmp_path / "notes.txt").read_text() == "kept\n"
