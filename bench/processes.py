"""The processes that the harness has started, however far they have detached: their memory, and their end.

One contestant runs at a time, so every descendant of the harness is that contestant's. Linux only.
"""

import contextlib
import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from checks import wait_until

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_EVERY = 0.01
GRACE = 10


def adopt_orphans() -> None:
    """Keeps a process among the harness's descendants after its parent has gone."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def descendants(pid: int | str = "self") -> list[int]:
    children: list[int] = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            children += map(int, read(pid, f"task/{thread}/children").split())
    return children + [each for child in children for each in descendants(child)]


def end_all() -> None:
    """Returns once no descendant is left. A host takes SIGTERM as it does `rouse host stop`."""
    began, asked = time.monotonic(), set()

    def none_left() -> bool:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        left = set(descendants())
        overdue = time.monotonic() > began + GRACE
        for pid in left if overdue else left - asked:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked.update(left)
        return not left

    wait_until(none_left, "every process to end")


def pss() -> int:
    """Bytes in use now, with a page that several processes share counted once."""
    return total("smaps_rollup", "Pss:")


def peak_rss() -> int:
    """The kernel's own high-water marks, summed: exact, but only for processes that are still there."""
    return total("status", "VmHWM:")


def private() -> int:
    """The same without mapped files, whose share jumps as processes come and go."""
    return total("smaps_rollup", "Pss_Anon:")


def host_cpu() -> float:
    """The seconds of CPU that rouse's host has used, in all its threads."""
    (host,) = (pid for pid in descendants() if read(pid, "cmdline").endswith("\0serve\0"))
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(host, ctypes.byref(clock)):
        raise OSError(error, "cannot find the host's clock")
    return time.clock_gettime(clock.value)


class Peak:
    """The most that `gauge` reads during a `with` block. Sampling takes CPU, so nothing is timed meanwhile."""

    def __init__(self, gauge: Callable[[], int]) -> None:
        self.gauge = gauge
        self.samples: list[int] = []
        self.over = threading.Event()
        self.sampler = threading.Thread(target=self.keep_sampling)

    def __enter__(self) -> Self:
        self.sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.over.set()
        self.sampler.join()

    def keep_sampling(self) -> None:
        while not self.over.wait(SAMPLE_EVERY):
            self.sample()

    def sample(self) -> None:
        self.samples.append(self.gauge())


def total(file: str, label: str) -> int:
    lines = (line for pid in descendants() for line in read(pid, file).splitlines())
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(label))


def read(pid: int | str, file: str) -> str:
    try:
        return Path(f"/proc/{pid}/{file}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
