"""The rule by which a claim holds, on figures whose answer is known."""

import json

import numpy as np
import pytest
from scipy import stats

from tailwise.risk import Estimate, Interval
from tailwise.risk.intervals import over_seeds
from tailwise.studies.evidence import Check, above, exactly, lead, weakest, within


def figure(low, high):
    return Estimate((low + high) / 2, Interval(low, high))


@pytest.mark.parametrize(
    ("found", "needs", "verdict"),
    [
        (figure(1, 3), above(0), "holds"),
        (figure(-1, 9), above(0), "unclear"),
        (figure(-3, -1), above(0), "fails"),
        (exactly(0), above(0), "fails"),
        (figure(-1, 1), within(2), "holds"),
        (figure(-9, 9), within(2), "unclear"),  # noise does not show that two things are alike
        (figure(3, 4), within(2), "fails"),
        (exactly(np.nan), above(0), "unclear"),
    ],
)
def test_a_claim_needs_its_whole_interval(found, needs, verdict):
    check = Check("claim", found, "more", needs)
    assert (check.verdict, check.holds) == (verdict, verdict == "holds")


def test_a_lead_has_the_interval_of_the_paired_t_test():
    theirs = np.array([10.0, 200, 35, 480, 90])
    ours = theirs + np.array([1.0, 1.2, 0.7, 1.1, 0.9])
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert lead(ours, theirs).interval == pytest.approx(tuple(expected))
    assert Check("claim", lead(ours, theirs), "more").holds


def test_five_seeds_of_noise_rarely_support_a_claim():
    noise = np.random.default_rng(0).normal(size=(4000, 2, 5))
    share = np.mean([Check("claim", lead(*pair), "more").holds for pair in noise])
    assert share == pytest.approx(0.025, abs=0.008)


def test_one_seed_supports_nothing_and_still_gives_json():
    summary = Check("claim", over_seeds([1e9]), "more").summary()
    assert json.loads(json.dumps(summary, allow_nan=False))["interval"] == [None, None]
    assert (summary["holds"], summary["verdict"]) == (False, "unclear")


def test_the_weakest_lead_decides():
    clear, wide, behind = figure(1, 2), figure(-5, 50), figure(-2, -1)
    assert weakest([clear, wide]) == wide
    assert weakest([clear, wide, behind]) == behind
