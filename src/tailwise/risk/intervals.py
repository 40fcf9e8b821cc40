"""How far an estimate from a sample can be trusted."""

import functools
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.risk.distortions import CVaR, DistortionMeasure, VaR, WorstCase
from tailwise.risk.measure import RiskMeasure, checked_floats, checked_outcomes
from tailwise.risk.spelling import parse_risk

RESAMPLES = 1000
MOST_UNWEIGHTED, MOST_WEIGHTED = 5000, 2000
"""A larger sample is resampled through groups of neighbouring outcomes."""
GROWTH = 1.06
"""Each group ends this many times farther than the last from where the measure looks hardest."""
VALUES_AT_ONCE = 50_000


class Interval(NamedTuple):
    low: float
    high: float

    def summary(self) -> list[float | None]:
        """The ends for JSON, which has no infinity: an unbounded one is `None`."""
        return [end if np.isfinite(end) else None for end in self]


class Estimate(NamedTuple):
    value: float
    interval: Interval
    """An end that the sample cannot bound is infinite."""


def proportion_interval(events: int, trials: int, confidence: float = 0.95) -> Interval:
    """The exact (Clopper-Pearson) interval for a rate. It is never a single point.

    >>> round(proportion_interval(0, 200).high, 4)
    0.0183
    """
    from scipy.special import betaincinv

    if not 0 <= events <= trials or trials < 1:
        raise InputError(f"cannot have {events} events in {trials} trials.")
    tail = tail_mass(confidence)
    low = betaincinv(events, trials - events + 1, tail) if events else 0
    high = betaincinv(events + 1, trials - events, 1 - tail) if events < trials else 1
    return Interval(float(low), float(high))


def estimate(
    risk: RiskMeasure | str, sample: Any, weights: Any = None, *, confidence: float = 0.95
) -> Estimate:
    """The risk of a sample of independent outcomes, with an interval for the risk of their source.

    The interval is exact for VaR and the worst case of an unweighted sample. Otherwise it is a
    percentile bootstrap, with a fixed seed; it is too narrow when the tail holds few outcomes.
    """
    risk, tail = parse_risk(risk), tail_mass(confidence)
    values, masses, _ = checked_outcomes(checked_floats("outcomes", sample), weights, axis=-1)
    if values.ndim != 1:
        raise InputError(f"a sample must have one axis, and this has shape {values.shape}.")
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        order = order[masses[order] > 0]
        values, masses = values[order], masses[order]
    value = float(risk.score_sorted(values, masses))
    if isinstance(risk, WorstCase):
        return Estimate(value, Interval(-np.inf, value))
    if len(values) == 1:
        return Estimate(value, Interval(-np.inf, np.inf))
    if isinstance(risk, VaR) and weights is None:
        return Estimate(value, _quantile_interval(values, risk.level, tail))
    if weights is None and len(values) <= MOST_UNWEIGHTED:
        errors = _resampled_risks(risk, values, masses) - value
    else:
        errors = _grouped_errors(risk, values, masses)
    low, high = value + np.quantile(errors, [tail, 1 - tail])
    return Estimate(value, Interval(min(float(low), value), max(float(high), value)))


def over_seeds(values: Any) -> Estimate:
    """The mean, with Student's interval, since a bootstrap of a few seeds is too narrow.

    >>> round(over_seeds([1, 2, 3]).interval.high, 2)
    4.48
    """
    sample = np.asarray(values, float)
    mean, margin = float(sample.mean()), float(student_margin(sample))
    return Estimate(mean, Interval(mean - margin, mean + margin))


def student_margin(values: Any, confidence: float = 0.95) -> np.ndarray:
    """Half of Student's interval for the mean along the first axis. One value bounds nothing.

    >>> print(student_margin([1, 2, 3]).round(2))
    2.48
    """
    from scipy.special import stdtrit

    count, quantile = len(values), 1 - tail_mass(confidence)
    if count == 1:
        return np.full(np.shape(values)[1:], np.inf)
    return stdtrit(count - 1, quantile) * np.std(values, axis=0, ddof=1) / np.sqrt(count)


def tail_mass(confidence: float) -> float:
    """The probability that an interval leaves out at each end."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must be in (0, 1), got {confidence}. For 95%, pass 0.95.")
    return (1 - confidence) / 2


def _quantile_interval(ordered: np.ndarray, level: float, tail: float) -> Interval:
    """The two order statistics that enclose a quantile, whatever the distribution."""
    from scipy.special import bdtr

    at_most = bdtr(np.arange(len(ordered) + 1), len(ordered), level)
    low, high = np.searchsorted(at_most, [tail, 1 - tail])
    padded = np.concatenate([[-np.inf], ordered, [np.inf]])
    return Interval(float(padded[low]), float(padded[high + 1]))


def _resampled_risks(risk: RiskMeasure, ordered: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The risk of each resample of an unweighted sample."""
    ranks = _resampled_ranks(len(ordered))
    groups = 1 + ranks.size // VALUES_AT_ONCE
    if isinstance(risk, DistortionMeasure):  # it weights a rank alike in every resample
        weights = np.trim_zeros(risk.distorted_masses(masses), "b")
        parts = np.array_split(ranks[:, : len(weights)], groups)
        return np.concatenate([np.einsum("ij,j", ordered.take(part), weights) for part in parts])
    parts = np.array_split(ranks, groups)
    return np.concatenate([risk.score_sorted(ordered.take(p).T, masses[:, None]) for p in parts])


@functools.lru_cache(maxsize=4)
def _resampled_ranks(size: int) -> np.ndarray:
    """(resample, outcome), in order. A report asks for the same size many times."""
    ranks = np.random.default_rng(0).integers(size, size=(RESAMPLES, size), dtype=np.int32)
    ranks.sort()  # without AVX-512, NumPy sorts 16 bits far more slowly than 32
    return ranks.astype(np.int16)


def _group_starts(risk: RiskMeasure, masses: np.ndarray) -> np.ndarray:
    """Groups are single outcomes where the measure looks hardest: at the ends, or at its level."""
    size = len(masses)
    if size <= MOST_WEIGHTED:
        return np.arange(size)
    away = (GROWTH ** np.arange(np.log(size) / np.log(GROWTH))).astype(int)
    top = masses.cumsum().searchsorted(risk.level) if isinstance(risk, VaR | CVaR) else size
    return np.unique(np.r_[0, away[away < top], top - away, top, top + away].clip(0, size - 1))


def _grouped_errors(risk: RiskMeasure, ordered: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The risk of each resample, less that of the sample."""
    starts = _group_starts(risk, masses)
    group_masses = np.add.reduceat(masses, starts)
    group_values = np.add.reduceat(masses * ordered, starts) / group_masses
    # Unequal weights make a group's total vary more: as if it held this many equal ones.
    effective = group_masses**2 / np.add.reduceat(masses**2, starts)
    draws = np.random.default_rng(0).multinomial(
        round(effective.sum()),
        effective / effective.sum(),
        size=RESAMPLES,
    )
    resampled = (draws * (group_masses / effective)).T
    risks = risk.score_sorted(group_values[:, None], resampled / resampled.sum(axis=0))
    return np.asarray(risks - risk.score_sorted(group_values, group_masses))
