"""A sweep's plot: accuracy against its first key, with a series for each choice of the others."""

import io
import textwrap
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from distrep.sweeps.table import Row, Sweep, described, spelled

# Values that span this ratio get a logarithmic axis.
_WIDE = 10
# Series of named values stand this far apart, all together, so that none hides another.
_FAN = 0.3


@rc_context({"text.parse_math": False})  # A dollar in a user's value is a dollar.
def plot_png(sweep: Sweep) -> bytes:
    key, others = sweep.keys[0], sweep.keys[1:]
    values = {spelled(row.varied[key]): row.varied[key] for row in sweep.rows}
    numeric = all(type(value) in (int, float) for value in values.values())
    places = values if numeric else {name: place for place, name in enumerate(values)}
    series = _series(sweep, others)

    figure = Figure((6.4, 4 + 0.2 * len(series)), layout="constrained")
    axes = figure.subplots()
    shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * _FAN / len(series) * (not numeric)
    for (label, rows), shift, marker in zip(series.items(), shifts, cycle("os^Dv<>"), strict=False):
        x, y, spread = np.transpose(
            sorted((places[spelled(r.varied[key])], r.accuracy, r.spread or 0) for r in rows)
        )
        style = marker + "-" * numeric
        errors = 100 * spread if spread.any() else None
        axes.errorbar(x + shift, 100 * y, errors, fmt=style, capsize=3, label=label)

    if numeric and 0 < _WIDE * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(list(places.values()), [textwrap.fill(name, 16) for name in places])
    axes.set(xlabel=key, ylabel="mean per-class accuracy, %")
    axes.margins(0.08)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        figure.legend(loc="outside lower center", frameon=False, fontsize="small")
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


def _series(sweep: Sweep, keys: list[str]) -> dict[str, list[Row]]:
    telling = [key for key in keys if len({spelled(row.varied[key]) for row in sweep.rows}) > 1]
    series: dict[str, list[Row]] = {}
    for row in sweep.rows:
        series.setdefault(described({key: row.varied[key] for key in telling}), []).append(row)
    return series
