"""Dynamic programming for the expected return (thesis §2.1), over one model or many at once."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning import limits
from tailwise.planning.chains import chain_values, dense_values
from tailwise.planning.mdp import MDP
from tailwise.planning.undiscounted import settling_policy

TOLERANCE = 1e-8
TIE = 1e-11
"""Scores that differ by less than this share of the largest are equal."""
CACHED_ENTRIES = 500_000
"""Dense models are solved in groups of this many probabilities, which stay in the cache."""
SWEEPS = 5
"""Sweeps between checks of how they converge."""
MOST_SWEEPS = 25
"""A dense linear solve costs about this many."""
WIDE_STATES = 2000
"""Past this many, ties that all go the same way can stall the sweeps."""

Backup = Callable[[int, np.ndarray], np.ndarray]
"""From a step and the next step's values, the value of each action."""
Choice = Callable[[int, np.ndarray], np.ndarray]
"""From a step and the value of each action, an action for each state."""


class Optimum(NamedTuple):
    values: np.ndarray
    """`([model,] state)`"""
    actions: np.ndarray
    """`([step,] [model,] state)`, with a step axis if there is a horizon."""


def optimum(
    mdp: MDP, discount: float, horizon: int | None = None, *, tolerance: float = TOLERANCE
) -> Optimum:
    """Each model's best expected return and actions, by the quickest method for the problem.

    The values are within `tolerance` of the optimal ones, or as near as float64 allows.

    >>> from tailwise.planning import from_arrays
    >>> stay_or_cash_in = from_arrays([[[1, 0], [0, 1]], [[0, 0], [0, 0]]], [[1, 5], [0, 0]])
    >>> optimum(stay_or_cash_in, discount=0.9).values.round(6).tolist()
    [10.0, 0.0]
    """
    limits.check_timing(discount, horizon)
    if horizon is not None:
        return backward_induction(mdp, discount, horizon)
    if discount == 1:
        return policy_iteration(mdp, discount)
    if not (mdp.dense and mdp.batched):
        return _iterate(mdp, discount, tolerance, sweeping=True)
    size = max(1, CACHED_ENTRIES // mdp.transitions[0].size)
    groups = (mdp[first : first + size] for first in range(0, mdp.models, size))
    solved = [_iterate(group, discount, tolerance, sweeping=True) for group in groups]
    return Optimum(*map(np.concatenate, zip(*solved, strict=True)))


def value_iteration(mdp: MDP, discount: float, *, tolerance: float = TOLERANCE) -> Optimum:
    """Repeat the Bellman backup until the values are known to within `tolerance`."""
    limits.check_discount(discount)
    if discount == 1:
        raise InputError("value iteration needs a discount below 1. Use policy iteration.")
    return _iterate(mdp, discount, tolerance, sweeping=False)


def policy_iteration(mdp: MDP, discount: float) -> Optimum:
    """Evaluate a policy exactly and improve it, until it no longer changes."""
    limits.check_discount(discount)
    actions = settling_policy(mdp) if discount == 1 else best_actions(mdp, mdp.rewards)
    seen = set()
    while True:
        values = chain_values(mdp.following(actions), discount)
        seen.add(hash(actions.tobytes()))
        better = best_actions(mdp, mdp.backup(values, discount), actions)
        if hash(better.tobytes()) in seen:  # rounding can make equal policies take turns
            return Optimum(values, actions)
        actions = better


def backward_induction(mdp: MDP, discount: float, horizon: int) -> Optimum:
    """The best actions at each of `horizon` steps, and the values at the first."""
    limits.check_timing(discount, horizon)
    return backwards(
        mdp,
        int(horizon),
        lambda _, values: mdp.backup(values, discount),
        lambda _, scores: best_actions(mdp, scores),
    )


def evaluate_policy(
    mdp: MDP, policy: Any, discount: float, horizon: int | None = None
) -> np.ndarray:
    """The expected return from each state of each model.

    `policy` holds an action's index for each ([model,] state), as integers, or probabilities for
    each ([model,] state, action), as floats.
    """
    limits.check_timing(discount, horizon)
    policy = checked_policy(mdp, policy)
    chain = mdp.mixing(policy) if policy.dtype.kind == "f" else mdp.following(policy)
    return evaluate_chain(chain, discount, horizon)


def evaluate_chain(chain: MDP, discount: float, horizon: int | None) -> np.ndarray:
    if horizon is None:
        return chain_values(chain, discount)
    return backward_induction(chain, discount, horizon).values


def checked_policy(mdp: MDP, policy: Any) -> np.ndarray:
    policy = np.asarray(policy)
    mixed = policy.dtype.kind == "f"
    shape = mdp.rewards.shape if mixed else mdp.rewards.shape[:-1]
    if policy.dtype.kind not in "fiu" or policy.shape not in (shape, shape[mdp.batched :]):
        raise InputError(
            f"a policy must be {mdp.states} integers, or floats of shape {mdp.allowed.shape}, "
            f"got {policy.dtype} of shape {policy.shape}."
        )
    if mixed:
        policy = np.where(mdp.allowed, policy, 0)  # a terminal state's may be 0 / 0
        fine = (policy >= 0).all(-1) & (np.abs(policy.sum(-1) - 1) < 1e-6)
    else:
        given, policy = policy, policy.clip(0, mdp.actions - 1).astype(np.intp)
        fine = (policy == given) & mdp.allowed[np.arange(mdp.states), policy]
    if not (fine | mdp.terminal).all():
        state = mdp.labels.states[(fine | mdp.terminal).argmin() % mdp.states]
        raise InputError(f"in state {state!r}, the policy must choose among the actions on offer.")
    return policy


def best_actions(mdp: MDP, scores: np.ndarray, current: np.ndarray | None = None) -> np.ndarray:
    """The best action on offer in each state. Ties go to the `current` one."""
    offered = scores + mdp.barrier
    best = offered.argmax(axis=-1)
    if current is None:
        return best
    top, kept = taken(offered, best), taken(offered, current)
    return np.where(top - kept > TIE * np.abs(top).max(axis=-1, keepdims=True), best, current)


def tied_for_best(scores: np.ndarray) -> np.ndarray:
    """The indices of the highest scores."""
    return np.flatnonzero(scores >= scores.max() - TIE * np.abs(scores).max())


def taken(scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The score of each state's action. Models may share their actions."""
    first = np.arange(0, scores.size, scores.shape[-1]).reshape(scores.shape[:-1])
    return scores.take(first + actions)


def backwards(
    mdp: MDP, steps: int, backup: Backup, choose: Choice, final: np.ndarray | None = None
) -> Optimum:
    """Go back from the `final` values, which are 0 by default, choosing actions at each step."""
    mend = "Shorten the horizon, or lower the discount."
    limits.check_size("steps × states", steps * mdp.models * mdp.states, limits.MOST_STAGED, mend)
    limits.check_size(
        "steps × transitions", steps * mdp.transitions.size, limits.MOST_BACKUPS, mend
    )
    values = np.zeros(mdp.rewards.shape[:-1]) if final is None else final
    stages = []
    for step in reversed(range(steps)):
        scores = backup(step, values)
        actions = choose(step, scores)
        values = taken(scores, actions)
        stages.append(actions.astype(np.min_scalar_type(mdp.actions)))
    return Optimum(values, np.array(stages[::-1]))


def _iterate(mdp: MDP, discount: float, tolerance: float, *, sweeping: bool) -> Optimum:
    """Value iteration, or with `sweeping` modified policy iteration, to MacQueen's bounds.

    The optimum lies between the last backup's least and greatest change, each carried on for
    ever. Those bounds close far sooner than the change itself vanishes.
    """
    if not tolerance > 0:
        raise InputError(f"tolerance must be above 0, got {tolerance!r}.")
    values, scores = np.zeros(mdp.rewards.shape[:-1]), mdp.rewards
    onward, restricted = discount / (1 - discount), not mdp.allowed.all()
    actions = np.full(values.shape, -1)
    for count in itertools.count(1):
        previous = actions
        actions = best_actions(mdp, scores) if restricted else scores.argmax(axis=-1)
        before, values = values, taken(scores, actions)
        change = values - before
        low, high = change.min(axis=-1, keepdims=True), change.max(axis=-1, keepdims=True)
        enough = max(tolerance / max(onward, 1), 2e-14 * np.abs(values).max())
        unsolved = (high - low)[..., 0] > enough
        if not unsolved.any():
            break
        if sweeping:
            # A policy deserves the more accuracy, the less it still changes.
            changed = np.mean(actions != previous)
            target = max((high - low).max() * changed / 2, enough / 2)
            if mdp.dense:
                due = bool(changed < 0.005 or count > 5)
            else:  # a solve can cost a thousand sweeps, so it comes late, and ever more seldom
                due = count > min(4 + mdp.states / 500, 255) and count.bit_count() == 1
            if changed:
                chain = mdp.following(actions)
            values = _roughly_evaluate(chain, discount, values, target, unsolved & due)
            if count == 2 and changed < 0.1 and mdp.states > WIDE_STATES:
                mdp = _untied(mdp, discount, enough / 8)  # a quarter of the tolerance at most
        scores = mdp.backup(values, discount)
    return Optimum(np.where(mdp.terminal, 0, values + onward * (low + high) / 2), actions)


def _untied(mdp: MDP, discount: float, most: float) -> MDP:
    """With rewards raised at random by a few roundings of a value, and by less than `most`.

    Far from any reward, all of a grid's actions tie. If every tie goes to the action that leads
    away, news of the reward travels one state a round, however many sweeps the round has.
    """
    size = min(1e-15 * np.abs(mdp.rewards).max() / (1 - discount), most)
    nudges = np.random.default_rng(0).uniform(0, size, mdp.allowed.shape)
    return dataclasses.replace(mdp, rewards=mdp.rewards + nudges * mdp.allowed)


def _roughly_evaluate(
    chain: MDP, discount: float, values: np.ndarray, target: float, solvable: np.ndarray
) -> np.ndarray:
    """Sweep until changes differ by less than `target`, while that looks likely to come soon.
    Otherwise solve exactly, for the models marked `solvable`."""
    spread = np.inf
    for left in reversed(range(MOST_SWEEPS // SWEEPS)):
        if chain.dense and 0 < solvable.mean() < SWEEPS / MOST_SWEEPS:
            break  # to solve these few costs less than to sweep them all
        for _ in range(SWEEPS):
            before, values = values, chain.backup(values, discount)[..., 0]
        earlier, spread = spread, np.ptp(values - before, axis=-1).max()
        if spread <= target:
            return values
        if chain.dense and spread * (spread / earlier) ** left > target:
            break
    if not solvable.any():
        return values
    if solvable.all() or not chain.dense:
        return chain_values(chain, discount)
    values[solvable] = dense_values(chain.transitions[solvable], chain.rewards[solvable], discount)
    return values
