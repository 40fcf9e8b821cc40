"""Regret curves of bandit rules."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tailwise.agents.bandits.regret import Regret
from tailwise.reports.plotting import dress, two_panels


def plot_regret(curves: Mapping[str, Regret]) -> Figure:
    """Each rule's mean regret with its interval, and how its runs differ at the end."""
    figure, left, right = two_panels()
    lines = []
    for curve in curves.values():
        lines += left.plot(curve.pulls, curve.mean)
        colour = lines[-1].get_color()
        left.fill_between(curve.pulls, *curve.interval(), color=colour, alpha=0.25, lw=0)
        right.ecdf(curve.runs[-1], color=colour)
    risks = ", ".join(dict.fromkeys(str(curve.risk) for curve in curves.values()))
    dress(left, f"Regret in the {risks:.40} of a reward, with 95% intervals", "pulls")
    dress(right, "Share of runs at or below a regret", "regret after the last pull")
    left.set_xlim(0, np.max([curve.pulls[-1] for curve in curves.values()]))
    left.set_ylim(bottom=0)
    left.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    right.set_xlim(left=0)
    right.set_ylim(0, 1.02)
    right.yaxis.set_major_formatter(PercentFormatter(1))
    legend = figure.legend(lines, list(curves), loc="outside lower left", ncols=4, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
