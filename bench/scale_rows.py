"""rouse at ten times the usual size, beside itself at the usual size. Nothing may grow more than tenfold.

Histories are made by running rouse, so they are in whatever format it writes. Every trial starts with no host.
Memory is the peak resident size of the host, or in `transcript` and `reopen` of Neovim's server.
"""

import http.client
import statistics
import time
from collections.abc import Iterator

import processes
import terminal
from agent_rows import FILE_END, read_call
from arena import QUICK, Arena, Readings
from checks import require, require_count
from contestants import PROMPT, Rouse
from editor_rows import SECTION, SELDOM_MS, markdown
from model import Model, Reply, in_turn
from report import Figure


def calls(arena: Arena) -> Iterator[Figure]:
    """The mean gap from a reply to the next request, over reads of 2 KB. Each request carries all the reads so far.

    The host's CPU is the mean of the last 100 calls, beside that of a thread which only sends the last request again.
    """
    last = 100

    def trial(count: int) -> Readings:
        rouse, spent = arena.rouse(), []
        replies = in_turn([Reply(calls=[read_call(rouse, 2000)])] * count)

        def script(body: bytes) -> Reply:
            if len(arena.model.record.exchanges) in (count - last, count):
                spent.append(processes.host_cpu())
            return replies(body)

        record = rouse.play(script)
        require_count(record.results(FILE_END), count, "results")
        readings = {"time per call": statistics.mean(record.gaps()), "memory": processes.peak_rss()}
        return readings | {"cpu": (spent[1] - spent[0]) / last, "bare": resend(arena.model, record.last_body, last)}

    large, usual = arena.medians(trial, 2000, 200)
    yield from growth("2,000 tool calls", "200 calls", {name: large[name] for name in ("time per call", "memory")}, usual)
    yield Figure("Host CPU for one call, 2,000 calls in", "ms", large["cpu"], ("a ready buffer", large["bare"]), ratio=2)


def resend(model: Model, body: bytes, times: int) -> float:
    """This thread's CPU for sending `body` and reading the reply."""
    model.follow(in_turn([]))
    connection = http.client.HTTPConnection("127.0.0.1", model.server_address[1])
    began = time.thread_time()
    for _ in range(times):
        connection.request("POST", "/v1/chat/completions", body)
        connection.getresponse().read()
    connection.close()
    return (time.thread_time() - began) / times


def transcript(arena: Arena) -> Iterator[Figure]:
    """From `:AgentResume` until the last line is drawn; then the editor's CPU for a reply of 500 more lines."""

    def trial(lines: int) -> Readings:
        rouse = arena.rouse()
        call = read_call(rouse, 100)
        rouse.play(in_turn(Reply(markdown(SECTION, number), [call]) for number in range(lines // SECTION)))
        agent = rouse.ls()[-1]["id"]
        processes.end_all()
        text = markdown(500, lines)
        arena.model.follow(in_turn([Reply(text, paced=True)]))
        given = {"agent": agent, "lines": lines, "file": str(rouse.write("reply.md", text))}
        seen = terminal.play(rouse, arena.plugin, "chat.resume", interval_ms=SELDOM_MS, **given)
        return {"time to open": seen["opened"], "CPU for the next reply": seen["cpu"], "memory": seen["memory"]}

    return growth("A 50,000-line transcript", "5,000 lines", *arena.medians(trial, 50_000, 5000))


def reopen(arena: Arena) -> Iterator[Figure]:
    """From `:AgentResume` until a chat of reads of 2 KB is whole. Held is the longest gap of the main loop."""
    batch = 50

    def prepare(count: int) -> tuple[Rouse, str, int]:
        rouse = arena.rouse()
        rouse.play(in_turn([Reply(calls=[read_call(rouse, 2000)] * batch)] * (count // batch)))
        return rouse, rouse.ls()[-1]["id"], count

    def trial(entrant: tuple[Rouse, str, int]) -> Readings:
        rouse, agent, count = entrant
        return terminal.play(rouse, arena.plugin, "chat.reopen", agent=agent, prompt=PROMPT, reads=count)

    large, usual = arena.medians(trial, prepare(2000), prepare(200))
    measure = "Opening a chat of 2,000 calls"
    yield Figure(f"{measure}, editor held", "ms", large["held"], ("200 calls", usual["held"]), limit=130)
    yield Figure(f"{measure}, memory", "MiB", large["memory"], ("200 calls", usual["memory"]), limit=100)


def journal(arena: Arena) -> Iterator[Figure]:
    """From just before `rouse run --continue` is spawned to its request, which holds the whole conversation."""
    file_size, batch = 40_000, 125

    sizes = []

    def prepare(size: int) -> tuple[Rouse, int]:
        rouse, reads = arena.rouse(), size // file_size
        rouse.play(in_turn([Reply(calls=[read_call(rouse, file_size)] * batch)] * (reads // batch)))
        written = max(file.stat().st_size for file in rouse.root.glob("state/rouse/**/*.jsonl"))
        require(written >= size, f"the journal has {written} bytes, not {size}")
        sizes.append(written)
        return rouse, reads

    def trial(entrant: tuple[Rouse, int]) -> Readings:
        rouse, reads = entrant
        record = rouse.play(in_turn([]), "--continue")
        require_count(record.results(FILE_END), reads, "earlier results")
        return {"time": record.first_request(), "memory": processes.peak_rss()}

    large, usual = arena.medians(trial, prepare(10**8), prepare(10**7))
    yield from growth("Resuming a 100 MB journal", "10 MB", large, usual)
    yield Figure("Resuming a 100 MB journal, memory", "MiB", large["memory"], ("its size", sizes[0]), ratio=1.5)


def saved(arena: Arena) -> Iterator[Figure]:
    """From `:AgentResume` until the picker has every conversation; and `rouse run --continue` to its request."""

    def prepare(count: int) -> tuple[Rouse, int]:
        rouse = arena.rouse()
        # The warm-up was the first.
        for _ in range(count - 1):
            rouse.run(*rouse.command, PROMPT)
        return rouse, count

    def trial(entrant: tuple[Rouse, int]) -> Readings:
        rouse, count = entrant
        picker = terminal.play(rouse, arena.plugin, "chat.pick")
        require_count(picker["choices"], count, "conversations in the picker")
        memory = processes.peak_rss()
        processes.end_all()
        record = rouse.play(in_turn([]), "--continue")
        require(record.last_body.count(PROMPT.encode()) > 1, "--continue began a new conversation")
        return {"time to list": picker["time"], "time to continue": record.first_request(), "memory": memory}

    large, usual = arena.medians(trial, prepare(1000), prepare(100), times=QUICK)
    return growth("1,000 saved conversations", "100 saved", large, usual)


def growth(measure: str, usual_size: str, large: Readings, usual: Readings) -> Iterator[Figure]:
    for name, value in large.items():
        unit = "MiB" if name == "memory" else "ms"
        yield Figure(f"{measure}, {name}", unit, value, (usual_size, usual[name]), ratio=10)
