"""The tree of histories, merged where they say the same, and Bayes-optimal play on it.

A history matters only through its last state and the ratios of its likelihoods in the models. No
prior enters those, so the tree is built once, and each best response is one sweep of products.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tailwise.minimax.policies import Mixture
from tailwise.minimax.problem import Problem

MOST_CELLS = 60_000_000
"""(Branches + histories × actions) × (models + `BOOKKEEPING`), over all the steps."""
BOOKKEEPING = 6
UNIT = 2.0**-40
"""Log-likelihoods are whole numbers of this, so that their sums are equal in any order."""
IMPOSSIBLE = 1 - 2**61
"""Stands for the logarithm of 0. It is odd, so that it changes every bit of a hash."""


class Layer(NamedTuple):
    """The histories of one step. A history's likelihoods are scaled so that the largest is 1."""

    state: np.ndarray
    cost: np.ndarray
    """(model, history * actions + action): likelihood × discounted loss."""
    onward: sparse.csr_array
    """For each history and action, an entry for each event: the next history, and the factor
    that its scaling took out. The last column takes the events after which nothing follows."""


class Tree(NamedTuple):
    problem: Problem
    layers: list[Layer]

    @classmethod
    def of(cls, problem: Problem) -> "Tree":
        """As many steps as fit in `MOST_CELLS`. A tree that is not `whole` counts only the regret
        of its own steps, as if the model were then revealed."""
        mdp, events = problem.mdp, problem.events
        evidence = np.rint(events.log_likelihood / UNIT).clip(IMPOSSIBLE).astype(np.int64)
        state, logs = np.array([problem.start]), np.zeros((mdp.models, 1), np.int64)
        room = MOST_CELLS // (mdp.models + BOOKKEEPING)
        layers: list[Layer] = []
        for step, losses in enumerate(problem.losses):
            cost = losses.take(state, axis=1)
            cost *= problem.discount**step * np.exp(logs * UNIT)[..., None]
            rows = (state[:, None] * mdp.actions + np.arange(mdp.actions)).ravel()
            sizes = events.first[rows + 1] - events.first[rows]
            room -= len(rows) + sizes.sum()
            nowhere = sparse.csr_array((len(rows), 1))
            layers.append(Layer(state, cost.reshape(mdp.models, -1), nowhere))
            if step + 1 == problem.horizon or room < 0:
                break
            onward, state, logs = _branch(problem, evidence, logs, rows, sizes)
            if len(state) * mdp.actions > room:
                break
            layers[-1] = layers[-1]._replace(onward=onward)
        return cls(problem, layers)

    @property
    def whole(self) -> bool:
        return len(self.layers) == self.problem.horizon

    def best_response(self, prior: np.ndarray) -> list[np.ndarray]:
        """The Bayes-optimal action after each history of each step."""
        mdp, ahead, chosen = self.problem.mdp, np.zeros(1), []
        restricted = not mdp.allowed.all()
        for state, cost, onward in reversed(self.layers):
            scores = (prior @ cost + onward @ ahead).reshape(len(state), mdp.actions)
            actions = (scores - mdp.barrier[state] if restricted else scores).argmin(axis=1)
            ahead = np.append(scores[np.arange(len(state)), actions], 0)
            chosen.append(actions)
        return chosen[::-1]

    def regrets(self, chosen: list[np.ndarray]) -> np.ndarray:
        """The regret of those actions in each model."""
        total, reach = np.zeros(self.problem.mdp.models), np.ones(1)
        for (_, cost, onward), actions in zip(self.layers, chosen, strict=True):
            reached = np.flatnonzero(reach)
            rows, reach = reached * self.problem.mdp.actions + actions[reached], reach[reached]
            total += cost[:, rows] @ reach
            reach = (reach @ onward[rows])[:-1]
        return total

    def mixture(self, weights: np.ndarray, priors: np.ndarray) -> Mixture:
        """The best responses to `priors` as one policy, with only the histories that they reach."""
        roots, actions, sizes, follows, count = [], [], [], [], 0
        for prior in priors:
            roots.append(count)
            reached = np.zeros(1, np.intp)
            for layer, chosen in zip(self.layers, self.best_response(prior), strict=True):
                branches = layer.onward[reached * self.problem.mdp.actions + chosen[reached]]
                actions.append(chosen[reached])
                count += len(reached)
                going = branches.indices < branches.shape[1] - 1
                reached = np.unique(branches.indices[going])
                sizes.append(np.diff(branches.indptr))
                follows.append(np.where(going, count + reached.searchsorted(branches.indices), -1))
        first = np.append(0, np.concatenate(sizes).cumsum())
        nodes = (np.concatenate(actions), first, np.concatenate(follows))
        return Mixture(self.problem, weights, np.array(roots), *nodes)


def _branch(
    problem: Problem, evidence: np.ndarray, logs: np.ndarray, rows: np.ndarray, sizes: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Every event after every history and action, and the distinct histories that they make."""
    mdp, events, first = problem.mdp, problem.events, np.append(0, sizes.cumsum())
    event = np.arange(first[-1]) + (events.first[rows] - first[:-1]).repeat(sizes)
    logs = logs.repeat(sizes.reshape(-1, mdp.actions).sum(axis=1), axis=1)
    logs += evidence.take(event, axis=1)
    top, state = logs.max(axis=0), events.next_state[event]
    going = np.flatnonzero((top > IMPOSSIBLE) & ~mdp.terminal[state])
    ruled_out = logs <= IMPOSSIBLE
    logs -= top
    np.putmask(logs, ruled_out, IMPOSSIBLE)

    # Sorting one 64-bit hash of each history is many times quicker than sorting its statistics.
    salt = np.random.default_rng(0).integers(2**63, size=mdp.models + 1) | 1
    hashes = np.einsum("m,me->e", salt[1:], logs) + salt[0] * state
    _, kept, merged = np.unique(hashes[going], return_index=True, return_inverse=True)
    following = np.full(len(event), len(kept))
    following[going] = merged
    onward = sparse.csr_array((np.exp(top * UNIT), following, first), (len(rows), len(kept) + 1))
    return onward, state[going[kept]], logs.take(going[kept], axis=1)
