"""rouse beside other agents, from the shell. `model.py` says where a request's and a reply's clocks are read."""

import os
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import processes
import tools
from arena import QUICK, Arena, Readings
from checks import PATIENCE, require, require_count, wait_until
from contestants import PROMPT, Babysit, Contestant
from model import DONE, Call, Record, Reply, Script, in_turn
from report import Figure

CALLS, WAKINGS = 200, 20
FLOOD = 200_000_000
FLOOD_LINE = "Compiling something rather long, which takes a while".ljust(79, ".") + "\n"
FILE_END = "The file ends here."


def start(arena: Arena) -> Iterator[Figure]:
    """From just before the process is spawned to its first request. No host is running."""

    def trial(contestant: Contestant) -> Readings:
        return {"time": contestant.play(in_turn([])).first_request()}

    ours, codex, pi = arena.medians(trial, arena.rouse(), arena.codex(), arena.pi(), times=QUICK)
    yield Figure("Start to first request", "ms", ours["time"], ("Codex", codex["time"]), ratio=0.06)
    yield Figure("Start to first request", "ms", ours["time"], ("Pi", pi["time"]))


def memory(arena: Arena) -> Iterator[Figure]:
    """Peak PSS of all processes, in a run that reads a file and runs a command for long enough to be sampled."""

    def trial(contestant: Contestant) -> Readings:
        calls = [read_call(contestant, 2000), contestant.shell("sleep 0.1")]
        record, peak = play_sampled(contestant, in_turn(Reply(calls=[call]) for call in calls))
        require_count(record.results(FILE_END) + record.results(contestant.success), 2, "tool results")
        return {"memory": peak}

    ours, pi = arena.medians(trial, arena.rouse(), arena.pi())
    yield Figure("Peak memory of a one-shot run", "MiB", ours["memory"], ("Pi", pi["memory"]), ratio=0.19)


def read(arena: Arena) -> Iterator[Figure]:
    """The median gap from a reply that asks for a 2 KB file to the request that brings it."""

    def trial(contestant: Contestant) -> Readings:
        return {"gap": statistics.median(round_trips(contestant, read_call(contestant, 2000), FILE_END, CALLS))}

    ours, pi = arena.medians(trial, arena.rouse(), arena.pi())
    yield Figure(f"Reply to next request, {CALLS} reads of 2 KB", "ms", ours["gap"], ("Pi", pi["gap"]), ratio=0.4)


def bash(arena: Arena) -> Iterator[Figure]:
    """The median gap from a reply that runs `true` to the request that tells how it ended."""
    ours, pi, codex = arena.medians(run_true, arena.rouse(), arena.pi(), arena.codex())
    measure = f"Reply to next request, {CALLS} runs of `true`"
    yield Figure(measure, "ms", ours["gap"], ("Pi", pi["gap"]), ratio=0.4)
    yield Figure(measure, "ms", ours["gap"], ("Codex", codex["gap"]))


def wake(arena: Arena) -> Iterator[Figure]:
    """From just before the write that lets a background job's shell exit to the request with the notice.

    The agent has ended its turn by then, and the shell's own exit is counted.
    """
    rouse, babysit = arena.rouse(), arena.babysit()
    gate = arena.scratch / "gate"
    os.mkfifo(gate)
    launch = Reply(calls=[Call("background_monitor", {"command": f"read -r line <{gate}"})])

    def trial(_: None) -> Readings:
        opened = []
        with rouse.playing(in_turn([launch, Reply("It is under way.")] * WAKINGS)) as record:
            for number in range(1, WAKINGS + 1):
                wait_until(lambda wanted=2 * number: len(record.exchanges) == wanted, "the job to start")
                wait_until(lambda: any(row["state"] == "waiting" for row in rouse.ls()), "the turn to end")
                opened.append(open_gate(gate))
        require_count(record.last_body.count(rouse.success.encode()), WAKINGS, "notices")
        delays = [woken.arrived - at for at, woken in zip(opened, record.exchanges[2::2], strict=True)]
        readings = {"wake": statistics.median(delays), **run_true(rouse)}
        processes.end_all()
        return readings | {"babysit": wake_babysit(babysit, gate)}

    (ours,) = arena.medians(trial, None)
    measure = "Job exit to the waking request"
    yield Figure(measure, "ms", ours["wake"], ("`true`", ours["gap"]), ratio=2)
    yield Figure(measure, "ms", ours["wake"], (babysit.name, ours["babysit"]))


