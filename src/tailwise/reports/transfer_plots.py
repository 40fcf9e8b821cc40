"""A picture of what `transfer` found."""

import numpy as np
from matplotlib.figure import Figure

from tailwise.reports.planning_plots import MOST_STATES
from tailwise.reports.plotting import CHOSEN, WARNING, dress, name_rows
from tailwise.transfer import Weighing


def plot_weights(weighing: Weighing) -> Figure:
    """The heaviest sources' weights, with their intervals."""
    shown = np.sort(np.argsort(-weighing.weights, kind="stable")[:MOST_STATES])
    figure = Figure(figsize=(7, 1.6 + 0.3 * len(shown)), dpi=110, layout="constrained")
    axes, names = figure.add_subplot(), [weighing.sources[index] for index in shown]
    rows, vague = np.arange(len(shown)), np.isin(names, weighing.indistinct)
    for kept, colour, label in ((~vague, CHOSEN, None), (vague, WARNING, "cannot be told apart")):
        axes.hlines(rows[kept], *weighing.intervals[shown[kept]].T, color=colour)
        axes.plot(weighing.weights[shown[kept]], rows[kept], "o", color=colour, label=label)
    if vague.any():
        figure.legend(loc="outside lower right", frameon=False)
    axes.set_xlim(-0.02, 1.02)
    name_rows(axes, [name if len(name) <= 32 else f"…{name[-31:]}" for name in names])
    verdict = "Consistent with a" if weighing.realisable else "Rules out every"
    title = f"{verdict} mixture (p = {weighing.p_value:.2g}; transitions: {weighing.transitions:,})"
    dress(axes, title, f"weight, with its {100 * weighing.confidence:g}% interval")
    return figure
