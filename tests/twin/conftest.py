"""Both implementations, and a runtime on loopback that they share."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def commands():
    ours = Path(
        os.environ.get("MACP_MCP_BIN", ROOT / "target/debug/macp-mcp")
    ).resolve()
    return {"rust": [str(ours)], "python": [sys.executable, "-m", "macp_mcp"]}


@pytest.fixture(scope="session")
def contract():
    return ROOT / "contract"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def env_of(commands, tmp_path):
    """The environment in which a process is the given identity on this test's runtime."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("MACP_")
    }
    env["MACP_MCP_HOME"] = str(tmp_path / "home")
    serve = [
        *commands["rust"],
        "runtime",
        "serve",
        "--dev",
        "--memory",
        "--listen",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(serve, env=env, stdout=subprocess.PIPE, text=True) as runtime:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", runtime.stdout.readline())[0]
            env |= {"MACP_RUNTIME_TARGET": address, "MACP_ALLOW_INSECURE": "1"}
            yield lambda name: env | {"MACP_AGENT_ID": name}
        finally:
            runtime.terminate()
