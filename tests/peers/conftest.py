import subprocess

import pytest
from peer_bench import Bench, shop


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    await bench.cli("runtime", "stop")


@pytest.fixture
def remote_shop():
    """Starts a shop on HTTP, and gives its URL."""
    started = []

    def start(name):
        started.append(subprocess.Popen([*shop(name), "http"], stdout=subprocess.PIPE))
        return f"http://127.0.0.1:{int(started[-1].stdout.readline())}/mcp"

    yield start
    for process in started:
        process.kill()
        process.communicate()
