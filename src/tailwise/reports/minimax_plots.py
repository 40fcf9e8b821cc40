"""A picture of what `minimax` found."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tailwise.minimax import MinimaxSolution
from tailwise.reports.minimax_tables import telling_models
from tailwise.reports.plotting import CHOSEN, NEUTRAL, PALE, dress, name_rows, two_panels


def plot_minimax(solution: MinimaxSolution) -> Figure:
    """The worst prior, beside the policy's regret in each model."""
    figure, left, right = two_panels()
    shown, models = telling_models(solution), solution.policy.problem.mdp.labels.models
    rows, names = np.arange(len(shown)), [models[model] for model in shown]
    left.barh(rows, solution.prior[shown], color=PALE)
    left.xaxis.set_major_formatter(PercentFormatter(1))
    some = "" if len(shown) == len(models) else f", in {len(shown)} of the {len(models)} models"
    dress(left, f"The worst prior{some}", "probability")

    if solution.uniform_regrets is not None:
        label = "the best policy for a uniform prior"
        right.plot(solution.uniform_regrets[shown], rows, "x", color=NEUTRAL, label=label)
    errors = None if solution.errors is None else 1.96 * solution.errors[shown]
    right.errorbar(solution.regrets[shown], rows, None, errors, "o", c=CHOSEN, label="this policy")
    right.axvline(solution.lower_bound, c=CHOSEN, ls="--", lw=1, label="no worst case is lower")
    right.set_xlim(left=0)
    title = "Estimated regret, with 95% intervals" if solution.estimated else "Regret"
    dress(right, title, "return given up against the model's best")
    for axes in (left, right):
        name_rows(axes, names)
    figure.legend(loc="outside lower right", ncols=3, frameon=False)
    return figure
