import numpy as np
import pytest
from scipy.special import expit

from tailwise.runs.stress import Trials, search


def rate(points):
    """Worst where the first is high, the second is at 0.3, and the third is low only with both."""
    a, b, c, _ = np.moveaxis(points, -1, 0)
    return expit(-4 + 3 * a - 6 * (b - 0.3) ** 2 + (1 - c) * (3 * a - 1))


@pytest.mark.parametrize("seed", range(5))
def test_the_search_comes_near_the_true_worst(seed):
    random = np.random.default_rng(seed)

    def trial(points):
        failed = random.random(len(points)) < rate(points)
        return Trials(points, -1.0 * failed, 1.0 * failed)

    found = search(trial, 4, 40_000, random)
    assert found.by_failures
    assert rate(found.worst) > 0.93 * rate(np.array([1, 0.3, 0, 0]))
    spans = [np.ptp(effect.failure_rate) for effect in found.effects]
    assert np.argmax(spans) == 0
    assert np.argmin(spans) == 3
    truth = rate(random.random((10**5, 4)) * [0.25, 1, 1, 1]).mean()
    assert found.effects[0].failure_rate[0] == pytest.approx(truth, abs=0.006)


@pytest.mark.parametrize("failed", [0.0, np.nan])
def test_without_failures_it_goes_by_the_return(failed):
    def trial(points):
        return Trials(points, points[:, 0] - points[:, 1], np.full(len(points), failed))

    found = search(trial, 2, 400, np.random.default_rng(0))
    assert not found.by_failures
    np.testing.assert_allclose(found.worst, [0, 1])
    assert (found.effects[0].failure_rate is None) == np.isnan(failed)


@pytest.mark.parametrize("seed", range(5))
def test_conditions_that_matter_only_in_a_rare_corner_are_found(seed):
    """Failures are under 1% of the box, and 40% at its worst."""
    random, weights = np.random.default_rng(seed), np.array([4, 2, 2, 0.7, 0.5, 0.5, 0.4, 0, 0])

    def chance(points):
        return 0.4 * np.exp((points - 1) @ weights)

    def trial(points):
        failed = 1.0 * (random.random(len(points)) < chance(points))
        return Trials(points, random.normal(size=len(points)) - failed, failed)

    assert chance(search(trial, 9, 40_000, random).worst) > 0.36
