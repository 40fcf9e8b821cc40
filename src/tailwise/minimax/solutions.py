"""The worst prior over a finite set of MDPs, the policy that meets it, and how sure they are."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from scipy.special import ndtri

from tailwise.errors import InputError, check_whole, checked_seed, suggestion
from tailwise.minimax.exact import CuttingPlanes, double_oracle, narrow
from tailwise.minimax.histories import Tree
from tailwise.minimax.policies import FinitePolicy, Mixture
from tailwise.minimax.problem import Problem
from tailwise.planning.limits import TooLargeError, check_size, steps_that_matter
from tailwise.risk import Interval

METHODS = ("auto", "double-oracle", "cutting-planes", "descent-ascent")
TOLERANCE = 1e-6
"""The exact methods stop when the gap is this share of the regret."""
ROUNDS = 600
BOUNDING_ROUNDS = 40
"""Of double oracle, for the lower bound that goes with descent-ascent."""
MOST_SAMPLED = 1_000_000
"""Steps × (models × actions + 100) for descent-ascent."""


@dataclasses.dataclass(frozen=True, eq=False)
class MinimaxSolution:
    policy: FinitePolicy
    method: str
    prior: np.ndarray
    """The worst found."""
    regrets: np.ndarray
    """The policy's, in each model."""
    lower_bound: float
    """No policy's worst regret is less. This is exact for every method."""
    errors: np.ndarray | None = None
    """The standard errors of `regrets`, if they are estimates."""
    uniform_regrets: np.ndarray | None = None
    """Those of the best response to the uniform prior, if the whole tree fits."""

    @property
    def regret(self) -> float:
        """The policy's regret in its worst model."""
        return float(self.regrets.max())

    @property
    def gap(self) -> float:
        """The most by which another policy's worst regret can be less."""
        return max(self.regret - self.lower_bound, 0.0)

    @property
    def estimated(self) -> bool:
        return self.errors is not None

    @property
    def interval(self) -> Interval:
        """At 95% for `regret`, from intervals that hold in all the models at once."""
        errors = 0 if self.errors is None else self.errors
        margin = ndtri(1 - 0.025 / len(self.regrets)) * errors
        return Interval(*(max(float((self.regrets + m).max()), 0.0) for m in (-margin, margin)))

    def summary(self) -> dict[str, Any]:
        problem, uniform = self.policy.problem, self.uniform_regrets
        labels = problem.mdp.labels
        by_model = {"prior": self.prior, "regrets": self.regrets, "optimal": problem.optimal}
        return {
            "regret": self.regret,
            "gap": self.gap,
            "lower_bound": self.lower_bound,
            "estimated": self.estimated,
            "interval": self.interval.summary(),
            "method": self.method,
            "start": labels.states[problem.start],
            "uniform_regret": None if uniform is None else float(uniform.max()),
        } | {key: dict(zip(labels.models, x.tolist(), strict=True)) for key, x in by_model.items()}


def bayes_optimal(problem: Problem, prior: Any = None) -> tuple[Mixture, np.ndarray]:
    """The adaptive policy of least Bayesian regret under a prior, and its regret in each model."""
    shares, tree = problem.prior(prior), Tree.of(problem)
    if not tree.whole:
        raise TooLargeError(f"{_too_large(tree)} Shorten the horizon.")
    bounds = narrow(tree, double_oracle, shares, TOLERANCE, rounds=1)
    return tree.mixture(bounds.weights, bounds.asked), bounds.regrets


def minimax_policy(
    problem: Problem, method: str = "auto", *, rounds: int = ROUNDS, seed: int = 0
) -> MinimaxSolution:
    """Minimise the worst regret over the models.

    `auto` is double oracle if the tree of histories fits, and otherwise descent-ascent.
    """
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}. {suggestion(str(method), METHODS)}")
    check_whole("rounds", rounds, 1, 100_000)
    seed, planes = checked_seed(seed), method == "cutting-planes"
    random = np.random.default_rng(seed)
    propose = CuttingPlanes(problem.mdp.models, random) if planes else double_oracle
    tree = Tree.of(problem)
    if method == "descent-ascent" or (method == "auto" and not tree.whole):
        return _estimated(tree, int(rounds), seed, chosen=method != "auto")
    if not tree.whole:
        mend = "Shorten the horizon, or use the method descent-ascent."
        raise TooLargeError(f"{_too_large(tree)} {mend}")
    bounds = narrow(tree, propose, problem.prior(), TOLERANCE, rounds)
    used = bounds.weights > 0
    solution = MinimaxSolution(
        tree.mixture(bounds.weights[used], bounds.asked[used]),
        method if planes else "double-oracle",
        bounds.prior,
        bounds.regrets,
        bounds.lower,
        uniform_regrets=bounds.answers[0],
    )
    if not bounds.within(TOLERANCE):
        short = f"stopped after {rounds} rounds with a gap of {solution.gap:.3g}"
        warnings.warn(f"{solution.method} {short}. More rounds will narrow it.", stacklevel=2)
    return solution


def _estimated(tree: Tree, rounds: int, seed: int, *, chosen: bool) -> MinimaxSolution:
    problem = tree.problem
    steps = steps_that_matter(problem.discount, problem.horizon, 1e-9)
    work = steps * (problem.mdp.models * problem.mdp.actions + 100)
    mend = "Shorten the horizon, or use fewer models."
    check_size("for descent-ascent, steps × (models × actions + 100)", work, MOST_SAMPLED, mend)
    if not chosen:
        instead = "Using descent-ascent, whose regrets are estimates."
        warnings.warn(f"{_too_large(tree)} {instead}", stacklevel=3)
    from tailwise.minimax.sampled import descend_and_ascend  # JAX is slow to import

    policy, prior, regrets, errors = descend_and_ascend(problem, steps, rounds, seed)
    lower = narrow(tree, double_oracle, prior, TOLERANCE, BOUNDING_ROUNDS).lower
    uniform = tree.regrets(tree.best_response(problem.prior())) if tree.whole else None
    return MinimaxSolution(policy, "descent-ascent", prior, regrets, lower, errors, uniform)


def _too_large(tree: Tree) -> str:
    return (
        f"the tree of histories is too large for an exact answer: {len(tree.layers):,} of its "
        f"{tree.problem.horizon:,} steps fit."
    )
