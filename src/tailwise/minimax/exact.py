"""Cutting planes and double oracle: two ways to choose the priors that the agent answers.

Each answer's Bayesian regret is a lower bound on the minimax regret. The best mixture of the
answers so far, from a linear program, gives an upper bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from tailwise.minimax.histories import Tree
from tailwise.planning.limits import check_size

TRACE = 1e-12
"""Each model keeps this share of the prior, so that a policy plays well after ruling out others."""
MOST_TO_CUT = 32
"""Models. The rounds that cutting planes need grow faster than their number."""
WALKERS, WALK = 128, 24


class Bounds(NamedTuple):
    """What the rounds so far have shown."""

    asked: np.ndarray
    """(round, model): the priors."""
    answers: np.ndarray
    """(round, model): the regrets of their best responses."""
    weights: np.ndarray
    """The mixture of those whose worst regret is least."""
    dual: np.ndarray
    """The worst prior for an agent who has only those."""

    @property
    def regrets(self) -> np.ndarray:
        return self.weights @ self.answers

    @property
    def lower(self) -> float:
        return float(np.vecdot(self.asked, self.answers).max())

    @property
    def prior(self) -> np.ndarray:
        """The worst of those asked."""
        return self.asked[np.vecdot(self.asked, self.answers).argmax()]

    def within(self, tolerance: float) -> bool:
        """Whether the gap is at most this share of the regret."""
        return self.lower >= (1 - tolerance) * float(self.regrets.max())


Proposal = Callable[[Bounds], np.ndarray]


def narrow(
    tree: Tree, propose: Proposal, prior: np.ndarray, tolerance: float, rounds: int
) -> Bounds:
    """Answer `prior` and then each proposal, until the gap is a `tolerance` of the regret."""
    asked, answers = [], []
    while True:
        asked.append((1 - TRACE) * prior + TRACE / len(prior))
        answers.append(tree.regrets(tree.best_response(asked[-1])))
        bounds = Bounds(np.array(asked), np.array(answers), *_equilibrium(np.array(answers)))
        if bounds.within(tolerance) or len(asked) == rounds:
            return bounds
        prior = propose(bounds)


def double_oracle(bounds: Bounds) -> np.ndarray:
    """The program's dual prior. It leaps between corners, so while the answers still bring the
    upper bound down, go only part of the way to it from the worst prior yet."""
    return (0.7 * bounds.prior + 0.3 * bounds.dual) if bounds.weights[-1] > 0 else bounds.dual


class CuttingPlanes:
    """The centroid of the priors that no answer has ruled out, from walkers spread over them."""

    def __init__(self, models: int, random: np.random.Generator) -> None:
        mend = "Use the method double-oracle."
        check_size("for cutting planes, the number of models", models, MOST_TO_CUT, mend)
        self._random = random
        self._walkers = random.dirichlet(np.ones(models), WALKERS)

    def __call__(self, bounds: Bounds) -> np.ndarray:
        random, before = self._random, self._walkers
        count, models = before.shape
        # A prior is worse than one asked only if that one's answer does worse under it.
        cuts = bounds.answers - np.vecdot(bounds.asked, bounds.answers)[:, None]
        walls, height = np.vstack([np.eye(models), cuts]).T, before @ cuts[-1]
        walkers = before[random.choice(np.flatnonzero(height >= min(0, height.max())), count)]
        # Hit-and-run. Directions follow the last region's shape, so a thin one is no obstacle.
        shape = np.linalg.qr(before - before.mean(axis=0), mode="r")
        for _ in range(WALK):
            direction = random.standard_normal((count, models)) @ shape
            direction -= direction.mean(axis=1, keepdims=True)
            closing = -(direction @ walls) / (walkers @ walls).clip(1e-200)
            ahead, behind = closing.max(axis=1).clip(1e-9), closing.min(axis=1).clip(None, -1e-9)
            walkers = (walkers + random.uniform(1 / behind, 1 / ahead)[:, None] * direction).clip(0)
        self._walkers = walkers / walkers.sum(axis=1, keepdims=True)
        return self._walkers.mean(axis=0)


def _equilibrium(regrets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mixture of rows whose largest entry is least, and the mixture of columns against it."""
    rows, models = regrets.shape
    scale = max(regrets.max(axis=1).min(), 1e-9 * regrets.max(), 1e-300)
    solved = linprog(
        np.append(np.zeros(rows), 1),
        np.column_stack([regrets.T / scale, -np.ones(models)]),
        np.zeros(models),
        [np.append(np.ones(rows), 0)],
        [1],
        bounds=[(0, None)] * rows + [(None, None)],
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    weights, dual = solved.x[:-1].clip(0), (-solved.ineqlin.marginals).clip(0)
    return weights / weights.sum(), dual / dual.sum()
