"""A client of `turnwise session`, with a tool of its own. It asks you for each approval.

    python3 client.py "Where is order 7? Write it in status.txt." [FLAGS OF turnwise session]

It needs Python 3.10, and `turnwise` on the PATH. docs/other-languages.md explains it.
"""

import json
import subprocess
import sys
import tempfile
from typing import IO, Any, Literal, TypedDict


class Order(TypedDict):
    id: int


class ToolCall(TypedDict):
    id: str
    name: str
    input: Order


class Request(TypedDict, total=False):
    id: str
    kind: Literal["permission"]
    operation: str
    reason: str


Command = dict[str, object]

ORDERS = {7: "shipped", 8: "being packed"}
TOOLS = [
    {
        "name": "order",
        "description": "Finds an order.",
        "input_schema": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    }
]


def run_tool(call: ToolCall) -> Command:
    # Turnwise has checked the input against the tool's schema.
    state = ORDERS.get(call["input"]["id"])
    if state is None:
        return {"type": "tool_reply", "call": call["id"], "error": "There is no such order."}
    return {"type": "tool_reply", "call": call["id"], "text": f"The order is {state}."}


def ask_person(request: Request) -> Command:
    if request.get("kind") != "permission":
        # This is a question from the model, which this client has no form for.
        return {"type": "answer", "request": request["id"], "dismiss": True}
    # The model wrote these texts, so `!r` keeps their control characters from the terminal.
    if request.get("reason"):
        print(f"The agent says {request['reason']!r}", file=sys.stderr)
    print(f"Allow {request['operation']!r}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip() == "y":
        return {"type": "answer", "request": request["id"], "allow": True}
    return {"type": "answer", "request": request["id"], "deny": "The user said no."}


def converse(prompt: str, commands: IO[str], events: IO[str]) -> bool:
    """Reads the events to their end, and says whether the last turn succeeded."""

    def send(command: Command) -> None:
        print(json.dumps(command), file=commands, flush=True)

    has_succeeded = False
    for line in events:
        event: dict[str, Any] = json.loads(line)
        match event["type"]:
            case "ready":
                send({"type": "submit", "text": prompt})
            case "tool_call" if not commands.closed:
                send(run_tool(event["call"]))
            case "input_request" if not commands.closed:
                send(ask_person(event["request"]))
            case "turn_end":
                has_succeeded = event["outcome"] == "success"
                if has_succeeded:
                    print(event.get("answer", ""))
                else:
                    print(event.get("error", "The turn was cancelled."), file=sys.stderr)
            case "error":
                print(event["error"], file=sys.stderr)

        # A subagent can outlast its turn and wake another. The end of stdin ends the session.
        is_working = any(event["outstanding"][count] for count in ("user", "unowned", "agent"))
        if event["type"] in ("turn_end", "task_end", "error") and not is_working:
            commands.close()
    return has_succeeded


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as tools:
        json.dump(TOOLS, tools)
        tools.flush()
        arguments = ["turnwise", "session", "--tools", tools.name, *sys.argv[2:]]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as session:
            assert session.stdin and session.stdout
            has_succeeded = converse(sys.argv[1], session.stdin, session.stdout)
    return session.returncode or (0 if has_succeeded else 1)


if __name__ == "__main__":
    sys.exit(main())
