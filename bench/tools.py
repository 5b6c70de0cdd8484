"""The programs that rouse is measured with and against, fetched into .tools on first use.

Each is the executable itself, since a wrapper script would be timed along with it.
"""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from checks import require

CHECKOUT = Path(__file__).resolve().parent.parent
TOOLS = CHECKOUT / ".tools"

PI, SUBAGENTS, CODEX = "@earendil-works/pi-coding-agent", "@pi-spice/minimal-subagents", "@openai/codex"
PINNED = {PI: "1.10.0", SUBAGENTS: "0.2.0", CODEX: "0.177.3"}
BABYSIT = "babysit@0.14.7"

versions: dict[str, str] = {}
"""Of the programs used so far."""


def output(*command: str | Path) -> str:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def need(program: str) -> Path:
    output(CHECKOUT / "scripts/need", program)
    return TOOLS / "bin" / program


@cache
def nvim() -> Path:
    path = Path(output(need("nvim"), "--clean", "--headless", "-c", "lua io.write(vim.v.progpath)", "-c", "quit"))
    versions["Neovim"] = output(path, "--version").split()[1].lstrip("v")
    return path


@cache
def git() -> Path:
    path = Path(output(need("git"), "--exec-path")) / "git"
    versions["git"] = output(path, "--version").split()[2]
    return path


@cache
def node() -> Path:
    path = Path(output(need("node"), "--print", "process.execPath"))
    versions["Node.js"] = output(path, "--version").lstrip("v")
    return path


@cache
def fugitive() -> Path:
    path = Path(output(CHECKOUT / "scripts/fugitive"))
    lines = (path / "plugin/fugitive.vim").read_text().splitlines()
    versions["Fugitive"] = next(line.split()[-1] for line in lines if line.startswith('" Version:'))
    return path


@cache
def codecompanion() -> tuple[Path, Path]:
    """CodeCompanion, and plenary.nvim, which it needs."""
    companion, plenary = TOOLS / "codecompanion.nvim", TOOLS / "plenary.nvim"
    require(companion.is_dir() and plenary.is_dir(), f"put codecompanion.nvim and plenary.nvim in {TOOLS}")
    versions["CodeCompanion"] = (companion / "version.txt").read_text().strip()
    return companion, plenary


@cache
def babysit() -> tuple[Path, Path]:
    """pi-babysit, and the supervisor that it runs, which is built from its crate."""
    extension, supervisor = TOOLS / "pi-babysit", TOOLS / "babysit/bin/babysit"
    require(extension.is_dir(), f"put pi-babysit in {TOOLS}")
    if not supervisor.exists():
        output("cargo", "install", "--locked", "--no-default-features", "--root", TOOLS / "babysit", BABYSIT)
    versions["pi-babysit"] = json.loads((extension / "package.json").read_text())["version"]
    versions["babysit"] = output(supervisor, "--version").split()[-1]
    return extension, supervisor


@cache
def package(name: str) -> Path:
    """The directory of one of the pinned npm packages."""
    directory = TOOLS / "peers/node_modules" / name
    manifest = directory / "package.json"
    if not manifest.exists() or json.loads(manifest.read_text())["version"] != PINNED[name]:
        print("Fetching the peers into .tools", file=sys.stderr)
        wanted = [f"{each}@{version}" for each, version in PINNED.items()]
        install = [need("npm"), "install", "--silent", "--save-exact", "--prefix", TOOLS / "peers", *wanted]
        subprocess.run(install, env=os.environ | {"PATH": f"{node().parent}:{os.environ['PATH']}"}, check=True)
    versions[name.split("/")[1]] = PINNED[name]
    return directory
