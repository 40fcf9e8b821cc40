"""CVaR of the whole return, with the remaining budget as an extra state (Bäuerle and Ott).

CVaR is the maximum over targets `b` of `b - E[(b - return)⁺] / level`. The least expected shortfall
has a Bellman equation, in which the budget becomes `(b - reward) / discount` at each step.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from tailwise.planning.dynamic import taken
from tailwise.planning.limits import MOST_STAGED, check_size, steps_that_matter
from tailwise.planning.mdp import MDP
from tailwise.planning.policy import Budget, TabularPolicy, values_from
from tailwise.planning.returns import NEGLIGIBLE

FEWEST_BUDGETS, MOST_BUDGETS = 200, 4000
USUAL_WORK, MOST_WORK = 400_000_000, 10_000_000_000
"""Steps × outcomes × budgets."""
MOST_LINKS = 10_000_000
"""Outcomes × budgets."""
TIE_BREAK = 1e-7
"""The weight of the mean, which decides where the target is safe whatever the action."""


def optimise_cvar(mdp: MDP, neutral: TabularPolicy, level: float) -> TabularPolicy:
    """The best policy on a grid of budgets, given the best policy for the mean, which takes over
    once the rest of the return is negligible."""
    steps = steps_that_matter(neutral.discount, neutral.horizon, NEGLIGIBLE)
    points = affordable_points(mdp, steps)
    final = values_from(mdp, neutral, steps)
    low, high = _budget_range(mdp, neutral, steps, final, rare=level / steps / 10)
    spacing = np.maximum(high - low, 1e-9 * (np.abs([low, high]).max() or 1)) / (points - 1)
    budgets = low[:, None] + spacing[:, None] * np.arange(points)
    ahead, constant = _backup_operator(mdp, budgets, spacing, neutral.discount)

    shortfall = np.maximum(budgets - final[:, None], 0) - TIE_BREAK * final[:, None]
    actions = np.empty((steps, *budgets.shape), np.min_scalar_type(mdp.actions))
    for step in reversed(range(steps)):
        scores = (ahead @ shortfall.ravel()).reshape(constant.shape) + constant
        actions[step] = scores.argmin(axis=-1)
        shortfall = taken(scores, actions[step])
    targets = budgets[neutral.start]
    target = targets[np.argmax(targets - shortfall[neutral.start] / level)]
    return dataclasses.replace(neutral, budget=Budget(float(target), low, spacing, actions))


def affordable_points(mdp: MDP, steps: int) -> int:
    """As many budgets as a second or two allows. Refuses a problem too large for the fewest."""
    outcomes = len(mdp.outcomes.reward)
    room = min(MOST_LINKS, MOST_WORK / steps, MOST_STAGED / steps * outcomes / mdp.states)
    mend = "Shorten the horizon, or use evar, which is close to it."
    check_size("for CVaR, the number of outcomes", outcomes, room / FEWEST_BUDGETS, mend)
    return int(np.clip(min(room / 2, USUAL_WORK / steps) / outcomes, FEWEST_BUDGETS, MOST_BUDGETS))


def _budget_range(
    mdp: MDP, neutral: TabularPolicy, steps: int, final: np.ndarray, rare: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's worst and best return under the neutral policy, from any step.

    For a budget below these the policy is safe, and above them it falls short whatever happens.
    Either way it is optimal, so the grid need not reach further. Outcomes whose probabilities
    total less than `rare` do not count here, or one freak disaster would make the grid coarse.
    """
    first, next_state, probability, reward = mdp.outcomes
    common = probability * np.diff(first)[mdp.outcomes.rows] > rare
    ends = []
    for ignored, further in ((np.inf, np.minimum), (-np.inf, np.maximum)):
        end = values = final
        for step in reversed(range(steps)):
            outcome = np.where(common, reward + neutral.discount * values[next_state], ignored)
            scores = further.reduceat(outcome, first[:-1]).reshape(mdp.rewards.shape)
            values = taken(scores, neutral.stage(step))
            end = further(end, values)
        ends.append(end)
    return ends[0], ends[1]


def _backup_operator(
    mdp: MDP, budgets: np.ndarray, spacing: np.ndarray, discount: float
) -> tuple[Any, np.ndarray]:
    """The shortfall of each (state, budget, action), as an affine map of the next step's.

    Between budgets it is interpolated, below them it is flat, and above them it has slope 1.
    """
    _, next_state, probability, reward = (part[:, None] for part in mdp.outcomes)
    (state, action), points = np.divmod(mdp.outcomes.rows, mdp.actions), budgets.shape[-1]
    owed, step = (budgets[state] - reward) / max(discount, 1e-12), spacing[next_state]
    place = (owed - budgets[next_state, 0]) / step
    beyond = np.maximum(place - (points - 1), 0) * step
    below = place.clip(0, points - 2).astype(np.int32)
    upper_share, weight = (place - below).clip(0, 1), max(discount, 1e-12) * probability

    rows = (state[:, None] * points + np.arange(points)) * mdp.actions + action[:, None]
    rows, columns = (x.astype(np.int32).ravel() for x in (rows, next_state * points + below))
    shares = np.append(weight * (1 - upper_share), weight * upper_share)
    ahead = sparse.csr_array(
        (shares, (np.tile(rows, 2), np.append(columns, columns + 1))),
        shape=(budgets.size * mdp.actions, budgets.size),
    )
    constant = np.bincount(rows, (weight * beyond).ravel()).reshape(*budgets.shape, -1)
    return ahead, constant - (TIE_BREAK * mdp.rewards + mdp.barrier)[:, None]