def wake_babysit(babysit: Babysit, gate: Path) -> float:
    """One waking, since each takes seconds."""
    with babysit.session(in_turn([Reply(calls=[babysit.shell(f"read -r line <{gate}")])])) as (record, events):
        wait_until(lambda: '"agent_end"' in events.read_text(), "Pi's turn to end")
        before, opened = len(record.exchanges), open_gate(gate)
        wait_until(lambda: babysit.success.encode() in record.last_body, "Pi to wake")
    return record.exchanges[before].arrived - opened


def open_gate(gate: Path) -> float:
    """Lets the job go on that reads this pipe, and returns when that was."""
    with gate.open("wb", buffering=0) as pipe:
        opened = time.perf_counter()
        pipe.write(b"\n")
    return opened


def children(arena: Arena) -> Iterator[Figure]:
    """From the reply that asks for 8 children to the request with their answers. Both run 4 at a time.

    Memory is the peak PSS of all processes, in a run of its own.
    """

    def trial(contestant: Contestant) -> Readings:
        timed = contestant.play(delegation(8))
        processes.end_all()
        sampled, peak = play_sampled(contestant, delegation(8))
        require_answers(timed, 8)
        require_answers(sampled, 8)
        return {"time": timed.exchanges[-1].arrived - timed.exchanges[0].replied, "memory": peak}

    ours, pi = arena.medians(trial, arena.rouse(), arena.pi(tools.package(tools.SUBAGENTS)))
    peer = "Pi with minimal-subagents"
    yield Figure("8 children, time", "ms", ours["time"], (peer, pi["time"]), ratio=0.05)
    yield Figure("8 children, peak memory", "MiB", ours["memory"], (peer, pi["memory"]), ratio=0.1)


def swarm(arena: Arena) -> Iterator[Figure]:
    """PSS of all processes, and `rouse ls` from spawn to exit, while 1,000 children each await a reply."""
    count = 1000

    def trial(_: None) -> Readings:
        rouse = arena.rouse(f"agents = {{ per_call = {count}, parallel = {count}, max_live = {count} }}")
        release = threading.Event()
        with rouse.playing(delegation(count, release)) as record:
            wait_until(lambda: len(record.exchanges) > count, "every child's request")
            used = processes.pss()
            listing = statistics.median(rouse.time(rouse.binary, "ls") for _ in range(QUICK))
            working = [row for row in rouse.ls() if row["owner"] and row["state"] == "working"]
            release.set()
        require_count(len(working), count, "working children")
        require_answers(record, count)
        return {"memory": used, "ls": listing}

    (ours,) = arena.medians(trial, None)
    yield Figure("1,000 live children, memory", "MiB", ours["memory"], limit=200)
    yield Figure("1,000 live children, `rouse ls`", "ms", ours["ls"], limit=100)


