"""Plays a user of `rouse mcp` in one scenario of the conformance suite: `driver.py ROUSE URL`."""

import json
import os
import subprocess
import sys
from pathlib import Path

MOST_SIGN_INS = 3
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}
# This tool is there only to be listed: its server takes no calls.
UNCALLABLE = "lookup_user"
# The suite expects this address as the id of a client that has a metadata document. Nothing fetches it.
DOCUMENT = {"client_id": "https://conformance-test.local/client-metadata.json"}

executable, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
sign_ins = 0


def rouse(*arguments: str) -> str:
    """Takes the first option of every question, and signs in whenever rouse says to."""
    global sign_ins
    ran = subprocess.run([executable, "mcp", *arguments], input="1\n" * 20, capture_output=True, text=True, check=False)
    print(arguments, ran.stdout, ran.stderr, file=sys.stderr)
    if "rouse mcp login" in ran.stderr and sign_ins < MOST_SIGN_INS:
        sign_ins += 1
        subprocess.run([executable, "mcp", "login", "it"], stdin=subprocess.DEVNULL, check=True)
        return rouse(*arguments)
    ran.check_returncode()
    return ran.stdout


client = DOCUMENT if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd" else context
oauth = "".join(f"oauth.{key} = '{client[key]}'\n" for key in ("client_id", "client_secret") if key in client)
(Path.home() / ".config/rouse/config.toml").write_text(f"[mcp.it]\nurl = '{url}'\n{oauth}")

names = [line.split("\t")[0] for line in rouse("list", "it").splitlines() if not line.startswith(UNCALLABLE)]
for call in context.get("toolCalls") or [{"name": name, "arguments": ARGUMENTS.get(name, {})} for name in names]:
    rouse("call", "it", call["name"], json.dumps(call["arguments"]))
