"""What rouse costs Neovim. `lua/probe.lua` says where the clocks inside it start and stop."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import processes
import terminal
import tools
from agent_rows import FLOOD, FLOOD_LINE
from arena import QUICK, Arena, Readings
from checks import PATIENCE, require
from contestants import Home
from model import DELTA_SIZE, DELTAS_PER_SECOND, DONE, Call, Reply, Script, in_turn
from report import Figure

FILES, CHANGED = 30_000, 2000
AGENTS, BUSY, STEPS, STEP_SECONDS = 200, 50, 10, 0.25
COMMITS, BLAMED_LINES, BLAMED_COMMITS = 5000, 20_000, 200
SECTION = 50
"""Lines of markdown."""
SELDOM_MS = 250
"""How often to look for the end of a reply, where the looking would count as its CPU."""


def stream(arena: Arena) -> Iterator[Figure]:
    """From `:Agent` until the reply is drawn and the agent done, beside the same text appended every 50 ms.

    Gaps come from a run of their own: their 5 ms timer costs as much CPU as the plain text, and would flatter rouse.
    """
    rouse, text = arena.rouse(), markdown(5000)
    given = {"file": str(rouse.write("reply.md", text)), "bytes_per_second": DELTA_SIZE * DELTAS_PER_SECOND}

    def watch(scenario: str, plugins: tuple[Path, ...], interval_ms: int) -> Readings:
        processes.end_all()
        arena.model.follow(in_turn([Reply(text, paced=True)]))
        plugin, *needed = plugins
        return terminal.play(rouse, plugin, scenario, *needed, interval_ms=interval_ms, url=arena.model.url, **given)

    def trial(entrant: tuple[str, tuple[Path, ...]]) -> Readings:
        return {"cpu": watch(*entrant, SELDOM_MS)["cpu"], "p99": watch(*entrant, 5)["p99"]}

    own = (arena.plugin,)
    entrants = ("chat.stream", own), ("plain.stream", own), ("companion.stream", tools.codecompanion())
    ours, plain, companion = arena.medians(trial, *entrants)
    for name, what, unit, ratio in (("cpu", "editor CPU", "s", 4), ("p99", "p99 main-loop gap", "ms", 2)):
        measure = f"5,000 lines of Markdown at 2,000 deltas/s, {what}"
        yield Figure(measure, unit, ours[name], ("plain text", plain[name]), ratio=ratio)
        yield Figure(measure, unit, ours[name], ("CodeCompanion", companion[name]))


def board(arena: Arena) -> Iterator[Figure]:
    """The board and the statusline with 200 agents, of which 50 each tick off an item four times a second.

    It is watched for as long as the reply of the `stream` row takes, beside a chat that shows that reply.
    """
    text = markdown(5000)
    seconds = len(text) / (DELTA_SIZE * DELTAS_PER_SECOND)

    def trial(is_board: bool) -> Readings:
        rouse = arena.rouse()
        if not is_board:
            arena.model.follow(in_turn([Reply(text, paced=True)]))
            reply = str(rouse.write("reply.md", text))
            return terminal.play(rouse, arena.plugin, "chat.stream", file=reply, interval_ms=SELDOM_MS)
        gate = rouse.root / "gate"
        arena.model.follow(busy_once(gate))
        # The agent of the warm-up is listed too.
        for task in ["idle"] * (AGENTS - BUSY - 1) + ["busy"] * BUSY:
            rouse.run(rouse.binary, "run", "--detach", f"Stay {task}.")
        given = {"gate": str(gate), "agents": AGENTS, "seconds": seconds, "interval_ms": SELDOM_MS}
        seen = terminal.play(rouse, arena.plugin, "board.watch", **given)
        changing = [row for row in rouse.ls() if row["tools"] >= seconds / STEP_SECONDS / 2]
        require(len(changing) == BUSY, f"only {len(changing)} agents kept to half of their pace")
        return seen

    ours, chat = arena.medians(trial, True, False)
    measure = f"The board with {AGENTS} agents, {BUSY} of them changing, editor CPU"
    yield Figure(measure, "s", ours["cpu"], ("one streaming chat", chat["cpu"]), ratio=1)


def busy_once(gate: Path) -> Script:
    """Ends an idle agent at once. Once the file exists, a busy one changes its checklist, which its row shows."""

    def script(body: bytes) -> Reply:
        if b"Stay busy." not in body:
            return DONE
        time.sleep(STEP_SECONDS)
        while not gate.exists():
            time.sleep(STEP_SECONDS)
        done = body.count(b'"tool_call_id"') % STEPS
        statuses = ["done"] * done + ["active"] + ["pending"] * (STEPS - done - 1)
        items = [{"text": f"Step {number}", "status": status} for number, status in enumerate(statuses)]
        return Reply(calls=[Call("todo", {"items": items})])

    return script


def typing(arena: Arena) -> Iterator[Figure]:
    """The gaps between keys typed into the prompt every 10 ms, while the transcript shows a command's last lines."""
    rouse = arena.rouse(f'jobs.inline = "{PATIENCE}s"')
    rouse.write("project/flood", FLOOD_LINE * (FLOOD // len(FLOOD_LINE)))

    def trial(command: str) -> Readings:
        arena.model.follow(in_turn([Reply(calls=[rouse.shell(f"head -1 flood; sleep 1; {command}")])]))
        seen = terminal.play(rouse, arena.plugin, "chat.type", output=FLOOD_LINE.split()[0], interval_ms=10)
        (log,) = rouse.root.glob("state/rouse/jobs/*/output.log")
        require(command != "cat flood" or log.stat().st_size >= FLOOD, f"{log} lacks some of the output")
        log.unlink()
        return seen

    ours, quiet = arena.medians(trial, "cat flood", "sleep 4")
    measure = "Typing while a command prints 200 MB, p99 gap between keys"
    yield Figure(measure, "ms", ours["p99"], ("a silent command", quiet["p99"]), ratio=2)


def git(arena: Arena) -> Iterator[Figure]:
    """From the command or key until the listing is drawn, with 2,000 of 30,000 files changed.

    Each Neovim has opened the status and staged a file once before. `git status` is timed from spawn to exit.
    """
    rouse = arena.rouse()
    make_repository(rouse)

    def trial(entrant: tuple[Path, str] | None) -> Readings:
        rouse.run("git", "reset", "--quiet")
        if entrant is None:
            return {"time": rouse.time("git", "status")}
        plugin, command = entrant
        return terminal.play(rouse, plugin, "git.stage", command=command, changed=CHANGED)

    ours, fugitive, bare = arena.medians(trial, (arena.plugin, "AgentGit"), (tools.fugitive(), "Git"), None, times=2)
    for step, measure in (("status", "Git status, 30,000 files"), ("stage", "Staging a file")):
        held, drawn = f"{step}_held", f"{step}_drawn"
        yield Figure(f"{measure}, editor held", "ms", ours[held], ("Fugitive", fugitive[held]), ratio=0.05)
        yield Figure(f"{measure}, drawn after", "ms", ours[drawn], ("`git status`", bare["time"]), ratio=2)
    yield Figure("First git status, which loads the plugin, editor held", "ms", ours["first_held"])


def history(arena: Arena) -> Iterator[Figure]:
    """From the command until every commit is listed, or every line has its label.

    rouse's `:Git log` lists the first 300 commits, and more as the user scrolls. Each Neovim has run the commands on a
    little history before, which loads the plugin.
    """
    rouse = arena.rouse()
    make_history(rouse)

    def trial(plugin: Path) -> Readings:
        return terminal.play(rouse, plugin, "git.history", commits=COMMITS, lines=BLAMED_LINES)

    ours, fugitive = arena.medians(trial, arena.plugin, tools.fugitive())
    steps = {"log": "`:Git log` of 5,000 commits", "clog": "`:Gclog` of 5,000 commits", "blame": "Blame of 20,000 lines"}
    for step, measure in steps.items():
        held, drawn = f"{step}_held", f"{step}_drawn"
        yield Figure(f"{measure}, editor held", "ms", ours[held], ("Fugitive", fugitive[held]), ratio=0.05)
        yield Figure(f"{measure}, drawn after", "ms", ours[drawn], ("Fugitive", fugitive[drawn]))


def source(arena: Arena) -> Iterator[Figure]:
    """By a headless `--startuptime`: the plugin's files with all that they require, beside a whole start without."""
    rouse = arena.rouse()
    log = rouse.root / "startuptime"
    # Long enough for a start that was merely deferred to show.
    idle_and_quit = "call timer_start(100, {-> execute('qall')})"

    def trial(plugins: list[Path]) -> Readings:
        log.unlink(missing_ok=True)
        rouse.run(*terminal.neovim(rouse, *plugins), "--headless", "--startuptime", log, "-c", idle_and_quit)
        times = log.read_text()
        sourced = re.findall(rf"^\S+ +(\S+) +\S+: sourcing {re.escape(str(arena.plugin))}/plugin/", times, re.MULTILINE)
        require(bool(sourced) == bool(plugins), f"{log} does not show the plugins that were asked for")
        (started,) = re.findall(r"^(\S+).*NVIM STARTED", times, re.MULTILINE)
        left = len(processes.descendants())
        return {"plugin": sum(map(float, sourced)) / 1000, "start": float(started) / 1000, "processes": left}

    ours, bare = arena.medians(trial, [arena.plugin], [], times=QUICK)
    yield Figure("Sourcing the plugin", "ms", ours["plugin"], ("a bare start", bare["start"]), ratio=0.1)
    yield Figure("Processes started before first use", "", ours["processes"], limit=0)


def markdown(lines: int, first: int = 0) -> str:
    """Prose and Lua in fences, about 16 bytes a line. Its last line of code is unlike any before it."""
    sections = []
    for number in range(first, first + lines // SECTION):
        prose = [f"## Step {number}", "", "Now **add** it to `sum`:", "", "- one *more* term", "- no more", ""]
        code = [
            line
            for n in range(10)
            for line in (f"local n{n} = f({n}, 'a term')", f"if n{n} > 1 then", "  sum = sum + 1 -- up", "end")
        ]
        sections += [*prose, "```lua", *code, f"return sum + {number}", "```"]
    return "\n".join(sections)


def make_repository(home: Home) -> None:
    names = [f"project/dir{number % 300:03}/file{number:05}.txt" for number in range(FILES)]
    for name in names:
        home.write(name, f"{name}\nsecond line\n")
    home.write(".gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
    home.run("sh", "-ec", "git init; git add .; git commit --quiet --message First")
    for name in names[:: FILES // CHANGED]:
        home.write(name, f"{name}\nchanged\n")


def make_history(home: Home) -> None:
    """Most commits change a small file. The others each change every 200th line of `long.txt`."""
    lines, stream = [f"line {number}\n" for number in range(BLAMED_LINES)], []
    for number in range(COMMITS):
        turn, rest = divmod(number, COMMITS // BLAMED_COMMITS)
        if rest == 0:
            lines[turn::BLAMED_COMMITS] = [f"changed {line}" for line in lines[turn::BLAMED_COMMITS]]
        name, text = (f"short{rest}.txt", f"{number}\n") if rest else ("long.txt", "".join(lines))
        author = f"Author {number % 20} <bench@example.com> {1_600_000_000 + number * 3600} +0000"
        stream.append(f"commit refs/heads/main\ncommitter {author}\ndata <<.\nChange {number}\n.\n")
        stream.append(f"M 644 inline {name}\ndata {len(text)}\n{text}\n")
    source = home.write("history", "".join(stream))
    home.run("sh", "-ec", f"git init -b main; git fast-import --quiet <{source}; git reset --hard")
