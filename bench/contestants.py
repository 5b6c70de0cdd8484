"""rouse, Pi and Codex, each in a home of its own and set up to talk only to the scripted model."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import processes
import tools
from checks import PATIENCE, require
from model import DONE, Call, Json, Model, Record, Script, in_turn

PROMPT = "Begin."
CONTEXT_WINDOW = 1_000_000_000
"""So that nobody compacts."""


class Home:
    """An empty home and project, and an environment that takes nothing from the caller's."""

    def __init__(self, scratch: Path) -> None:
        self.root = Path(tempfile.mkdtemp(dir=scratch))
        self.project = self.root / "project"
        self.env = {"PATH": f"{tools.git().parent}:/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.env |= {"HOME": str(self.root), "TMPDIR": str(self.root / "tmp"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.env |= {f"XDG_{kind.upper()}_HOME": str(self.root / kind) for kind in ("config", "state", "data", "cache")}
        # Neovim would load the plugins that the system's packages put there, such as Fugitive.
        self.env["XDG_DATA_DIRS"] = str(self.root / "share")
        self.project.mkdir()
        (self.root / "tmp").mkdir()

    def write(self, name: str, text: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    @contextlib.contextmanager
    def running(self, *command: str | Path, says: str = "") -> Iterator[None]:
        """Leaving the block waits for the command, which must succeed and print `says`."""
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                command, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            yield
            status = process.wait(PATIENCE)
            log.seek(0)
            said = log.read()
        require(status == 0 and says in said, f"{command[0]} exited with {status}, after:\n{said[-2000:]}")

    def run(self, *command: str | Path, stdout: int = subprocess.PIPE) -> bytes:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": subprocess.PIPE}
        done = subprocess.run(command, cwd=self.project, env=self.env, check=False, **pipes)
        require(done.returncode == 0, f"{command[0]} exited with {done.returncode}: {done.stderr.decode()}")
        return done.stdout

    def time(self, *command: str | Path) -> float:
        """From just before the command is spawned to its exit. Its output is thrown away."""
        began = time.perf_counter()
        self.run(*command, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began


class Contestant(Home):
    name: str
    command: list[str | Path]
    """Runs one prompt, without a terminal."""
    success: str
    """What it tells the model of a command that succeeded in silence."""

    def __init__(self, scratch: Path, model: Model) -> None:
        super().__init__(scratch)
        self.model = model

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})

    @contextlib.contextmanager
    def playing(self, script: Script, *flags: str) -> Iterator[Record]:
        """The record begins just before the process is spawned."""
        record = self.model.follow(script)
        with self.running(*self.command, *flags, PROMPT, says=DONE.text):
            yield record

    def play(self, script: Script, *flags: str) -> Record:
        with self.playing(script, *flags) as record:
            return record

    def warm_up(self) -> None:
        """Lets it make its caches and databases, as a user's first run would have."""
        self.play(in_turn([]))
        processes.end_all()


class Rouse(Contestant):
    name, success = "rouse", "exited with code 0"

    def __init__(self, scratch: Path, model: Model, binary: Path, settings: str = "", approval: str = "auto") -> None:
        super().__init__(scratch, model)
        self.binary, self.command = binary, [binary, "run"]
        self.write(
            "config/rouse/config.toml",
            f"""
            model = "bench/scripted"
            approval = "{approval}"
            usage.codex = false
            requests.retries = 0
            budget.repeats = 0
            providers.bench = {{ api = "chat", base_url = "{model.url}", context_window = {CONTEXT_WINDOW} }}
            {settings}
            """,
        )

    def ls(self) -> list[Json]:
        return json.loads(self.run(self.binary, "ls", "--json"))


class Pi(Contestant):
    name, success = "Pi", "(no output)"

    def __init__(self, scratch: Path, model: Model, *extensions: Path) -> None:
        super().__init__(scratch, model)
        self.command = [tools.node(), tools.package(tools.PI) / "dist/bundle/cli.js", "--print"]
        self.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}
        models = [{"id": "scripted", "contextWindow": CONTEXT_WINDOW}]
        provider = {"api": "openai-completions", "baseUrl": model.url, "apiKey": "none", "models": models}
        self.write(".pi/agent/models.json", json.dumps({"providers": {"bench": provider}}))
        settings = {"defaultProvider": "bench", "defaultModel": "scripted", "enableAnalytics": False}
        self.write(".pi/agent/settings.json", json.dumps(settings | {"extensions": list(map(str, extensions))}))


class Babysit(Pi):
    name, success = "Pi with pi-babysit", "completed successfully"

    def __init__(self, scratch: Path, model: Model) -> None:
        extension, supervisor = tools.babysit()
        super().__init__(scratch, model, extension)
        self.env["PI_BABYSIT_CLI"] = str(supervisor)

    def shell(self, command: str) -> Call:
        return Call("babysit_run", {"command": command})

    @contextlib.contextmanager
    def session(self, script: Script) -> Iterator[tuple[Record, Path]]:
        """Pi in RPC mode, since nothing wakes it in print mode. Also gives the file of its events."""
        record, events = self.model.follow(script), self.root / "events"
        command = [*self.command[:-1], "--mode", "rpc"]
        with (
            events.open("w") as log,
            subprocess.Popen(command, cwd=self.project, env=self.env, stdin=subprocess.PIPE, stdout=log) as pi,
        ):
            assert pi.stdin
            pi.stdin.write(json.dumps({"type": "prompt", "message": PROMPT}).encode() + b"\n")
            pi.stdin.flush()
            yield record, events


class Codex(Contestant):
    """Without npm's launcher, and without its sandbox unless a row compares sandboxes."""

    name, success = "Codex", "exited with code 0"

    def __init__(self, scratch: Path, model: Model, sandbox: str) -> None:
        super().__init__(scratch, model)
        binary = next(tools.package(tools.CODEX).parent.glob("codex-*/vendor/*/bin/codex"))
        self.command = [binary, "exec", "--skip-git-repo-check"]
        self.write(
            ".codex/config.toml",
            f"""
            model_provider = "bench"
            model = "scripted"
            model_providers.bench = {{ name = "bench", wire_api = "responses", base_url = "{model.url}" }}
            sandbox_mode = "{sandbox}"
            approval_policy = "never"
            # Each of these would reach for the network.
            analytics = {{ enabled = false }}
            feedback = {{ enabled = false }}
            features = {{ apps = false, plugins = false }}
            check_for_update_on_startup = false
            web_search = "disabled"
            """,
        )

    def shell(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command, "login": False})
