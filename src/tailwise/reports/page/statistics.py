"""The report's figures and intervals: over seeds where there are several, else over episodes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tailwise.risk import Estimate, Interval, Mean, RiskMeasure, estimate, proportion_interval
from tailwise.risk.intervals import RESAMPLES, over_seeds, tail_mass
from tailwise.runs.evaluation import TAIL, Episodes
from tailwise.runs.forecasts import Forecasts

RETURN_RISKS: dict[str, RiskMeasure] = {"mean_return": Mean(), "cvar_return": TAIL}
STORED_INTERVALS = {"mean_return": "return_interval", "cvar_return": "cvar_interval"}
UNBOUNDED, OUTSIDE = Interval(-math.inf, math.inf), tail_mass(0.95)
MOST_BINS, SMALLEST_BIN = 5, 40
FEWEST_RESAMPLED = 20
"""With fewer episodes, a bootstrap would call mere chance a clear difference."""
Figures = dict[str, Estimate]
"""By the names that an evaluation gives them. Those that do not apply are absent."""


@dataclasses.dataclass(frozen=True)
class Sample:
    """One policy on one set of episodes. Samples with the same seed and count met the same ones."""

    seed: int
    count: int
    values: dict[str, float]
    episodes: Episodes | None = None
    """`None` if all that is known is what a run's folder holds."""
    stored_intervals: Mapping[str, Interval] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, episodes: Episodes, seed: int, *, can_fail: bool = False) -> Self:
        values = {name: float(risk(episodes.returns)) for name, risk in RETURN_RISKS.items()}
        if can_fail or not np.isnan(episodes.failed).all():
            values["failure_rate"] = float(np.mean(episodes.failed > 0))
        if not np.isnan(episodes.speed).any():
            values["mean_speed"] = float(episodes.speed.sum() / episodes.lengths.sum())
        return cls(seed, len(episodes.returns), values, episodes)

    @classmethod
    def stored(cls, summary: Mapping[str, Any]) -> Self:
        """From the summary of a run's closing evaluation."""
        optional = [name for name in ("failure_rate", "mean_speed") if summary[name] is not None]
        values = {name: float(summary[name]) for name in (*RETURN_RISKS, *optional)}
        count = int(summary["episodes"])
        if not np.isfinite([*values.values()]).all() or not 0 <= values.get("failure_rate", 0) <= 1:
            raise ValueError("a figure is out of range.")
        if count < 1:
            raise ValueError("it has no episodes.")
        intervals = {
            name: UNBOUNDED if None in summary[key] else Interval(*map(float, summary[key]))
            for name, key in STORED_INTERVALS.items()
        }
        return cls(0, count, values, None, intervals)

    @property
    def failures(self) -> int:
        return round(self.values["failure_rate"] * self.count)


def joined(samples: Sequence[Sample]) -> Sample:
    """One policy's samples, as one."""
    played = [sample.episodes for sample in samples if sample.episodes]
    if len(played) < 2:
        return samples[0]
    episodes = Episodes(*map(np.concatenate, zip(*played, strict=True)))
    return Sample.of(episodes, samples[0].seed, can_fail="failure_rate" in samples[0].values)


def summarise(samples: Sequence[Sample]) -> Figures:
    """Takes a sample for each training seed."""
    figures = {name: over_seeds([s.values[name] for s in samples]) for name in _shared(samples)}
    if len(samples) == 1:
        (only,) = samples
        for name, risk in RETURN_RISKS.items():
            ends = only.stored_intervals.get(name)
            if only.episodes:
                ends = estimate(risk, only.episodes.returns).interval
            figures[name] = Estimate(only.values[name], ends or UNBOUNDED)
    if "failure_rate" in figures:
        counts = sum(s.failures for s in samples), sum(s.count for s in samples)
        figures["failure_rate"] = _widened(figures["failure_rate"], proportion_interval(*counts), 0)
    return figures


class Difference(NamedTuple):
    figures: Figures
    pairs: int
    """With one, it tells of these two policies, and not of what other seeds would learn."""


def paired(first: Sequence[Sample], second: Sequence[Sample]) -> Difference | None:
    """The first less the second, over the samples that met the same episodes."""
    pairs = [
        (a, b)
        for a, b in zip(first, second, strict=False)
        if (a.seed, a.count) == (b.seed, b.count)
    ]
    if not pairs:
        return None
    names = _shared([sample for pair in pairs for sample in pair])
    figures = {
        name: over_seeds([a.values[name] - b.values[name] for a, b in pairs]) for name in names
    }
    if len(pairs) == 1:
        ours, theirs = (sample.episodes for sample in pairs[0])
        if not (ours and theirs):
            return None
        for name, ends in _paired_bootstrap(ours.returns, theirs.returns).items():
            figures[name] = figures[name]._replace(interval=ends)
    if "failure_rate" in figures:
        gained, lost = np.sum([_failures_apart(*pair) for pair in pairs], axis=0).tolist()
        exact = rate_difference(gained, lost, sum(a.count for a, _ in pairs))
        figures["failure_rate"] = _widened(figures["failure_rate"], exact, -1)
    return Difference(figures, len(pairs))


