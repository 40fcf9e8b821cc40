import numpy as np
import pytest
from scipy import stats

from tailwise import InputError
from tailwise.envs.bandit import Bandit


def test_arms_pay_as_declared():
    noise, arms = stats.norm.ppf(np.linspace(0, 1, 10_001)[1:-1, None]), np.arange(3)
    coins = Bandit(means=(0, 0.3, 1)).reward(arms, noise)
    np.testing.assert_allclose(coins.mean(axis=0), [0, 0.3, 1], atol=1e-3)
    assert set(coins.flat) == {0, 1}
    normal = Bandit(means=(-5, 0, 5), spreads=(0, 1, 2)).reward(arms, noise)
    np.testing.assert_allclose(normal.mean(axis=0), [-5, 0, 5], atol=1e-3)
    np.testing.assert_allclose(normal.std(axis=0), [0, 1, 2], atol=1e-2)


@pytest.mark.parametrize(
    ("risk", "discount"),
    [
        ("mean", 0),
        ("cvar:0.05", 2 * stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05),
        ("evar:0.05", 2 * np.sqrt(-2 * np.log(0.05))),
        ("entropic:3", 3 * 2**2 / 2),
    ],
)
def test_true_risks_match_the_closed_forms(risk, discount):
    risks = Bandit(means=(1, 7), spreads=(2, 0)).risks(risk)
    np.testing.assert_allclose(risks, [1 - discount, 7], atol=1e-4)


def test_true_risks_of_bernoulli_arms():
    np.testing.assert_allclose(Bandit(means=(0.5, 0.9, 1)).risks("cvar:0.25"), [0, 0.6, 1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"means": (0.5, 2)}, "set spreads too"),
        ({"means": (0.5,)}, "at least 2"),
        ({"means": (0, np.nan)}, "means"),
        ({"spreads": (1, 2)}, "each of the 10 arms"),
        ({"spreads": -1}, "spreads"),
    ],
)
def test_bad_arms_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Bandit(**settings)
