"""The geometry of the solver's charts. Places are shares of a plot, from its lower left."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from distrep.learning.solver import Round

_TICKS = 5
_SMALLEST_GAP = 1e-6


class Chart(NamedTuple):
    """`lines` has a height for each round. Ticks are (place, text)."""

    title: str
    lines: dict[str, list[float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def convergence(history: Sequence[Mapping[str, float]], target: float) -> list[Chart]:
    """The bounds on the objective by round, and the gap between them beside its `target`."""
    rounds = [Round(**each) for each in history]
    if not rounds:
        return []
    numbers = [n for n in _round_numbers(1, len(rounds)) if 1 <= n <= len(rounds) and n % 1 == 0]
    x_ticks = [((n - 1) / max(len(rounds) - 1, 1), f"{n:.0f}") for n in numbers]

    bounds = np.array([(each.primal, each.dual) for each in rounds]).T
    levels = _round_numbers(min(bounds.min(), 0), bounds.max())
    by_bound = dict(zip(("primal", "dual"), bounds, strict=True))
    objective = _chart("Objective", by_bound, x_ticks, {n: f"{n:,.10g}" for n in levels})

    gaps = np.log10(np.maximum([[each.gap, target] for each in rounds], _SMALLEST_GAP)).T
    powers = range(math.ceil(gaps.min()) - 1, math.ceil(gaps.max()) + 1)
    by_gap = dict(zip(("gap", "target"), gaps, strict=True))
    gap = _chart("Duality gap", by_gap, x_ticks, {n: f"{10.0 ** (n + 2):g}%" for n in powers})
    return [objective, gap]


def _chart(
    title: str,
    lines: Mapping[str, np.ndarray],
    x_ticks: list[tuple[float, str]],
    levels: Mapping[float, str],
) -> Chart:
    """The plot reaches from the lowest of `levels` to the highest."""
    low, height = min(levels), max(levels) - min(levels) or 1
    heights = {name: ((values - low) / height).tolist() for name, values in lines.items()}
    return Chart(
        title, heights, x_ticks, [((n - low) / height, text) for n, text in levels.items()]
    )


def _round_numbers(low: float, high: float) -> list[float]:
    """A few evenly spaced ones that enclose a range."""
    rough = (high - low) / _TICKS or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
