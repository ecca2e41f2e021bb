"""Answers each `[server, tool, text]` line with the Python twin's own context_id."""

import json
import sys

from macp_mcp.gate.context import UnsafeIntegerError, context_id


def not_json(constant):
    raise ValueError(constant)


def answer(server, tool, text):
    try:
        arguments = json.loads(text, parse_constant=not_json)
        if not isinstance(arguments, dict | None):
            return "invalid"
        return context_id(server, tool, arguments)
    except UnsafeIntegerError as refusal:
        return str(refusal)
    except ValueError:
        return "invalid"


if __name__ == "__main__":
    json.dump([answer(*json.loads(line)) for line in sys.stdin.buffer], sys.stdout)
