"""Failing loudly, so that no figure stands for work that was not done."""

import time
from collections.abc import Callable

PATIENCE = 300
"""Seconds, for any one wait or process."""


class Failure(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def require_count(found: int, wanted: int, what: str) -> None:
    require(found == wanted, f"expected {wanted} {what}, but found {found}")


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.005)
