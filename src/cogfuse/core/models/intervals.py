"""The levels of a forecast's intervals, and the columns of their ends."""

from collections.abc import Iterator

NORMAL_QUANTILES = {50: 0.674, 90: 1.645}  # by level, the half width of a standard normal's interval
LEVELS = tuple(NORMAL_QUANTILES)


def interval_ends(name: str) -> Iterator[tuple[str, int, float]]:
    """For each end of a measure's intervals: its column, its side as -1 or 1, and the normal quantile of its level."""
    for level, quantile in NORMAL_QUANTILES.items():
        yield from ((f"{name}_lo{level}", -1, quantile), (f"{name}_hi{level}", 1, quantile))
