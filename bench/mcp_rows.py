"""What MCP servers cost while nobody uses them."""

from collections.abc import Iterator

from agent_rows import play_sampled
from arena import QUICK, Arena, Readings
from checks import require_count
from contestants import Contestant
from model import Reply, in_turn
from report import Figure

SERVERS = 10


def mcp(arena: Arena) -> Iterator[Figure]:
    """Like `start`, `memory` and `prompt`, with ten servers in the settings. Each would leave a file if it started."""
    settings = "\n".join(f'mcp.server-{index}.command = ["touch", "started"]' for index in range(SERVERS))

    def trial(contestant: Contestant) -> Readings:
        first = contestant.play(in_turn([]))
        readings = {"time": first.first_request(), "prompt": len(first.last_body)}
        _, peak = play_sampled(contestant, in_turn([Reply(calls=[contestant.shell("sleep 0.1")])]))
        require_count(len(list(contestant.project.glob("started"))), 0, "started servers")
        return readings | {"memory": peak}

    ours, plain = arena.medians(trial, arena.rouse(settings), arena.rouse(), times=QUICK)
    unused = f"{SERVERS} unused servers"
    yield Figure(f"Start to first request, {unused}", "ms", ours["time"], ("none", plain["time"]), ratio=1.1)
    yield Figure(f"Peak memory, {unused}", "MiB", ours["memory"], ("none", plain["memory"]), ratio=1.05)
    yield Figure(f"What {SERVERS} servers add to the prompt", "KB", ours["prompt"] - plain["prompt"], limit=1)
