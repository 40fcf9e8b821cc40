"""The two kinds of panel that the studies draw."""

import itertools
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from tailwise.reports.plotting import CHOSEN, GRID, PALE, WARNING, dress, name_rows
from tailwise.risk.intervals import student_margin

STYLES = ("-", "--", ":", "-.")
"""So that a curve shows through another that matches it."""
Samples = Mapping[str, np.ndarray]
"""For each name, an array whose first axis is the seed."""


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(4.6 * count, 8), 4.4), dpi=110, layout="constrained")
    return figure, [figure.add_subplot(1, count, place + 1) for place in range(count)]


def draw_curves(
    axes: Axes, title: str, at: np.ndarray, curves: Samples, across: str = "steps"
) -> None:
    """The mean over seeds, in its 95% interval."""
    for (name, runs), style in zip(curves.items(), itertools.cycle(STYLES)):
        mean, margin = runs.mean(axis=0), np.nan_to_num(student_margin(runs), posinf=0)
        (line,) = axes.plot(at, mean, style, label=name)
        axes.fill_between(at, mean - margin, mean + margin, color=line.get_color(), alpha=0.2, lw=0)
    dress(axes, title, across)
    if at.max() >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y", color=GRID)
    axes.legend(frameon=False, fontsize=9)


def draw_scores(
    axes: Axes, title: str, scores: Samples, published: Mapping[str, float] | None = None
) -> None:
    """A row for each name: every seed, the mean with its 95% interval, and the published figure."""
    for row, (name, values) in enumerate(scores.items()):
        axes.plot(values, np.full(len(values), row + 0.15), ".", color=PALE)
        margin = np.nan_to_num(student_margin(values), posinf=0)
        axes.errorbar(values.mean(), row, xerr=margin, fmt="o", color=CHOSEN, capsize=3)
        if published and name in published:
            axes.plot(published[name], row, "x", color=WARNING, mew=2)
    name_rows(axes, list(scores))
    dress(axes, title, "seeds, mean and 95% interval" + "; × published" * bool(published))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", color=GRID)


def pooled(curves: np.ndarray, points: int = 20) -> np.ndarray:
    """The means of neighbouring rows of metrics, along the last axis.

    >>> pooled(np.arange(6), 3).tolist()
    [0.5, 2.5, 4.5]
    """
    groups = np.array_split(curves, min(points, curves.shape[-1]), axis=-1)
    return np.stack([group.mean(axis=-1) for group in groups], axis=-1)
