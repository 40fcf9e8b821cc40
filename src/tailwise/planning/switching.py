"""Improving on ERSBI for one start, by a local search on the exact objective.

ERSBI scores each state by itself, and an action by one use of it. So it can miss an action that
pays only if it is kept up, or one that matters only in the models that are worst for the start.
"""

import dataclasses

import numpy as np

from tailwise.planning.dynamic import TIE, best_actions, optimum, taken, tied_for_best
from tailwise.planning.epistemic import over_models
from tailwise.planning.mdp import MDP
from tailwise.planning.policy import TabularPolicy, values_from
from tailwise.risk import RiskMeasure

MOST_WORK = 100_000_000
"""Models × states² × (states + 5 × actions). Larger problems are left as they are."""
RESTARTS = 4
SWITCHES = 20
"""The most in one search at the largest size. Smaller problems get more in proportion."""


def improved(models: MDP, policy: TabularPolicy, risk: RiskMeasure) -> TabularPolicy:
    """The best of a policy and the optima of the models in which it does worst, each after
    switching single actions while that helps. With a horizon, nothing is switched."""
    work = models.models * models.states**2 * (models.states + 5 * models.actions)
    if work > MOST_WORK or (policy.discount == 1 and policy.horizon is None):
        return policy

    def values(candidate: TabularPolicy) -> np.ndarray:
        return values_from(models, candidate)[:, policy.start]

    found = [policy]
    for model in np.argsort(values(policy))[:RESTARTS]:
        own = optimum(models[int(model)], policy.discount, policy.horizon)
        found.append(dataclasses.replace(policy, actions=np.atleast_2d(own.actions)))
    if policy.horizon is None:
        most = min(models.allowed.size, SWITCHES * MOST_WORK // work)
        found = [_switched(models, candidate, risk, policy.actions[0], most) for candidate in found]
    scores = np.array([over_models(models, risk, values(candidate)) for candidate in found])
    return found[tied_for_best(scores)[0]]


def _switched(
    models: MDP, policy: TabularPolicy, risk: RiskMeasure, elsewhere: np.ndarray, most: int
) -> TabularPolicy:
    """Make the best single switch until none gains. A switch changes one row of each model's
    linear system, so Sherman and Morrison's formula gives every switch's exact effect at once.

    States that the start never leads to get the actions in `elsewhere`.
    """
    transitions, states = models.to_dense(), np.arange(models.states)
    actions, discount, start = policy.actions[0].copy(), policy.discount, policy.start
    for _ in range(most):
        visits = np.linalg.inv(np.eye(models.states) - discount * transitions[:, states, actions])
        values = np.einsum("mst,mt->ms", visits, taken(models.rewards, actions))
        returning = discount * np.einsum("msat,mts->msa", transitions, visits)
        gain = models.backup(values, discount) - values[..., None]
        gain /= 1 - returning + taken(returning, actions)[..., None]
        after = values[:, start, None, None] + visits[:, start, :, None] * gain
        scores = over_models(models, risk, after)
        better = best_actions(models, scores, actions)
        if np.array_equal(better, actions):
            actions = np.where(visits[:, start].max(axis=0) > TIE, actions, elsewhere)
            break
        state = np.argmax(np.where(better != actions, taken(scores, better), -np.inf))
        actions[state] = better[state]
    return dataclasses.replace(policy, actions=actions[None])
