"""Measures rouse beside its peers on one scripted model, and prints a markdown table. Linux only.

A missed target is only reported. The exit status is 1 if a contestant did not do the work that a row asked of it.
"""

import argparse
import resource
import signal
import sys
import tempfile
from pathlib import Path

import agent_rows
import checkpoint_rows
import editor_rows
import mcp_rows
import processes
import report
import sandbox_rows
import scale_rows
import tools
from arena import Arena
from checks import Failure
from model import Model

ROWS = {
    row.__name__: row
    for row in (
        agent_rows.start,
        agent_rows.memory,
        agent_rows.read,
        agent_rows.bash,
        sandbox_rows.confined,
        sandbox_rows.build,
        sandbox_rows.probe,
        agent_rows.wake,
        agent_rows.children,
        agent_rows.swarm,
        agent_rows.flood,
        editor_rows.stream,
        editor_rows.board,
        editor_rows.typing,
        editor_rows.git,
        editor_rows.history,
        editor_rows.source,
        agent_rows.prompt,
        mcp_rows.mcp,
        checkpoint_rows.checkpoint,
        checkpoint_rows.undo,
        scale_rows.calls,
        scale_rows.transcript,
        scale_rows.reopen,
        scale_rows.journal,
        scale_rows.saved,
    )
}


def main() -> int:
    options = parse_options()
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A thousand children hold a thousand connections.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    tools.versions["rouse"] = tools.output(options.rouse, "--version").split()[-1]

    print(report.HEADER, flush=True)
    succeeded = [run_row(name, options) for name in options.rows or ROWS]
    print("", *report.footer(options.rounds, tools.versions), sep="\n")
    return 0 if all(succeeded) else 1


def parse_options() -> argparse.Namespace:
    def existing(path: str) -> Path:
        if not Path(path).exists():
            raise argparse.ArgumentTypeError(f"{path} does not exist")
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    built = str(tools.CHECKOUT / "target/release/rouse")
    parser.add_argument("--rouse", type=existing, default=built, metavar="PATH", help="the executable")
    parser.add_argument("--plugin", type=existing, default=tools.CHECKOUT, metavar="DIR", help="the plugin's root")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="3 by default; quick rows take more")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default: {', '.join(ROWS)}")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def run_row(name: str, options: argparse.Namespace) -> bool:
    # Sandboxes treat /tmp specially, and no user's home is there.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp") as scratch:
        model = Model()
        try:
            for figure in ROWS[name](Arena(options.rouse, options.plugin, options.rounds, Path(scratch), model)):
                print(figure.line(name), flush=True)
        except Failure as failure:
            print(f"| {name} | | | | | | **failed** |", flush=True)
            print(f"{name}: {failure}", file=sys.stderr)
            return False
        finally:
            processes.end_all()
            model.shutdown()
            model.server_close()
    return True


if __name__ == "__main__":
    sys.exit(main())
