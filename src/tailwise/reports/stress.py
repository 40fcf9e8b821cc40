"""The result of a stress test, from its summary, as tables and as a picture."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.table import Table

from tailwise.files import read_saved
from tailwise.reports.tabulating import text_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT = 1
KEYS = ("nominal", "worst", "box", "objective", "searched", "effects", "references")
COLUMNS = 3
Summary = dict[str, Any]


def read_stress(path: Path) -> Summary:
    """A run's `stress.json`."""

    def build(saved: Summary) -> Summary:
        return {key: saved[key] for key in KEYS} | {"steps": int(saved.get("steps") or 0)}

    return read_saved(path, FORMAT, "a stress test", build)


def effects_table(summary: Summary) -> Table:
    """The conditions, from the one that matters most."""
    objective = summary["objective"]
    form = "{:.2%}" if objective == "failure_rate" else "{:.3g}"
    rows = [
        (
            key,
            "{:g} to {:g}".format(*summary["box"][key]),
            summary["worst"]["settings"][key],
            *(form.format(effect[objective][end]) for end in (0, -1)),
        )
        for key, effect in summary["effects"].items()
    ]
    what = "failures" if objective == "failure_rate" else "return"
    headings = ["condition", "range", "worst", f"{what} when low", "when high"]
    return text_table(headings, rows, words=1)


def plot_stress(summary: Summary) -> "Figure":
    """Each condition's effect, with 95% intervals, beside the nominal and the worst result."""
    from matplotlib.figure import Figure

    from tailwise.reports.plotting import CHOSEN, NEUTRAL, WARNING, dress

    by_failures, effects = summary["objective"] == "failure_rate", summary["effects"]
    scale, label = (100, "failures, %") if by_failures else (1, "return")
    value, interval = summary["objective"], ("failure" if by_failures else "return") + "_interval"
    columns = min(COLUMNS, len(effects))
    rows = math.ceil(len(effects) / columns)
    figure = Figure(figsize=(11, 1 + 2 * max(rows, 1.5)), dpi=110, layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(1, 2.4))
    left, right = map(figure.add_subfigure, (grid[0], grid[1]))

    axes = left.add_subplot()
    bars = {"nominal": summary["nominal"], "worst": summary["worst"]}
    bars |= {f"{name},\nworst": scored for name, scored in summary["references"].items()}
    heights = scale * np.array([scored[value] for scored in bars.values()])
    axes.bar(list(bars), heights, color=[CHOSEN, WARNING] + [NEUTRAL] * (len(bars) - 2))
    _whiskers(axes, np.arange(len(bars)), heights, [s[interval] for s in bars.values()], scale)
    dress(axes, f"On {summary['worst']['episodes']:,} fresh episodes", "")
    axes.set_ylabel(label)

    right.suptitle("Each condition, with the others spread over the box", fontsize=11)
    panels = right.subplots(rows, columns, sharey=True, squeeze=False)
    for panel, (key, effect) in zip(panels.flat, effects.items(), strict=False):
        low, high = summary["box"][key]
        heights = scale * np.array(effect[value])
        centres = low + (high - low) * (np.arange(len(heights)) + 0.5) / len(heights)
        panel.plot(centres, heights, "o-", color=CHOSEN, markersize=4)
        _whiskers(panel, centres, heights, effect[interval], scale)
        panel.axvline(summary["worst"]["settings"][key], color=WARNING, label="worst found")
        panel.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
        dress(panel, "", "")
        panel.set_xlabel(key, parse_math=False)
    for panel in panels.flat[len(effects) :]:
        panel.set_visible(False)
    for panel in panels[:, 0]:
        panel.set_ylabel(label)
    panels[0, 0].set_ylim(bottom=0 if by_failures else None)
    panels[0, 0].legend(frameon=False, fontsize=9)
    return figure


def _whiskers(axes: "Axes", at: Any, heights: Any, intervals: list[Any], scale: float) -> None:
    ends = scale * np.array(intervals, float).T
    axes.errorbar(at, heights, np.abs(ends - heights), fmt="none", color="#333", linewidth=1)
