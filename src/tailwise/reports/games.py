"""A game's solution, for a terminal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Group
from rich.table import Table
from rich.text import Text

from tailwise.games import Solution
from tailwise.reports.tabulating import text_table

MOST_PROFILES = 40
SHOWN_AS_0 = 1e-5
"""The share of the stakes below which a utility is only the solver's noise."""


def solution_report(solution: Solution) -> Group:
    """The policies, the distribution of utility, each player's figures, and the verdict."""
    bound = "" if solution.exact else "at least "
    welfare = _without_noise(solution.welfare, solution.game.stakes.min())
    totals = f"welfare {welfare:.4g}, exploitability {bound}{solution.exploitability:.3g}"
    return Group(
        *(_policy(solution, player) for player in range(solution.game.players)),
        _utilities(solution),
        _players(solution),
        Text(totals),
        Text(solution.verdict, "bold" if solution.status == "converged" else "bold red"),
    )


def _policy(solution: Solution, player: int) -> Table:
    names, policy = solution.game.names, solution.policies[player]
    axes = [names.types[player], names.states][: policy.ndim - 1]
    rows = (
        [*_labels(axes, index), *(f"{chance:.3f}" for chance in policy[index])]
        for index in np.ndindex(policy.shape[:-1])
    )
    labels = [f"{names.players[player]}'s type", "state"][: len(axes)]
    return text_table([*labels, *names.actions[player]], rows, words=len(labels))


def _utilities(solution: Solution) -> Table:
    names, prior = solution.game.names, solution.game.prior
    utilities = _without_noise(np.moveaxis(solution.utilities, 0, -1), solution.game.stakes)
    possible = [tuple(index) for index in np.argwhere(prior > 0)]
    rows = (
        [
            ", ".join(_labels(names.types, index)),
            *(f"{figure:.4g}" for figure in (prior[index], *utilities[index])),
        ]
        for index in possible[:MOST_PROFILES]
    )
    table = text_table(
        ["types", "prior", *(f"{name}'s utility" for name in names.players)], rows, words=1
    )
    if len(possible) > MOST_PROFILES:
        table.caption = f"{MOST_PROFILES} of {len(possible):,} profiles; --json has them all"
    return table


def _players(solution: Solution) -> Table:
    values, means = _without_noise([solution.values, solution.means], solution.game.stakes)
    figures = zip(values, means, solution.gains, strict=True)
    rows = (
        [name, str(risk), f"{value:.4g}", f"{mean:.4g}", f"{gain:.3g}"]
        for name, risk, (value, mean, gain) in zip(
            solution.game.names.players, solution.risks, figures, strict=True
        )
    )
    return text_table(["player", "risk", "value", "mean", "gain by deviating"], rows, words=2)


def _without_noise(utilities: ArrayLike, stakes: np.ndarray) -> np.ndarray:
    return np.where(np.abs(utilities) > SHOWN_AS_0 * stakes, utilities, 0)


def _labels(axes: Sequence[Sequence[str]], index: Sequence[int]) -> list[str]:
    return [labels[position] for labels, position in zip(axes, index, strict=True)]
