"""One policy for a weighted set of MDPs: ERSBI (thesis Algorithm 2), or with the mean MMBI."""

import contextlib
from typing import Any

import numpy as np

from tailwise.planning.chains import UnboundedError, chain_values
from tailwise.planning.dynamic import Optimum, backwards, best_actions, optimum, tied_for_best
from tailwise.planning.mdp import MDP
from tailwise.risk import RiskMeasure, parse_risk

MOST_ROUNDS = 20
PATIENCE = 3
"""Rounds in a row that may pass without a gain: in a large model, a cycle is seldom exact."""


def ersbi(
    models: MDP,
    discount: float,
    epistemic_risk: RiskMeasure | str = "mean",
    *,
    horizon: int | None = None,
    start: int | None = None,
    tolerance: float = 0.0,
) -> Optimum:
    """Actions that all the models share, and each model's exact values under them.

    An action's score is the risk, over the models, of its value in each. That is a heuristic, and
    can cycle. So of the policies met, beginning with the mean MDP's, this returns the one whose
    values have the best risk: at the state with index `start`, or else averaged over the states.
    With a `tolerance`, the values may be out by that much.
    """
    models.check_is_set("epistemic risk")
    risk = parse_risk(epistemic_risk)
    plain = optimum(models.averaged(), discount, horizon).actions
    if horizon is None:
        found = _improvements(models, discount, risk, plain, tolerance)
    else:
        found = [
            backwards(models, int(horizon), lambda _, values: models.backup(values, discount), rule)
            for rule in (
                lambda step, _: plain[step],
                lambda step, scores: shared_actions(models, scores, risk, plain[step]),
            )
        ]
    judged = slice(None) if start is None else [start]
    scores = np.array([over_models(models, risk, each.values[:, judged]).mean() for each in found])
    # Of equals take the last, which is also cautious in states that the start never leads to.
    return found[tied_for_best(scores)[-1]]


def over_models(models: MDP, risk: RiskMeasure, values: np.ndarray) -> Any:
    """The risk along the first axis, under the models' weights."""
    return risk.score(values, models.masses.reshape(-1, *[1] * (values.ndim - 1)))


def shared_actions(
    models: MDP, scores: np.ndarray, risk: RiskMeasure, current: np.ndarray
) -> np.ndarray:
    return best_actions(models, over_models(models, risk, scores), current)


def _improvements(
    models: MDP, discount: float, risk: RiskMeasure, actions: np.ndarray, tolerance: float
) -> list[Optimum]:
    """Policies up to the first that repeats. Evaluating each exactly, in place of one backup at a
    time, leaves the algorithm's fixed points as they are and takes far fewer rounds."""
    found = [Optimum(chain_values(models.following(actions), discount, tolerance), actions)]
    overall = [over_models(models, risk, found[0].values).mean()]
    with contextlib.suppress(UnboundedError):  # at discount 1, a policy may not end in some model
        while len(found) < min(MOST_ROUNDS, int(np.argmax(overall)) + 1 + PATIENCE):
            scores = models.backup(found[-1].values, discount)
            actions = shared_actions(models, scores, risk, actions)
            if any(np.array_equal(actions, earlier.actions) for earlier in found):
                break
            values = chain_values(models.following(actions), discount, tolerance, found[-1].values)
            found.append(Optimum(values, actions))
            overall.append(over_models(models, risk, values).mean())
    return found
