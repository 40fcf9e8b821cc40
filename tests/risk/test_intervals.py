import numpy as np
import pytest
from scipy import stats

from tailwise.risk import CVaR, Mean, MeanStd, VaR, WorstCase, estimate, proportion_interval
from tailwise.risk.intervals import student_margin


@pytest.mark.parametrize(("events", "trials"), [(0, 200), (3, 200), (200, 200), (1, 1)])
def test_proportions_match_scipys_exact_interval(events, trials):
    expected = stats.binomtest(events, trials).proportion_ci(method="exact")
    assert proportion_interval(events, trials) == pytest.approx(tuple(expected), abs=1e-9)


@pytest.mark.parametrize(
    ("risk", "truth"),
    [(Mean(), 0), (CVaR(0.25), -1.27111), (VaR(0.1), stats.norm.ppf(0.1))],
    ids=str,
)
def test_intervals_cover_the_truth_about_as_often_as_they_say(risk, truth):
    samples = np.random.default_rng(0).normal(size=(200, 150))
    intervals = [estimate(risk, sample, confidence=0.9).interval for sample in samples]
    assert 0.84 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.97


@pytest.mark.parametrize("size", [500, 200_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_interval_for_a_mean_has_the_textbook_width(size, weighted):
    random = np.random.default_rng(1)
    sample = random.normal(size=size)
    weights = random.exponential(size=size) if weighted else np.ones(size)
    error = np.sqrt(np.sum(weights**2 * sample**2)) / weights.sum()
    low, high = estimate(Mean(), sample, weights).interval
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_what_a_sample_cannot_bound_is_left_open():
    assert estimate(WorstCase(), [3, 1, 2]) == (1, (-np.inf, 1))
    assert estimate(VaR(0.01), np.arange(20)).interval.low == -np.inf
    assert estimate(Mean(), [4]).interval.summary() == [None, None]


def test_students_margin_is_scipys():
    sample = np.random.default_rng(0).normal(size=(5, 3))
    low, high = stats.ttest_1samp(sample, 0).confidence_interval(0.9)
    assert student_margin(sample, 0.9) == pytest.approx((high - low) / 2)
    assert student_margin(sample[:1]).tolist() == [np.inf] * 3


@pytest.mark.parametrize("size", [300, 6000])
@pytest.mark.parametrize("risk", [CVaR(0.1), MeanStd(1)], ids=str)
def test_the_interval_is_that_of_a_plain_bootstrap(risk, size):
    random = np.random.default_rng(2)
    sample = -random.exponential(size=size).round(1)
    plain = np.quantile(risk(random.choice(sample, (1000, size))), [0.025, 0.975])
    assert estimate(risk, sample).interval == pytest.approx(plain, abs=0.1 * np.ptp(plain))


def test_a_weighted_quantile_of_a_large_sample_has_the_exact_intervals_width():
    sample = np.random.default_rng(3).normal(size=400_000)
    exact, weighted = (estimate(VaR(0.4), sample, w).interval for w in (None, 1 + 0 * sample))
    assert weighted == pytest.approx(exact, abs=0.1 * (exact.high - exact.low))
