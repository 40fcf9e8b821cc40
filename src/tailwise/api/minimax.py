"""`solve_minimax`: the adaptive policy whose worst regret over a set of models is least."""

import warnings
from pathlib import Path
from typing import Any

from tailwise import minimax, planning
from tailwise.api.outputs import check_outputs, save_plot
from tailwise.minimax import MinimaxSolution
from tailwise.minimax.solutions import ROUNDS
from tailwise.planning import MDP


def solve_minimax(
    models: str | Path | MDP,
    horizon: int,
    discount: float = 1.0,
    *,
    start: Any = None,
    method: str = "auto",
    rounds: int | None = None,
    seed: int = 0,
    encoding: str | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
) -> MinimaxSolution:
    """Find the worst prior over `models`, and the policy for `horizon` steps that meets it.

    `method` is `double-oracle`, `cutting-planes` or `descent-ascent`. By default it is the first if
    the tree of histories fits, and otherwise the last, with a warning. `out` and `plot` name files
    for the policy and for a picture of its regrets.
    """
    check_outputs(models, out, plot)
    mdp = models if isinstance(models, MDP) else planning.read_mdp(models, encoding=encoding)
    problem = minimax.Problem.of(mdp, horizon, discount, start)
    if mdp.weights is not None:
        warnings.warn("the models' weights have no effect: minimax finds the worst.", stacklevel=2)
    rounds = ROUNDS if rounds is None else rounds
    solution = minimax.minimax_policy(problem, method, rounds=rounds, seed=seed)
    if out is not None:
        minimax.save_policy(solution.policy, out)
    if plot is not None:
        from tailwise.reports.minimax_plots import plot_minimax

        save_plot(plot_minimax(solution), plot)
    return solution
