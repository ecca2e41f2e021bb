"""Keys from the real ssh-keygen and ssh-agent, and signatures checked by other verifiers."""

import asyncio
import json
import os
import pty
import subprocess
import termios
import time

import anyio
import pytest
from peer_bench import BIN, HERE
from second_verifier import accepts, signers

pytestmark = pytest.mark.anyio

VECTORS = json.loads((HERE / "../../contract/gate/signing-vectors.json").read_text())
# `ssh-keygen -Y verify` does not look at the first, nor `webauthn` at the second.
ONLY_WE_REFUSE = {
    "a hardware SSH key that was not touched",
    "a passkey in a frame of another origin",
}


def test_other_verifiers_agree_with_the_vectors():
    for case in VECTORS["cases"]:
        signature = case["envelope"].get("signature", {})
        verdict = accepts(case["statement"], signature, VECTORS["keys"][case["voter"]])
        if case["name"] not in ONLY_WE_REFUSE:
            assert verdict == (case["finding"] == "signed"), case["name"]


def keygen(bench, name, *options, passphrase=""):
    path = bench.folder / name
    subprocess.run(
        ["ssh-keygen", "-q", "-a1", "-N", passphrase, "-f", path, *options], check=True
    )
    return path


@pytest.fixture
def ssh_add(bench):
    socket = bench.folder / "agent"
    with subprocess.Popen(
        ["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL
    ) as agent:
        while not socket.exists():
            assert agent.poll() is None
            time.sleep(0.01)
        bench.env["SSH_AUTH_SOCK"] = str(socket)
        yield lambda *args: subprocess.run(
            ["ssh-add", "-q", *args], env=bench.env, check=True
        )
        agent.kill()


async def approved_with(bench, key, vote):
    """Holds a call for alice's `key`, lets `vote` decide it, and checks its receipt twice."""
    command = bench.gate({"notes": ([BIN, "upstream"], "")}, ["write_note"])
    file = bench.folder / "policy.json"
    line = key.with_suffix(".pub").read_text()
    policy = json.loads(file.read_text()) | {"approvers": {"alice": {"keys": [line]}}}
    file.write_text(json.dumps(policy))
    async with bench.connect(command) as client:
        call = asyncio.create_task(client.call_tool("write_note", {"text": "größer"}))
        while not (held := await bench.calls()):
            await anyio.sleep(0.05)
        session = held[0]["session_id"]
        await vote(
            [
                BIN,
                "approvals",
                "approve",
                session,
                "--as",
                "alice",
                "--reason",
                "ça va\n",
            ]
        )
        assert not (await call).is_error
    receipt = bench.folder / "receipt.json"
    receipt.write_bytes(await bench.cli("receipt", "export", session))
    assert list(signers(json.loads(receipt.read_text()), policy)) == ["alice"]
    shown = await bench.cli(
        "receipt", "verify", receipt, "--policy", file, "--require", "signed"
    )
    listed = await anyio.run_process(["ssh-keygen", "-lf", key])
    assert listed.stdout.split()[1] in shown


async def refused(bench, command):
    ran = await anyio.run_process(
        command, env=bench.env, check=False, stdin=subprocess.DEVNULL
    )
    assert ran.returncode != 0
    return ran.stderr.decode()


@pytest.mark.parametrize("kind", ["ed25519 256", "ecdsa 256", "ecdsa 384", "rsa 3072"])
async def test_each_kind_of_key_signs_from_a_file_and_from_the_agent(
    bench, ssh_add, kind
):
    name, bits = kind.split()
    key = keygen(bench, "key", "-t", name, "-b", bits)
    ssh_add(keygen(bench, "other", "-t", "ecdsa", "-b", "521"))

    async def from_file(command):
        assert "no key was given" in await refused(bench, command)
        await bench.cli(*command[1:], "--key", key)

    await approved_with(bench, key, from_file)
    ssh_add(key)
    for given in [[], ["--key", key.with_suffix(".pub")]]:
        await approved_with(
            bench, key, lambda command, given=given: bench.cli(*command[1:], *given)
        )


async def test_an_agent_that_will_not_sign_spends_no_vote(bench, ssh_add):
    key = keygen(bench, "key", "-t", "ed25519")

    async def vote(command):
        # It has no way to ask for the confirmation.
        ssh_add("-c", key)
        assert "ssh-agent refused to sign" in await refused(bench, command)
        await bench.cli(*command[1:], "--key", key)

    await approved_with(bench, key, vote)


def type_passphrase(command, env, passphrase):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(command[0], command, env)
    while termios.tcgetattr(terminal)[3] & termios.ECHO:
        assert os.waitpid(pid, os.WNOHANG)[0] == 0
        time.sleep(0.01)
    os.write(terminal, f"open barley\n{passphrase}\n{passphrase}\n".encode())
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    assert shown.count("Passphrase for") > 1 and passphrase not in shown
    return code


@pytest.mark.filterwarnings("ignore:.*forkpty")
async def test_a_passphrase_is_asked_for_only_at_a_terminal(bench):
    key = keygen(bench, "key", "-t", "ed25519", passphrase="open sesame")

    async def vote(command):
        command += ["--key", str(key)]
        assert "has a passphrase" in await refused(bench, command)
        assert type_passphrase(command, bench.env, "open wheat") == 2
        assert type_passphrase(command, bench.env, "open sesame") == 0

    await approved_with(bench, key, vote)


async def test_a_key_that_is_too_weak_or_of_an_unknown_kind_is_refused(bench):
    for name, bits, why in [
        ("rsa", "1024", "2048 to 8192"),
        ("ecdsa", "521", "of the kind"),
    ]:
        key = keygen(bench, name, "-t", name, "-b", bits)
        assert why in await refused(
            bench, [BIN, "approver", "--as", "alice", "--key", key]
        )