def flood(arena: Arena) -> Iterator[Figure]:
    """`cat` of 80-byte lines through a PTY into a log: reply to next request, beside `script` from spawn to exit.

    Memory is the peak anonymous PSS of all processes, in runs of their own.
    """
    rouse = arena.rouse(f'jobs.inline = "{PATIENCE}s"')
    babysit = arena.babysit()
    for size in (FLOOD, FLOOD // 10):
        rouse.write(f"project/{size}", FLOOD_LINE * (size // len(FLOOD_LINE)))

    def cat(size: int, contestant: Contestant = rouse) -> Script:
        return in_turn([Reply(calls=[contestant.shell(f"cat {rouse.project}/{size}")])])

    def discard_log(pattern: str, size: int, contestant: Contestant = rouse) -> None:
        (log,) = contestant.root.glob(pattern)
        # A terminal adds a carriage return to each line.
        require(log.stat().st_size >= size + size // len(FLOOD_LINE), f"{log} lacks some of the output")
        log.unlink()

    def trial(_: None) -> Readings:
        readings = {"script": rouse.time("script", "-qec", f"cat {FLOOD}", "typescript")}
        discard_log("project/typescript", FLOOD)
        (readings["babysit"],) = babysit.play(cat(FLOOD, babysit)).gaps()
        discard_log(".pi-babysit/**/output.log", FLOOD, babysit)
        (readings["time"],) = rouse.play(cat(FLOOD)).gaps()
        discard_log("state/rouse/jobs/*/output.log", FLOOD)
        for name, size in (("large", FLOOD), ("small", FLOOD // 10)):
            processes.end_all()
            readings[name] = play_sampled(rouse, cat(size), processes.private)[1]
            discard_log("state/rouse/jobs/*/output.log", size)
        return readings

    (ours,) = arena.medians(trial, None)
    yield Figure("200 MB through a job's PTY, time", "s", ours["time"], ("`script`", ours["script"]), ratio=1.25)
    yield Figure("200 MB through a job's PTY, time", "s", ours["time"], (babysit.name, ours["babysit"]))
    yield Figure("200 MB through a job's PTY, peak heap", "MiB", ours["large"], ("20 MB", ours["small"]), ratio=1.25)


def prompt(arena: Arena) -> Iterator[Figure]:
    """The whole body of a first request, whose message is one word."""
    ours, pi, codex = (len(make().play(in_turn([])).last_body) for make in (arena.rouse, arena.pi, arena.codex))
    yield Figure("System prompt and tool schemas", "KB", ours, ("Codex", codex), limit=11)
    yield Figure("System prompt and tool schemas", "KB", ours, ("Pi, with four tools", pi))


def read_call(contestant: Contestant, size: int) -> Call:
    """Makes a file of that many bytes, and returns the call that reads it."""
    source = '    let answer = compute("question", 42);\n' * size
    contestant.write("project/file.rs", source[: size - len(FILE_END) - 1] + FILE_END + "\n")
    return Call("read", {"path": "file.rs"})


def round_trips(contestant: Contestant, call: Call, result: str, count: int) -> list[float]:
    """The gaps of a conversation that makes one call again and again."""
    record = contestant.play(in_turn([Reply(calls=[call])] * count))
    require_count(record.results(result), count, f"results with {result!r} from {contestant.name}")
    return record.gaps()


def run_true(contestant: Contestant) -> Readings:
    return {"gap": statistics.median(round_trips(contestant, contestant.shell("true"), contestant.success, CALLS))}


def play_sampled(
    contestant: Contestant, script: Script, gauge: Callable[[], int] = processes.pss
) -> tuple[Record, int]:
    """Also returns the peak memory. It is sampled at each request too, which a brief run could otherwise slip past."""

    def sampling(body: bytes) -> Reply:
        peak.sample()
        return script(body)

    with processes.Peak(gauge) as peak:
        record = contestant.play(sampling)
    return record, max(peak.samples)


def delegation(count: int, release: threading.Event | None = None) -> Script:
    """A parent asks for children, and each answers at once or when released."""
    spawn = Reply(calls=[Call("spawn_agents", {"agents": [{"task": f"Question-{n}"} for n in range(count)]})])

    def script(body: bytes) -> Reply:
        question = re.search(rb"Question-(\d+)", body)
        if not question:
            return spawn
        if f'"{PROMPT}"'.encode() in body:
            return DONE
        if release:
            release.wait(PATIENCE)
        return Reply(f"Answer-{int(question[1])}")

    return script


def require_answers(record: Record, count: int) -> None:
    require_count(len(set(re.findall(rb"Answer-\d+", record.last_body))), count, "answers from children")
