"""Summaries of a list of numbers."""


def mean(values: list[float]) -> float:
    return sum(values) / len(values)


def median(values: list[float]) -> float:
    ordered = sorted(values)
    mid = len(ordered) // 2
    return ordered[mid]


def spread(values: list[float]) -> float:
    return max(values) - min(values)
