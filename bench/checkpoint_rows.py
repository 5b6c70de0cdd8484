"""What checkpoints and undo cost in a clean repository, beside what git takes there.

The model replies at once, so no part of a checkpoint is hidden behind a reply. Git and `/undo` are timed from spawn
to exit.
"""

import random
import shutil
import statistics
import time
from collections.abc import Iterator

import processes
from agent_rows import round_trips
from arena import QUICK, Arena, Readings
from checks import require, require_count
from contestants import Rouse
from model import Reply, in_turn
from report import Figure

SIZES = (3000, 30_000)
COMMANDS, FORMATTED = 20, 1000
# Both start one small program and change nothing, but only the second is known to be harmless.
UNKNOWN, READ_ONLY = "mkdir -p .", "ls -d ."


def checkpoint(arena: Arena) -> Iterator[Figure]:
    """A delay is what a command takes beyond a read-only one in an empty project, which needs no checkpoint.

    The first is timed from just before `rouse run` is spawned, with no host and no store, to the request with its
    result. The later ones are the median gap from a reply to the next request. The store is measured by `du`.
    """
    empty = arena.rouse()

    def commands(rouse: Rouse, command: str) -> Readings:
        record = rouse.play(in_turn([Reply(calls=[rouse.shell(command)])] * COMMANDS))
        require_count(record.results(rouse.success), COMMANDS, "commands that succeeded")
        return {"first": record.exchanges[1].arrived - record.began, "later": statistics.median(record.gaps()[1:])}

    def trial(rouse: Rouse) -> Readings:
        stores = rouse.root / "state/rouse/checkpoints"
        shutil.rmtree(stores, ignore_errors=True)
        if rouse is empty:
            return commands(rouse, READ_ONLY)
        status = statistics.median(rouse.time("git", "status") for _ in range(QUICK))
        times = commands(rouse, UNKNOWN)
        return {**times, "status": status, "store": int(rouse.run("du", "-sB1", stores).split()[0])}

    bare, *sized = arena.medians(trial, empty, *(repository(arena, files) for files in SIZES), times=2)
    for files, ours in zip(SIZES, sized, strict=True):
        status, measure = ("`git status`", ours["status"]), f"{files:,} files"
        yield Figure(f"{measure}, delay of the first command", "ms", ours["first"] - bare["first"], status, ratio=5)
        yield Figure(f"{measure}, delay of each later command", "ms", ours["later"] - bare["later"], status, ratio=2)
        yield Figure(f"{measure}, size of the store", "MB", ours["store"], limit=10)


def undo(arena: Arena) -> Iterator[Figure]:
    """`rouse send ID /undo` after a command has changed committed files, beside `git checkout .` after the same.

    Memory is the peak resident size of a new host that does nothing but the undo.
    """

    def timed(rouse: Rouse) -> Readings:
        ours = rouse.time(rouse.binary, "send", reformat(rouse, FORMATTED), "/undo")
        require_clean(rouse)
        processes.end_all()
        rouse.run("sh", "-c", formatter(FORMATTED))
        theirs = rouse.time("git", "checkout", ".")
        settle(rouse)
        return {"undo": ours, "checkout": theirs}

    for files, ours in zip(SIZES, arena.medians(timed, *(repository(arena, files) for files in SIZES)), strict=True):
        measure = f"{files:,} files, undo of {FORMATTED:,}"
        yield Figure(measure, "ms", ours["undo"], ("`git checkout .`", ours["checkout"]), ratio=3)

    heavy = repository(arena, FORMATTED, size=100_000)

    def measured(count: int) -> Readings:
        agent = reformat(heavy, count)
        processes.end_all()
        heavy.run(heavy.binary, "send", agent, "/undo")
        memory = processes.peak_rss()
        require_clean(heavy)
        return {"memory": memory}

    many, few = arena.medians(measured, FORMATTED, FORMATTED // 10)
    beside = (f"{FORMATTED // 10} files", few["memory"])
    yield Figure(f"Undo of {FORMATTED:,} files of 100 KB, memory", "MiB", many["memory"], beside, ratio=1.25)


def repository(arena: Arena, files: int, size: int = 2000) -> Rouse:
    """Committed files of text, a hundred to a folder, no two of them alike."""
    rouse, source = arena.rouse(), random.Random(files)
    for number in range(files):
        text = source.randbytes(size // 2).hex("\n", 32)
        rouse.write(f"project/dir{number // 100:03}/file{number:05}.txt", text + "\n")
    rouse.write(".gitconfig", "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
    rouse.run("sh", "-ec", "git init; git add .; git commit --quiet --message First; git repack -adq")
    settle(rouse)
    return rouse


def settle(rouse: Rouse) -> None:
    """Git reads every file that is as new as its index, so the index is written again a moment later."""
    time.sleep(1.1)
    rouse.run("git", "update-index", "--really-refresh", "--force-write-index")


def formatter(count: int) -> str:
    return f"git ls-files | head -n {count} | xargs sed -i '1i formatted'"


def reformat(rouse: Rouse, count: int) -> str:
    """Has a new agent change that many files, and returns its id."""
    round_trips(rouse, rouse.shell(formatter(count)), rouse.success, 1)
    changed = rouse.run("git", "--no-optional-locks", "status", "--porcelain").splitlines()
    require_count(len(changed), count, "changed files")
    return [row for row in rouse.ls() if row["kind"] == "agent"][-1]["id"]


def require_clean(rouse: Rouse) -> None:
    left = rouse.run("git", "status", "--porcelain")
    require(not left, f"undo left {len(left.splitlines())} files changed")
    settle(rouse)