def rate_difference(gained: int, lost: int, trials: int) -> Interval:
    """For paired trials, from those in which only the first failed and only the second did.

    It joins the exact interval of each share by adding their margins as variances add.
    """
    first, second = gained / trials, lost / trials
    (first_low, first_high), (second_low, second_high) = (
        proportion_interval(events, trials) for events in (gained, lost)
    )
    opposed = min(math.sqrt(first * second / max((1 - first) * (1 - second), 1e-12)), 1)

    def margin(a: float, b: float) -> float:
        return math.sqrt(a * a + b * b + 2 * opposed * a * b)

    return Interval(
        first - second - margin(first - first_low, second_high - second),
        first - second + margin(first_high - first, second - second_low),
    )


class Check(NamedTuple):
    """A risk over some episodes: that of their predictions, mixed, and that of what came."""

    predicted: float
    realised: Estimate

    @classmethod
    def across(cls, checks: Sequence["Check"]) -> "Check":
        """Over seeds. The interval is that of the error, placed about the realised risk."""
        if len(checks) == 1:
            return checks[0]
        predicted = float(np.mean([check.predicted for check in checks]))
        errors = [check.realised.value - check.predicted for check in checks]
        return cls(predicted, over_seeds([predicted + error for error in errors]))


class Calibration(NamedTuple):
    """For each risk: a check on all episodes, then on each bin of them, in order of prediction."""

    checks: dict[str, list[Check]]
    borrowed: float
    """The mean weight of the critic's own draw in a realised return."""

    @classmethod
    def of(cls, found: Forecasts, *, means_only: bool) -> "Calibration":
        bins, checks = min(max(len(found.realised) // SMALLEST_BIN, 1), MOST_BINS), {}
        for name, risk in list(RETURN_RISKS.items())[: 1 if means_only else None]:
            order = np.argsort(risk(found.values, found.masses), kind="stable")
            checks[name] = [
                Check(
                    float(risk(found.values[rows].ravel(), found.masses[rows].ravel() / len(rows))),
                    estimate(risk, found.realised[rows]),
                )
                for rows in (order, *np.array_split(order, bins))
            ]
        return cls(checks, float(found.borrowed.mean()))

    @classmethod
    def across(cls, seeds: Sequence["Calibration"]) -> "Calibration":
        checks = {
            name: list(map(Check.across, zip(*(seed.checks[name] for seed in seeds), strict=False)))
            for name in seeds[0].checks
        }
        return cls(checks, float(np.mean([seed.borrowed for seed in seeds])))


def _shared(samples: Sequence[Sample]) -> list[str]:
    names = samples[0].values if samples else ()
    return [name for name in names if all(name in sample.values for sample in samples)]


def _widened(found: Estimate, exact: Interval, least: float) -> Estimate:
    """Seeds that happen to agree on a rare event must not give an interval of no width."""
    low, high = exact if found.interval == UNBOUNDED else found.interval
    return found._replace(
        interval=Interval(max(min(low, exact.low), least), min(max(high, exact.high), 1))
    )


def _failures_apart(first: Sample, second: Sample) -> tuple[int, int]:
    if not (first.episodes and second.episodes):
        return first.failures, second.failures  # as if none were shared, which widens the interval
    ours, theirs = first.episodes.failed > 0, second.episodes.failed > 0
    return int((ours & ~theirs).sum()), int((theirs & ~ours).sum())


def _paired_bootstrap(first: np.ndarray, second: np.ndarray) -> dict[str, Interval]:
    """Each resample takes the same episodes from both."""
    if len(first) < FEWEST_RESAMPLED:
        return {}
    random, size = np.random.default_rng(0), len(first)
    sides = [(np.sort(returns), np.argsort(returns)) for returns in (first, second)]
    resampled = []
    for _ in range(RESAMPLES):
        masses = np.bincount(random.integers(size, size=size), minlength=size) / size
        resampled.append(
            [
                np.subtract(*(risk.score_sorted(values, masses[order]) for values, order in sides))
                for risk in RETURN_RISKS.values()
            ]
        )
    ends = np.quantile(resampled, [OUTSIDE, 1 - OUTSIDE], axis=0).T.tolist()
    return {name: Interval(*pair) for name, pair in zip(RETURN_RISKS, ends, strict=True)}
