"""Mixtures of linear systems with normal noise."""

from collections.abc import Sequence

import numpy as np
from scipy.special import fdtrc

from tailwise.errors import InputError
from tailwise.planning import LinearSystem
from tailwise.planning.limits import check_size
from tailwise.transfer.simplex import Gaussian
from tailwise.transfer.tabular import MOST_SOURCES
from tailwise.transfer.trajectories import LinearSource, Moments

LEAST_NOISE = 1e-3
"""As a share of the size of a step's change. Without it, rounding would decide the fit of a
quantity that follows exactly from the others."""


class LinearHull:
    """All the weighted means of some systems' coefficients and costs."""

    def __init__(self, sources: Sequence[LinearSource]) -> None:
        check_size("the number of sources", len(sources), MOST_SOURCES, "Give fewer.")
        self.sources, self.names = sources, [source.name for source in sources]
        systems = [source.system for source in sources]
        for name, system in zip(self.names, systems, strict=True):
            self.check_sizes(name, system.states, system.actions)
        self.coefficients = np.array([system.coefficients for system in systems])
        self.noise = np.mean([system.noise for system in systems], axis=0)

    def check_sizes(self, name: str, states: int, actions: int) -> None:
        first = self.sources[0].system
        if (states, actions) != (first.states, first.actions):
            raise InputError(
                f"{name} has {states} numbers in a state and {actions} in an action, but "
                f"{self.names[0]} has {first.states} and {first.actions}."
            )

    def cost(self, weights: np.ndarray) -> np.ndarray | None:
        """The weighted mean of the costs that are known."""
        costs = {i: each.system.cost for i, each in enumerate(self.sources)}
        known = {index: cost for index, cost in costs.items() if cost is not None}
        if not known:
            return None
        return np.average(list(known.values()), axis=0, weights=weights[list(known)] + 1e-12)


class LinearData:
    """What a target's moments say of a hull.

    The noise is estimated apart from the weights, which keeps their likelihood concave: it is what
    the target's own regression leaves, with the sources' mean noise as a few more transitions.
    """

    def __init__(self, hull: LinearHull, moments: Moments) -> None:
        self.hull, self.count, states = hull, moments.transitions, moments.states
        self._fit = fit = moments.regression()
        self._degrees = self.count - len(fit.features) + states + 4
        sizes = np.sum(moments.rows[:, -states:] ** 2, axis=0) / max(self.count, 1)
        floor = np.diag(LEAST_NOISE**2 * np.where(sizes > 0, sizes, 1))
        self.noise = (fit.scatter + (states + 4) * hull.noise) / self._degrees + floor
        whitening = np.linalg.inv(np.linalg.cholesky(self.noise)).T
        errors = (fit.changes - fit.features @ hull.coefficients) @ whitening
        self.likelihood = Gaussian(errors.reshape(len(errors), fit.changes.size).T, self.count)

    def mixture(self, weights: np.ndarray) -> LinearSystem:
        coefficients = np.tensordot(weights, self.hull.coefficients, 1)
        return LinearSystem(coefficients, self.noise, self.hull.cost(weights))

    def own_model(self, weights: np.ndarray) -> LinearSystem:
        """The target's own regression. The mixture fills in the directions that it has not seen.

        Sources that are logs also show how widely states range. The mixture then counts as one
        transition from that range for each coefficient, so that a short log is not extrapolated.
        """
        mixed, fit = self.mixture(weights), self._fit
        errors = fit.changes - fit.features @ mixed.coefficients
        logs = [each.fit.features for each in self.hull.sources if each.fit]
        share = len(mixed.coefficients) / max(len(logs), 1)
        # The first feature is the constant 1, so its norm is the root of a log's length.
        typical = [rows * np.sqrt(share) / np.linalg.norm(rows[:, 0]) for rows in logs]
        features = np.vstack([fit.features, *typical])
        errors = np.pad(errors, ((0, len(features) - len(errors)), (0, 0)))
        fit = Moments(np.hstack([features, errors]), self.count, len(self.noise)).regression()
        correction = fit.inverse @ fit.changes
        return LinearSystem(mixed.coefficients + correction, self.noise, mixed.cost)

    def log_odds(self, weights: np.ndarray) -> float:
        """How much better the mixtures have predicted each transition from those before it than a
        regression has, whose prior is worth one transition (Zellner 1986)."""
        freedom = self._fit.changes.size / 2 * np.log1p(self.count)
        misfit = -self.likelihood(weights) * self.count / (self.count + 1)
        return float(freedom - misfit - self.likelihood.price_of_fitting(weights))

    def p_value(self, weights: np.ndarray, random: np.random.Generator) -> float:
        """Of the hypothesis that the target is a mixture, by the Lawley-Hotelling trace of the
        likeliest one, with McKeon's (1974) F approximation. It errs towards accepting."""
        (rank, states), degrees = self._fit.changes.shape, self._degrees
        spare, terms = degrees - states, rank * states
        ratio = (spare + rank - 1) * (degrees - 1) / ((spare - 3) * spare)
        below = 4 + (terms + 2) / (ratio - 1)
        scale = degrees * terms * (below - 2) / (below * (spare - 1))
        return float(fdtrc(terms, below, self._misfit(weights) / scale))

    def gap(self, weights: np.ndarray) -> float:
        """The root mean square of the mixture's error in a step, in standard deviations of the
        noise, less what chance accounts for."""
        return float(np.sqrt(max(self._misfit(weights) - self._fit.changes.size, 0) / self.count))

    def _misfit(self, weights: np.ndarray) -> float:
        """Sources that are logs have errors of their own, which add to the target's."""
        features = self._fit.features
        errors = (self.likelihood.design @ weights).reshape(self._fit.changes.shape)
        spread = np.eye(len(features))
        for weight, source in zip(weights, self.hull.sources, strict=True):
            if source.fit:
                doubt = weight * features @ source.fit.inverse
                spread += doubt @ doubt.T
        return float(np.sum(errors * np.linalg.solve(spread, errors)))
