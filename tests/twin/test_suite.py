"""The conformance suite, on our binary and on the Python twin."""

import json
import subprocess


def judge(commands, name):
    command = [
        *commands["rust"],
        "conformance",
        "--json",
        "--timeout=60",
        "--",
        *commands[name],
    ]
    ran = subprocess.run(
        command, capture_output=True, text=True, timeout=900, check=False
    )
    assert ran.stdout, ran.stderr
    report = json.loads(ran.stdout)
    failed = [case for case in report["cases"] if not case["passed"]]
    assert [case for case in failed if case["tier"] == "contract"] == []
    assert (ran.returncode, report["failed"]) == (0, 0)
    assert report["passed"] >= 60
    return {case["name"] for case in failed}


def test_we_pass_both_tiers(commands):
    assert judge(commands, "rust") == set()


def test_the_python_twin_passes_the_contract_and_differs_where_the_docs_say(commands):
    assert judge(commands, "python") >= {
        "extended/server/replay-has-no-idle-wait",
        "extended/server/commitment-outlives-compaction",
        "extended/server/outsider-cannot-verify",
        "extended/gate/an-approvers-commitment-is-no-approval",
        "extended/gate/commitment-covers-the-call-and-the-voters",
        "extended/gate/forged-commitment-is-removed",
        "extended/relay/resources/list",
        "extended/policy/loads-as-editors-save-it",
        "extended/policy/refuses-a-duplicate-key",
    }
