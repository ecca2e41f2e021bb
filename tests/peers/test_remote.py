"""The official Python SDK's server over HTTP, which checks each header against the body."""

import anyio
import pytest
from peer_bench import MODERN, cancel_once_running, read, shop, text_of

pytestmark = pytest.mark.anyio


async def test_headers_are_made_from_the_name_and_arguments_that_are_forwarded(
    bench, remote_shop
):
    servers = {
        "north": (remote_shop("north"), "north_"),
        "south": (shop("south"), "south_"),
    }
    async with bench.connect(bench.gate(servers, ["ship"])) as client:
        assert client.protocol_version == MODERN
        # Nothing has been listed, and the approved form of 2.0 is 2.
        call = client.call_tool(
            "north_ship", {"region": "Zürich\r\nX: y", "count": 2.0}
        )
        shipped = await bench.decided("approve", call)
        assert text_of(shipped) == "ship =?base64?WsO8cmljaA0KWDogeQ==?= 2"
        assert await read(client, "north://items/tea") == "tea from north"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_cancellation_reaches_the_server_in_either_style(
    bench, remote_shop, mode
):
    command = bench.gate({"north": (remote_shop("north"), None)}, ["pay"])
    async with bench.connect(command, mode=mode) as client:
        assert (client.protocol_version == MODERN) == (mode == "auto")
        await bench.decided("approve", client.call_tool("pay", {"amount": 3}))
        await cancel_once_running(client, "linger")
        while await read(client, "north://events") != "pay 3, cancelled":
            await anyio.sleep(0.05)
