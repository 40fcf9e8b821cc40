"""Measures that reweight outcomes by their rank."""

import dataclasses
import itertools
import math
import statistics
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from tailwise.errors import InputError
from tailwise.risk.arrays import Array, constant, is_jax, namespace, special, unrolls
from tailwise.risk.measure import RiskMeasure, check_level, lowest, mean

# XLA vectorises neither a sort nor a running sum on a CPU. For few outcomes, compiled code ranks
# by comparing all pairs, and writes the running sum out; each is then one vectorised kernel.
COMPARE_UP_TO = 8
ACCUMULATE_UP_TO = 64
TABULATED_POINTS = 257


@dataclasses.dataclass(frozen=True)
class DistortionMeasure(RiskMeasure):
    """Sorts outcomes from worst to best, and weights them by the increments of `g(F)`."""

    @abstractmethod
    def distort(self, cumulative: Array) -> Array:
        """`g`, which rises from 0 at 0 to 1 at 1. A concave one is averse and coherent."""

    def score(self, values: Array, masses: Array) -> Array:
        xp = namespace(values, masses)
        if unrolls(values, COMPARE_UP_TO):
            return self._score_by_comparison(values, masses)
        if masses.size == len(values) and not is_jax(masses) and _all_equal(masses):
            return self._score_unweighted(values, masses)
        order = xp.argsort(constant(values), axis=0)
        return self.score_sorted(
            xp.take_along_axis(values, order, axis=0),
            xp.take_along_axis(xp.broadcast_to(masses, values.shape), order, axis=0),
        )

    def score_sorted(self, values: Array, masses: Array) -> Array:
        if unrolls(masses, ACCUMULATE_UP_TO):
            return self._score_term_by_term(values, masses)
        return mean(values, self.distorted_masses(masses))

    def distorted_masses(self, masses: Array) -> Array:
        """The weight that the measure puts on each outcome, from worst to best."""
        xp = namespace(masses)
        cumulative = xp.cumsum(masses, axis=0)
        distorted = self.distort(cumulative / cumulative[-1])  # exactly 1 at the end
        below = xp.concatenate([xp.zeros_like(distorted[:1]), distorted[:-1]])
        return distorted - below

    def _score_unweighted(self, values: Array, masses: Array) -> Array:
        return self.score_sorted(namespace(values).sort(values, axis=0), masses)

    def _score_term_by_term(self, values: Array, masses: Array) -> Array:
        xp = namespace(masses)
        cumulative = list(itertools.accumulate(masses))
        risk = below = 0.0
        for value, through in zip(values, cumulative, strict=True):
            distorted = self.distort(xp.where(through < cumulative[-1], xp.minimum(through, 1), 1))
            risk, below = risk + value * (distorted - below), distorted
        return risk

    def _score_by_comparison(self, values: Array, masses: Array) -> Array:
        xp = namespace(values)
        index = xp.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
        below = above = 0.0
        for other, (value, mass) in enumerate(zip(values, masses, strict=True)):
            earlier = (value < values) | ((value == values) & (other < index))
            below = below + xp.where(earlier, mass, 0)
            above = above + xp.where(earlier | (other == index), 0, mass)
        through = xp.where(above > 0, xp.minimum(below + masses, 1), 1)
        below = xp.where(masses > 0, xp.minimum(below, 1), through)
        return mean(values, self.distort(through) - self.distort(below))


@dataclasses.dataclass(frozen=True)
class Mean(DistortionMeasure):
    """The expected return: neutral to risk."""

    name = "mean"

    def distort(self, cumulative: Array) -> Array:
        return cumulative

    def score(self, values: Array, masses: Array) -> Array:
        return mean(values, masses)

    score_sorted = score


@dataclasses.dataclass(frozen=True)
class WorstCase(DistortionMeasure):
    """The lowest outcome that has any weight."""

    name = "worst"

    def distort(self, cumulative: Array) -> Array:
        return (cumulative > 0).astype(cumulative.dtype)

    def score(self, values: Array, masses: Array) -> Array:
        return lowest(values, masses)


@dataclasses.dataclass(frozen=True)
class _AtLevel(DistortionMeasure):
    level: float

    def __post_init__(self) -> None:
        check_level(self.level)


