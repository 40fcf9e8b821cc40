"""`solve`: the best policy for one MDP, or for several weighted models."""

import warnings
from pathlib import Path
from typing import Any

from tailwise import planning
from tailwise.api.outputs import check_outputs, save_plot
from tailwise.planning import MDP, Solution
from tailwise.risk import Mean, RiskMeasure, parse_risk


def solve(
    mdp: str | Path | MDP,
    discount: float,
    horizon: int | None = None,
    *,
    start: Any = None,
    risk: str | RiskMeasure = "mean",
    epistemic_risk: str | RiskMeasure = "mean",
    weights: Any = None,
    encoding: str | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
) -> Solution:
    """Maximise the `risk` of the whole discounted return from the state labelled `start`.

    Over several models, maximise the `epistemic_risk` of that. `weights` replace the models' own.
    `out` and `plot` name files for the policy and for a picture of its returns.
    """
    risk, epistemic_risk = parse_risk(risk), parse_risk(epistemic_risk)
    check_outputs(mdp, out, plot)
    models = mdp if isinstance(mdp, MDP) else planning.read_mdp(mdp, encoding=encoding)
    models = planning.weighted(models, weights)
    if models.models == 1 and epistemic_risk != Mean():
        warnings.warn("with only one model, epistemic risk has no effect.", stacklevel=2)
    solution = planning.best_policy(
        models[0] if models.batched and models.models == 1 else models,
        discount,
        horizon,
        start=start,
        risk=risk,
        epistemic_risk=epistemic_risk,
    )
    if out is not None:
        planning.save_policy(solution.policy, out)
    if plot is not None:
        from tailwise.reports.planning_plots import plot_solution

        save_plot(plot_solution(solution), plot)
    return solution
