"""What every row is given: the contestants, and a fair way to take turns."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import processes
from contestants import Babysit, Codex, Contestant, Pi, Rouse
from model import Model

Entrant = TypeVar("Entrant")
Warm = TypeVar("Warm", bound=Contestant)
Readings = Mapping[str, float]

QUICK = 5
"""How many times as many rounds a row gets if it takes a second or so."""


@dataclass(frozen=True)
class Arena:
    binary: Path
    plugin: Path
    rounds: int
    scratch: Path
    model: Model

    def rouse(self, settings: str = "", approval: str = "auto") -> Rouse:
        return warm(Rouse(self.scratch, self.model, self.binary, settings, approval))

    def pi(self, *extensions: Path) -> Pi:
        return warm(Pi(self.scratch, self.model, *extensions))

    def babysit(self) -> Babysit:
        return warm(Babysit(self.scratch, self.model))

    def codex(self, sandbox: str = "danger-full-access") -> Codex:
        return warm(Codex(self.scratch, self.model, sandbox))

    def medians(self, trial: Callable[[Entrant], Readings], *entrants: Entrant, times: int = 1) -> list[Readings]:
        """Each entrant's median readings. They take turns, and no process lives from one turn to the next."""
        taken: list[list[Readings]] = [[] for _ in entrants]
        for _ in range(self.rounds * times):
            for entrant, own in zip(entrants, taken, strict=True):
                processes.end_all()
                own.append(trial(entrant))
        return [{name: statistics.median(each[name] for each in own) for name in own[0]} for own in taken]


def warm(contestant: Warm) -> Warm:
    contestant.warm_up()
    return contestant
