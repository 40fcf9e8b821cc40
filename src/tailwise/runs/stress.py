"""Searching a box of conditions for the worst, and telling which of them matter.

Points of the box are in units of its sides, from 0 to 1. A *trial* plays an episode at each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from tailwise.risk import Interval, proportion_interval

Points = Float[np.ndarray, "episode condition"]
SURVEY_SHARE = 0.25
"""Of the episodes, those that are spread over the whole box."""
ROUNDS, NARROWING = 6, 0.5
"""The rest are played in rounds. Each keeps this much of a range whose effect is clear."""
LEVELS = 4
FEWEST_FAILURES = 30
"""While it has seen fewer, the search goes by the return."""
SIGNIFICANT = 3.5  # standard errors; high, since every condition is tested in every round


class Trials(NamedTuple):
    points: Points
    returns: np.ndarray
    failed: np.ndarray
    """NaN where the environment does not say."""


Trial = Callable[[Points], Trials]
"""It may play at other points than it is given, or fewer, and says where it did."""


class Effect(NamedTuple):
    """What each quarter of a condition's range gives, with the others spread over theirs."""

    mean_return: list[float]
    return_interval: list[Interval]
    failure_rate: list[float] | None
    failure_interval: list[Interval] | None


class Found(NamedTuple):
    worst: Float[np.ndarray, " condition"]
    by_failures: bool
    effects: list[Effect]


def search(trial: Trial, conditions: int, episodes: int, random: np.random.Generator) -> Found:
    """Survey the box, then close in on the top of a fitted response surface.

    A condition keeps its whole range until its effect is clear. As the others narrow, failures grow
    common enough to show it.
    """
    played = [trial(_spread(round(SURVEY_SHARE * episodes), conditions, random))]
    survey, each = played[0], round((1 - SURVEY_SHARE) * episodes / ROUNDS)
    low, width = np.zeros(conditions), np.ones(conditions)
    while True:
        points, returns, failed = map(np.concatenate, zip(*played, strict=True))
        shares = (points - low) / width
        inside = (np.abs(shares - 0.5) <= 0.5).all(axis=1)
        by_failures = bool(np.nansum(failed[inside]) >= FEWEST_FAILURES)
        harm = np.nan_to_num(failed) if by_failures else -returns
        top, clear = highest_point(shares[inside], harm[inside])
        worst = (low + width * top).clip(0, 1)
        if len(played) > ROUNDS:
            counted = not np.isnan(failed).all()
            effects = [_effect(survey, i, counted) for i in range(conditions)]
            return Found(worst, by_failures, effects)
        width = np.where(clear, NARROWING * width, width)
        low = np.where(clear, np.clip(worst - width / 2, 0, 1 - width), low)
        played.append(trial(low + width * _spread(each, conditions, random)))


def highest_point(points: Points, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The top of a fitted sum of parabolas, and along which axes the data leave no doubt of it.

    >>> points = np.random.default_rng(0).random((99, 2))
    >>> top, clear = highest_point(points, points[:, 0] - (points[:, 1] - 0.3) ** 2)
    >>> top.round(2).tolist(), clear.tolist()
    ([1.0, 0.3], [True, True])
    """
    centred = 2 * points - 1
    terms = np.hstack([centred, centred**2, np.ones((len(points), 1))])
    inverse = np.linalg.pinv(terms.T @ terms)
    fitted = inverse @ (terms.T @ heights)
    errors = np.sqrt(np.diag(inverse).clip(0) * np.var(heights - terms @ fitted))
    slope, curvature = fitted[:-1].reshape(2, -1)
    sloped, curved = (np.abs(fitted) > SIGNIFICANT * errors)[:-1].reshape(2, -1)
    peaked = curved & (curvature < 0)
    top = np.where(peaked, slope / np.where(peaked, -2 * curvature, 1), np.sign(slope))
    return (top.clip(-1, 1) + 1) / 2, sloped | peaked


def _spread(count: int, conditions: int, random: np.random.Generator) -> Points:
    """A Latin hypercube: every condition covers its range evenly."""
    strata = random.permuted(np.tile(np.arange(count), (conditions, 1)), axis=1).T
    return (strata + random.random(strata.shape)) / count


def _effect(survey: Trials, condition: int, counts_failures: bool) -> Effect:
    level = np.minimum(survey.points[:, condition] * LEVELS, LEVELS - 1).astype(int)
    groups = [level == index for index in range(LEVELS)]
    means = [float(survey.returns[group].mean()) for group in groups]
    margins = [1.96 * float(survey.returns[group].std() / group.sum() ** 0.5) for group in groups]
    intervals = [Interval(m - margin, m + margin) for m, margin in zip(means, margins, strict=True)]
    if not counts_failures:
        return Effect(means, intervals, None, None)
    counts = [(int(np.nansum(survey.failed[group])), int(group.sum())) for group in groups]
    rates = [failures / episodes for failures, episodes in counts]
    return Effect(means, intervals, rates, [proportion_interval(*count) for count in counts])
