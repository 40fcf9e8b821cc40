"""Likelihoods of a mixture's weights, their maxima over the simplex, and intervals around them."""

from abc import ABC, abstractmethod
from typing import Literal, Self

import numpy as np
from scipy.optimize import brentq, nnls
from scipy.special import ndtri

from tailwise.risk.intervals import tail_mass

RIDGE = 1e-7
"""A pull towards equal weights, which settles ties. It costs half this in log-likelihood a
transition, at most."""
TOLERANCE, MOST_STEPS = 1e-9, 200
WIDE, NARROW = 0.5, 0.05
FLAT_TOP = 0.1
"""The confidence of an interval over which the likelihood stays within 1% of its maximum."""
Assumption = Literal["source", "hull", "nothing"]
"""What is assumed of the target: it is one of the sources, a mixture of them, or anything."""


class Likelihood(ABC):
    """A concave log-likelihood, which depends on the weights through `design @ weights`."""

    def __init__(self, design: np.ndarray, count: float) -> None:
        self.design, self.count, self.sources = design, count, design.shape[1]

    @abstractmethod
    def __call__(self, weights: np.ndarray) -> float: ...

    @abstractmethod
    def among(self, corners: np.ndarray) -> Self:
        """The likelihood of mixtures of the mixtures that are the columns of `corners`."""

    @abstractmethod
    def local(self, weights: np.ndarray) -> np.ndarray:
        """An M for which the log-likelihood nearby is a constant less |M w|² / 2."""

    @abstractmethod
    def maximum(self, start: np.ndarray | None = None) -> np.ndarray: ...

    def fit(self, assume: Assumption, start: np.ndarray | None = None) -> np.ndarray:
        """The likeliest weights. With no data they are equal."""
        if not (self.count and self.design.size):
            return np.full(self.sources, 1 / self.sources)
        if assume == "source":
            return max(np.eye(self.sources), key=self)
        return self.maximum(start)

    def price_of_fitting(self, weights: np.ndarray) -> float:
        """How far the log of the mean likelihood over all weights is below its maximum. This is
        Laplace's approximation, with a normal prior that has the uniform one's covariance."""
        local, size = self.local(weights), self.sources
        spread = local - local.mean(axis=1, keepdims=True)
        return np.linalg.slogdet(np.eye(size) + spread.T @ spread / (size * (size + 1)))[1] / 2

    def intervals(self, confidence: float) -> np.ndarray:
        """Each weight's profile-likelihood interval, as (source, 2)."""
        if self.sources == 1:
            return np.ones((1, 2))
        best, each = self.fit("hull"), np.eye(self.sources)
        floor = self(best) - ndtri(tail_mass(confidence)) ** 2 / 2

        def margin(weight: float, source: int) -> float:
            others = np.delete(each, source, axis=1)
            rest = self.among(weight * each[:, [source]] + (1 - weight) * others)
            return float(np.tanh((rest(rest.fit("hull")) - floor) / 10))

        def edge(source: int, end: float) -> float:
            if margin(end, source) >= 0:
                return end
            return brentq(margin, best[source], end, (source,), xtol=1e-5)

        return np.array([[edge(source, 0.0), edge(source, 1.0)] for source in range(self.sources)])

    def indistinct(self, intervals: np.ndarray) -> np.ndarray:
        """Whether the data leave each weight open: its interval is wide, or the likelihood has a
        flat top, as it has at any length of log where other sources can stand in for this one."""
        flat = np.ptp(self.intervals(FLAT_TOP), axis=1) > NARROW
        return flat | (np.ptp(intervals, axis=1) > WIDE)

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        """The weights of the point nearest to 0 in the hull of some columns. Non-negative least
        squares finds them exactly, up to their total (Lawson and Hanson 1974)."""
        rows = np.vstack([points, np.sqrt(RIDGE * self.count) * np.eye(self.sources)])
        rows = np.vstack([rows / np.linalg.norm(rows, axis=0).min(), np.ones(self.sources)])
        wanted = np.zeros(len(rows))
        wanted[-1] = 1
        weights = nnls(rows, wanted, maxiter=100 * self.sources)[0]
        return weights / weights.sum()


class Gaussian(Likelihood):
    """`design` holds each source's errors, in units of the noise."""

    def __call__(self, weights: np.ndarray) -> float:
        return -float(np.sum((self.design @ weights) ** 2)) / 2

    def among(self, corners: np.ndarray) -> Self:
        return type(self)(self.design @ corners, self.count)

    def local(self, weights: np.ndarray) -> np.ndarray:
        return self.design

    def maximum(self, start: np.ndarray | None = None) -> np.ndarray:
        return self._nearest(self.design)


class Multinomial(Likelihood):
    """`design` holds each source's probability of each transition that was seen.

    >>> coins = Multinomial(np.array([[0.9, 0.1], [0.1, 0.9]]), np.array([7, 3]))
    >>> coins.fit("hull").round(4).tolist(), coins.fit("source").tolist()
    ([0.75, 0.25], [1.0, 0.0])
    """

    def __init__(self, design: np.ndarray, counts: np.ndarray) -> None:
        super().__init__(design, counts.sum())
        self.counts = counts

    def __call__(self, weights: np.ndarray) -> float:
        return float(self.counts @ np.log(self._chances(weights)))

    def among(self, corners: np.ndarray) -> Self:
        return type(self)(self.design @ corners, self.counts)

    def local(self, weights: np.ndarray) -> np.ndarray:
        ratios = self.design / self._chances(weights)[:, None]
        return np.sqrt(self.counts)[:, None] * (ratios - 2)

    def maximum(self, start: np.ndarray | None = None) -> np.ndarray:
        """Newton's method, with each step solved over the simplex (Wang 2007)."""
        weights = np.full(self.sources, 1 / self.sources)
        if start is not None:  # off the boundary, where a new transition may be impossible
            weights = 1e-6 * weights + (1 - 1e-6) * start / start.sum()
        value = self(weights)
        for _ in range(MOST_STEPS):
            step = self._nearest(self.local(weights)) - weights
            # The logarithm is far from quadratic where a probability shrinks tenfold.
            shrinking = (self.design @ step / self._chances(weights)).min()
            step *= 0.9 / max(-shrinking, 0.9)
            while (reached := self(weights + step)) < value - TOLERANCE * self.count:
                step /= 2
            weights, gain, value = weights + step, reached - value, reached
            if gain < TOLERANCE * self.count:
                break
        return weights

    def _chances(self, weights: np.ndarray) -> np.ndarray:
        """Never 0, so that sources which all miss some transition can still be ranked."""
        return np.maximum(self.design @ weights, 1e-100)