@dataclasses.dataclass(frozen=True)
class CVaR(_AtLevel):
    """The mean of the worst `level` of the outcomes. One on the boundary counts in part.

    >>> print(CVaR(0.5)([-10, 0, 0, 0]))
    -5.0
    """

    name = "cvar"

    def distort(self, cumulative: Array) -> Array:
        return namespace(cumulative).minimum(cumulative / self.level, 1)

    def _score_unweighted(self, values: Array, masses: Array) -> Array:
        if is_jax(values):
            return super()._score_unweighted(values, masses)
        count = self.level * len(values)  # the order within the tail is of no account
        whole = math.ceil(count) - 1  # the last of the tail, which may count in part
        parted = np.partition(values, whole, axis=0)
        parted[:whole] -= parted[whole]
        return parted[whole] + parted[:whole].sum(axis=0) / count


@dataclasses.dataclass(frozen=True)
class OptimisticCVaR(_AtLevel):
    """The mean of the best `level` of the outcomes: risk-seeking.

    >>> print(OptimisticCVaR(0.5)([1, 2, 3, 4]))
    3.5
    """

    name = "optimistic-cvar"

    def distort(self, cumulative: Array) -> Array:
        return namespace(cumulative).maximum(1 - (1 - cumulative) / self.level, 0)


@dataclasses.dataclass(frozen=True)
class VaR(_AtLevel):
    """The lowest outcome at or below which lies at least `level` of the mass. Not coherent.

    >>> print(VaR(0.5)([1, 2, 3, 4]))
    2.0
    """

    name = "var"

    def distort(self, cumulative: Array) -> Array:
        # Eight masses of 0.1 must reach 0.8, whichever way their sum rounds.
        slack = 1e-6 if cumulative.dtype.itemsize < 8 else 1e-10
        return (cumulative >= self.level * (1 - slack)).astype(cumulative.dtype)


@dataclasses.dataclass(frozen=True)
class Wang(_AtLevel):
    """Wang's transform: averse below a `level` of 0.5, neutral at it, and risk-seeking above.

    Of a normal distribution, it is the quantile at `level`.
    """

    name = "wang"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.level == 1:
            raise InputError("Wang's level must be below 1. It is neutral at 0.5.")

    def distort(self, cumulative: Array) -> Array:
        xp, functions = namespace(cumulative), special(cumulative)
        inside = (cumulative > 0) & (cumulative < 1)  # the ends would give a gradient of NaN
        score = functions.ndtri(xp.where(inside, cumulative, 0.5))
        shift = statistics.NormalDist().inv_cdf(self.level)
        return xp.where(inside, functions.ndtr(score - shift), cumulative)


@dataclasses.dataclass(frozen=True)
class PiecewiseDistortion(DistortionMeasure):
    """A distortion given as data: the values of `g` at evenly spaced points, joined by lines.

    >>> print(PiecewiseDistortion((0, 1, 1))([1, 2, 3, 4]))  # this is CVaR(0.5)
    1.5
    """

    name = "distortion"
    heights: tuple[float, ...]

    def __post_init__(self) -> None:
        heights = np.asarray(self.heights, float)
        ends_right = len(heights) > 1 and np.allclose(heights[[0, -1]], [0, 1], rtol=0, atol=1e-6)
        if not (ends_right and np.all(np.diff(heights) >= -1e-9)):
            raise InputError("a distortion must rise from 0 at 0 to 1 at 1, and never fall.")
        object.__setattr__(self, "heights", tuple(heights.tolist()))

    def distort(self, cumulative: Array) -> Array:
        xp = namespace(cumulative)
        return xp.interp(cumulative, xp.linspace(0, 1, len(self.heights)), xp.asarray(self.heights))

    def __str__(self) -> str:
        return f"{self.name}:{','.join(map(repr, self.heights))}"


@dataclasses.dataclass(frozen=True)
class Distortion(DistortionMeasure):
    """Your own distortion: a function of arrays that rises from 0 at 0 to 1 at 1.

    >>> print(Distortion(lambda t: 1 - (1 - t) ** 2)([0, 1]))  # the worse of two draws
    0.25
    """

    name = "distortion"
    function: Callable[[Array], Array]

    def __post_init__(self) -> None:
        self.tabulated()  # refuses a function that is no distortion

    def distort(self, cumulative: Array) -> Array:
        return self.function(cumulative)

    def tabulated(self) -> PiecewiseDistortion:
        """The same distortion as data, which a run can store and load without running code."""
        try:
            heights = tuple(self.function(np.linspace(0, 1, TABULATED_POINTS)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"a distortion must work on an array, as np.minimum does and min does not: {error}"
            ) from None
        return PiecewiseDistortion(heights)

    def __str__(self) -> str:
        return str(self.tabulated())


def _all_equal(masses: np.ndarray) -> bool:
    return not masses.strides[0] or np.ptp(masses) == 0
