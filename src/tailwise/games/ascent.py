"""Policy gradient ascent on softmax policies, for a batch at once."""

from collections.abc import Callable

import numpy as np

from tailwise.games.decision import Decision, Policies, by_profile, softmax
from tailwise.games.weights import weights
from tailwise.risk import RiskMeasure

Slope = Callable[[Policies], tuple[np.ndarray, list[np.ndarray]]]
"""The objective of some policies, and the direction in which to move each one's logits."""
LOWEST_LOGIT, LONGEST_MOVE = -20.0, 3.0
REVIVAL = 0.01
"""Added to every probability at the start, since a softmax cannot move off 0."""


def slope(
    decision: Decision, risk: RiskMeasure, policy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The objective, and its natural gradient with respect to the policy's logits."""
    outcome = decision.play(policy)
    utilities = by_profile(outcome.utilities)
    tail = weights(risk, utilities, decision.masses).reshape(outcome.utilities.shape)
    reach = (decision.prior[:, :, None] * outcome.visits).sum(1)[:, :, None]
    gradient = outcome.gradient(tail[:, :, None] * outcome.visits) / (reach + 1e-9)
    return risk.score(utilities, decision.masses), gradient


def climb(objective: Slope, start: Policies, steps: int, last_step: float) -> Policies:
    """The best policies met on the way up, the start included.

    A step is measured in the Fisher metric, so the payoffs' unit is of no account. Steps shrink
    steadily, from 1 to `last_step`, which also settles them on a kink such as CVaR's.
    """
    best, highest = start, objective(start)[0]
    logits = [np.log(policy + REVIVAL) for policy in start]
    for length in np.geomspace(1, last_step, steps):
        policies = [softmax(part) for part in logits]
        value, gradients = objective(policies)
        best = [np.where(value > highest, *pair) for pair in zip(policies, best, strict=True)]
        highest = np.maximum(value, highest)
        squares = [(p * g**2).sum((0, 1, 2)) for p, g in zip(policies, gradients, strict=True)]
        rate = length / (np.sqrt(sum(squares)) + 1e-150)
        logits = [_moved(part, rate * g) for part, g in zip(logits, gradients, strict=True)]
    return best


def improve(
    decision: Decision, risk: RiskMeasure, policy: np.ndarray, steps: int, last_step: float
) -> np.ndarray:
    """`climb`, for one player's own objective."""

    def objective(policies: Policies) -> tuple[np.ndarray, list[np.ndarray]]:
        value, gradient = slope(decision, risk, policies[0])
        return value, [gradient]

    return climb(objective, [policy], steps, last_step)[0]


def _moved(logits: np.ndarray, move: np.ndarray) -> np.ndarray:
    logits = logits + move.clip(-LONGEST_MOVE, LONGEST_MOVE)
    return np.maximum(logits - logits.max(2, keepdims=True), LOWEST_LOGIT)
