import numpy as np
import pytest
from scipy import stats

from tailwise.reports.page.statistics import Sample, paired, rate_difference, summarise
from tailwise.runs.evaluation import Episodes


def sample(returns, failed=0, seed=0):
    ones = np.ones(len(returns))
    return Sample.of(Episodes(np.asarray(returns, float), ones, failed * ones, np.nan * ones), seed)


def test_seeds_get_students_interval_and_pairs_of_seeds_the_paired_one():
    first, second = np.random.default_rng(0).normal(size=(2, 5, 30))
    a, b = ([sample(x, seed=at) for at, x in enumerate(side)] for side in (first, second))
    wanted = stats.ttest_1samp(first.mean(axis=1), 0).confidence_interval()
    assert summarise(a)["mean_return"].interval == pytest.approx(wanted)
    wanted = stats.ttest_rel(first.mean(axis=1), second.mean(axis=1)).confidence_interval()
    assert paired(a, b).figures["mean_return"].interval == pytest.approx(wanted)


def test_seeds_that_never_fail_do_not_give_a_rate_or_a_difference_of_no_width():
    seeds = [sample(np.arange(100), seed=seed) for seed in range(2)]
    assert summarise(seeds)["failure_rate"].interval == pytest.approx((0, 0.0183), abs=1e-4)
    low, high = paired(seeds, seeds).figures["failure_rate"].interval
    assert (low, high) == pytest.approx((-0.0183, 0.0183), abs=1e-4)


def test_one_pair_cancels_the_luck_that_it_shares():
    random = np.random.default_rng(0)
    luck, edge = random.normal(0, 100, 400), random.normal(1, 1, 400)
    found = paired([sample(luck + edge)], [sample(luck)]).figures
    wanted = stats.ttest_1samp(edge, 0).confidence_interval()
    assert found["mean_return"].interval == pytest.approx(wanted, abs=0.02)
    assert 0.5 < found["cvar_return"].interval.low < 1 < found["cvar_return"].interval.high < 1.5


def test_a_handful_of_episodes_shows_no_clear_difference():
    found = paired([sample([5, 6])], [sample([1, 2])]).figures["mean_return"]
    assert found == (4, (-np.inf, np.inf))


def test_samples_of_other_episodes_are_not_paired():
    assert paired([sample([1, 2])], [sample([1, 2], seed=1)]) is None
    assert paired([sample([1, 2])], [sample([1, 2, 3])]) is None


@pytest.mark.parametrize(("gained", "lost"), [(0.002, 0), (0.02, 0.01), (0.4, 0.5), (0.95, 0.01)])
def test_the_interval_of_a_paired_rate_covers_the_truth_and_is_not_much_too_wide(gained, lost):
    draws = np.random.default_rng(0).multinomial(500, [gained, lost, 1 - gained - lost], 1000)
    low, high = np.transpose([rate_difference(*map(int, counts[:2]), 500) for counts in draws])
    assert np.mean((low <= gained - lost) & (gained - lost <= high)) >= 0.94
    normal = 2 * 1.96 * np.sqrt((gained + lost - (gained - lost) ** 2) / 500)
    assert np.mean(high - low) < normal + 0.012
