"""Opens rouse in Neovim, on a scratch repository, with a scripted model. It needs no account."""

from __future__ import annotations

import argparse
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import scratch
import server
import story

DEMO = Path(__file__).resolve().parent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rouse", type=Path, default=DEMO.parent / "target/release/rouse", help="the executable")
    parser.add_argument("--fast", action="store_true", help="leave no time to read")
    options = parser.parse_args()
    rouse = options.rouse.resolve()
    if not rouse.is_file():
        parser.error(f"there is no {rouse}; `make demo` builds it")

    seconds_per_word, ci_seconds = (0, 0) if options.fast else (0.05, 9)
    script = partial(story.reply, ci_seconds=ci_seconds)
    with server.serve(script, seconds_per_word) as url, scratch.create(rouse, url) as place:
        return edit(place)


def edit(place: scratch.Scratch) -> int:
    command = ["nvim", "--clean", "-n", "-u", str(DEMO / "init.lua"), "stats.py"]
    neovim = subprocess.Popen(command, cwd=place.project, env=place.env)
    # Whatever would end the demo ends Neovim instead, so that the clean-up always follows.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: neovim.terminate())
    return neovim.wait()


if __name__ == "__main__":
    sys.exit(main())
