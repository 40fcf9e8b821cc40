"""The learning curve of one run."""

import numpy as np
from matplotlib.figure import Figure

from tailwise.reports.plotting import CHOSEN, NEUTRAL, PALE, WARNING, dress_curve
from tailwise.runs.evaluation import Evaluation
from tailwise.runs.metrics import Row

TRAINING, GREEDY, FINAL = PALE, CHOSEN, "#111111"
REFERENCE_COLOURS = (NEUTRAL, WARNING, "#b4508c", "#3b9b6d")
EPISODES_A_POINT, FEWEST_POINTS = 300, 30


def plot_learning_curve(
    rows: list[Row], evaluation: Evaluation, references: dict[str, Evaluation], title: str
) -> Figure:
    """Return and failure rate through training, beside the final and reference evaluations."""
    panels = [("mean_return", "greedy_return", "return_interval", "Return per episode")]
    if evaluation.failure_rate is not None:
        panels.append(
            ("failure_rate", "greedy_failure_rate", "failure_interval", "Episodes that fail")
        )
    figure = Figure(figsize=(11, 4.4), dpi=110)
    figure.subplots_adjust(left=0.06, right=0.98, top=0.84, bottom=0.22, wspace=0.16)
    figure.suptitle(title, x=0.06, ha="left", fontweight="bold", parse_math=False)

    for axes, (name, greedy, interval, label) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        axes.plot(*smoothed(rows, name), color=TRAINING, label="training, while exploring")
        checks = [(row.steps, getattr(row, greedy)) for row in rows if row.greedy_length > 0]
        if checks:
            axes.plot(*zip(*checks, strict=True), ".-", color=GREEDY, label="policy so far")
        value, ends = getattr(evaluation, name), getattr(evaluation, interval)
        errors = np.abs(np.subtract(ends, value))[:, None]
        axes.errorbar(
            rows[-1].steps, value, errors, fmt="o", color=FINAL, capsize=3, label="final policy"
        )
        for (policy, scored), colour in zip(references.items(), REFERENCE_COLOURS, strict=False):
            axes.axhline(getattr(scored, name), color=colour, ls="--", lw=1, label=policy)
        dress_curve(axes, label, rate=name == "failure_rate")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="lower center", ncols=len(labels), frameon=False)
    return figure


def smoothed(rows: list[Row], name: str) -> tuple[list[int], list[float]]:
    """A figure against steps, with neighbouring rows pooled where each has few episodes."""
    filled = [row for row in rows if row.episodes]
    points = max(FEWEST_POINTS, sum(row.episodes for row in filled) // EPISODES_A_POINT)
    size = max(1, round(len(filled) / points))
    groups = [filled[first : first + size] for first in range(0, len(filled), size)]
    return [group[-1].steps for group in groups], [
        np.average([getattr(row, name) for row in group], weights=[row.episodes for row in group])
        for group in groups
    ]
