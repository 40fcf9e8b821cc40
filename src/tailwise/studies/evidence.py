"""Figures with intervals, and the one rule by which a figure supports a claim."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tailwise.risk import Estimate, Interval
from tailwise.risk.intervals import over_seeds

POSITIVE = Interval(0, math.inf)


class Check(NamedTuple):
    """A claim holds if its figure's whole interval is strictly inside the range that it `needs`."""

    claim: str
    figure: Estimate
    unit: str
    """What the figure measures, as the words that follow it."""
    needs: Interval = POSITIVE
    published: str | None = None

    @property
    def holds(self) -> bool:
        low, high = self.figure.interval
        return bool(self.needs.low < low and high < self.needs.high)

    @property
    def verdict(self) -> Literal["holds", "fails", "unclear"]:
        """It fails if the whole interval is outside the range."""
        low, high = self.figure.interval
        if high <= self.needs.low or low >= self.needs.high:
            return "fails"
        return "holds" if self.holds else "unclear"

    def summary(self) -> dict[str, Any]:
        return {
            "claim": self.claim,
            "holds": self.holds,
            "verdict": self.verdict,
            "figure": self.figure.value,
            "interval": self.figure.interval.summary(),
            "unit": self.unit,
            "needs": self.needs.summary(),
        } | ({"published": self.published} if self.published else {})


def above(low: float) -> Interval:
    return Interval(low, math.inf)


def within(margin: float, of: float = 0) -> Interval:
    return Interval(of - margin, of + margin)


def exactly(value: float) -> Estimate:
    """A figure that was calculated, with no sampling."""
    return Estimate(float(value), Interval(float(value), float(value)))


def lead(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The mean difference, paired by seed."""
    return over_seeds(np.subtract(ours, theirs))


def weakest(leads: Iterable[Estimate]) -> Estimate:
    """The lead that decides whether all are positive: a clear deficit, or else the least sure.

    Each must then hold on its own, so their number needs no correction.
    """
    return min(leads, key=lambda one: (one.interval.high > 0, one.interval.low, one.value))
