"""Measures built on moments and on the moment-generating function."""

import dataclasses
import math

from tailwise.risk.arrays import Array, constant, namespace, repeat
from tailwise.risk.measure import RiskMeasure, check_finite, check_level, lowest, mean

EVAR_LOG_AVERSIONS = (-20.0, 30.0)
"""The bracket in which EVaR's best aversion is sought, for outcomes scaled to a range of 1."""
EVAR_BISECTIONS = 32
"""The objective is flat at its top, so this many give about 15 digits."""


@dataclasses.dataclass(frozen=True)
class MeanStd(RiskMeasure):
    """The mean less `aversion` standard deviations. Not coherent.

    >>> print(MeanStd(2)([1, 3]))
    0.0
    """

    name = "mean-std"
    aversion: float

    def __post_init__(self) -> None:
        check_finite("aversion", self.aversion)

    def score(self, values: Array, masses: Array) -> Array:
        centre = mean(values, masses)
        return centre - self.aversion * standard_deviation(values - centre, masses)


@dataclasses.dataclass(frozen=True)
class Entropic(RiskMeasure):
    """`-log E[exp(-aversion X)] / aversion`: the mean at 0, and risk-seeking below 0.

    >>> print(Entropic(1)([0, 1]).round(4))
    0.3799
    """

    name = "entropic"
    aversion: float

    def __post_init__(self) -> None:
        check_finite("aversion", self.aversion)

    def score(self, values: Array, masses: Array) -> Array:
        if self.aversion == 0:
            return mean(values, masses)
        sign = math.copysign(1, self.aversion)
        worst, excess = _above_worst(sign * values, masses)
        return sign * (worst + _entropic(excess, masses, abs(self.aversion)))


@dataclasses.dataclass(frozen=True)
class EVaR(RiskMeasure):
    """Entropic value at risk: the supremum over aversions of `entropic + log(level) / aversion`.

    It is coherent, and lies between the worst case and CVaR at the same level.

    >>> print(EVaR(0.75)([0, 1]).round(4))
    0.1403
    """

    name = "evar"
    level: float

    def __post_init__(self) -> None:
        check_level(self.level)

    def score(self, values: Array, masses: Array) -> Array:
        if self.level == 1:
            return mean(values, masses)
        xp = namespace(values, masses)
        worst, excess = _above_worst(values, masses)
        widest = constant(xp.max(excess, axis=0))
        scale = xp.where(widest > 0, widest, 1)
        # At the supremum, the aversion's own effect on the gradient vanishes.
        aversion = self._best_aversion(constant(excess / scale), constant(masses))
        bound = _entropic(excess / scale, masses, aversion) + math.log(self.level) / aversion
        return xp.where(bound > 0, worst + scale * bound, lowest(values, masses))

    def _best_aversion(self, excess: Array, masses: Array) -> Array:
        """Bisect for the tilt of the masses whose KL divergence from them is `-log(level)`."""
        xp = namespace(excess, masses)

        def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            exponent = -xp.exp(middle) * excess
            tilted = masses * xp.exp(exponent)
            total = xp.sum(tilted, axis=0)
            too_far = mean(exponent, tilted / total) - xp.log(total) > -math.log(self.level)
            return xp.where(too_far, low, middle), xp.where(too_far, middle, high)

        low, high = (xp.full_like(excess[0], end) for end in EVAR_LOG_AVERSIONS)
        return xp.exp(repeat(EVAR_BISECTIONS, halve, (low, high), like=excess)[1])


def standard_deviation(deviations: Array, masses: Array) -> Array:
    """The root mean square along the first axis, with a gradient of 0, not NaN, at 0."""
    xp = namespace(deviations, masses)
    variance = mean(deviations**2, masses)
    return xp.where(variance == 0, 0, xp.sqrt(xp.where(variance == 0, 1, variance)))


def _above_worst(values: Array, masses: Array) -> tuple[Array, Array]:
    worst = constant(lowest(values, masses))
    return worst, namespace(values, masses).where(masses > 0, values - worst, 0)


def _entropic(excess: Array, masses: Array, aversion: Array) -> Array:
    """Entropic risk of outcomes whose worst is 0, accurate at tiny and at huge aversions."""
    xp = namespace(excess, masses)
    shortfall = mean(xp.expm1(-aversion * excess), masses)
    near_one = xp.log1p(xp.maximum(shortfall, -0.5))
    far_from_one = xp.log(mean(xp.exp(-aversion * excess), masses))
    return -xp.where(shortfall > -0.25, near_one, far_from_one) / aversion
