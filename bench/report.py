"""Figures, and the markdown that shows them."""

import os
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

UNITS = {"ms": 1e-3, "s": 1, "KB": 1e3, "MB": 1e6, "MiB": 2**20, "": 1}
HEADER = "| Row | Measure | rouse | Beside | Ratio | Target | Result |\n|---|---|--:|---|--:|---|---|"


@dataclass(frozen=True)
class Figure:
    """Values are in seconds or bytes, whatever unit they are shown in."""

    measure: str
    unit: str
    ours: float
    beside: tuple[str, float] | None = None
    ratio: float | None = None
    """The target, as a multiple of what it is beside."""
    limit: float | None = None
    """The target, in `unit`."""

    def show(self, value: float) -> str:
        value /= UNITS[self.unit]
        return f"{value:,.0f} {self.unit}".strip() if value >= 1000 else f"{value:.3g} {self.unit}".strip()

    def line(self, row: str) -> str:
        beside = ratio = target = ""
        met = None
        if self.beside:
            name, theirs = self.beside
            beside, ratio = f"{name}: {self.show(theirs)}", f"{self.ours / theirs:.3g}"
            if self.ratio is not None:
                target, met = f"≤ {self.ratio:g} ×", self.ours <= self.ratio * theirs
        if self.limit is not None:
            target, met = f"≤ {self.limit:g} {self.unit}".strip(), self.ours <= self.limit * UNITS[self.unit]
        result = {True: "met", False: "**missed**", None: ""}[met]
        return f"| {' | '.join([row, self.measure, self.show(self.ours), beside, ratio, target, result])} |"


def footer(rounds: int, versions: Mapping[str, str]) -> Iterable[str]:
    processor = fact("/proc/cpuinfo", "model name") or platform.machine()
    memory = int(fact("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    cores = len(os.sched_getaffinity(0))
    yield f"Medians of at least {rounds} interleaved {'round' if rounds == 1 else 'rounds'}."
    yield f"{processor}, {cores} cores, {memory:.0f} GiB, Linux {platform.release()}."
    yield ", ".join(f"{name} {version}" for name, version in versions.items()) + "."


def fact(file: str, label: str) -> str:
    lines = Path(file).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(label)), "")
