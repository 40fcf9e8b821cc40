import jax
import numpy as np
import pytest
from scipy import integrate, stats

from tailwise import InputError, bandits
from tailwise.agents.bandits.agent import KeyedDraws
from tailwise.agents.bandits.rules import rule_of
from tailwise.bandits import compare_bandits

NAMES = ["epsilon-greedy", "ucb", "thompson"]
STEADY_OR_WILD = bandits.Bandit(means=(0, 1), spreads=(0.2, 2))
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def after(rule, pulls, arms=2, runs=1):
    evidence = rule.no_evidence(np, arms, runs)
    for arm, reward in pulls:
        evidence = evidence.updated(np.full(runs, arm), np.full(runs, float(reward)))
    return evidence


@pytest.mark.parametrize("risk", ["mean", "cvar:0.25"])
def test_a_neglected_arms_bound_grows_and_an_untried_arm_goes_first(risk):
    rule, start = bandits.UCB(risk=risk), [(0, 0.2), (1, 1)]
    early, late = (after(rule, start + [(1, 1)] * more, arms=3) for more in (0, 99))
    assert rule.index(late, None)[0] > rule.index(early, None)[0] >= 0.2
    assert rule.choose(late, np.random.default_rng(0)) == 2


@pytest.mark.parametrize("risk", ["mean", "cvar:0.25"])
@pytest.mark.parametrize("library", ["numpy", "jax"])
def test_thompson_pulls_an_arm_as_often_as_it_may_be_best(library, risk):
    rule = bandits.ThompsonSampling(risk=risk, atoms=2)
    evidence = after(rule, [(0, 1)] * 9 + [(0, 0)] + [(1, 1)] * 5 + [(1, 0)], runs=20_000)
    if library == "jax":
        arms = jax.jit(lambda *given: rule.choose(given[0], KeyedDraws(given[1])))(
            evidence, jax.random.key(0)
        )
    else:
        arms = rule.choose(evidence, np.random.default_rng(0))
    if risk == "mean":
        truth = integrate.quad(lambda p: stats.beta.pdf(p, 10, 2) * stats.beta.sf(p, 6, 2), 0, 1)[0]
    else:
        random = np.random.default_rng(1)
        first, second = (
            rule.risk([0, 1, 2 - wins / (wins + 1)], random.dirichlet([1, wins, 1], 100_000))
            for wins in (9, 5)
        )
        truth = np.mean((second > first) + (second == first) / 2)
    assert np.mean(arms) == pytest.approx(truth, abs=0.012)


def test_thompson_draws_a_gaussian_mean_from_students_t():
    rule = bandits.ThompsonSampling()
    evidence = after(rule, [(0, 1), (0, 2), (0, 6), (1, 12)], runs=5000)
    scale = np.sqrt(14 + (12 - 3 - 3 * np.std([1, 2, 6])) ** 2) / 3
    draws = rule.index(evidence, np.random.default_rng(0))[0]
    assert stats.kstest(draws, stats.t(3, 3, scale).cdf).pvalue > 0.01


def test_epsilon_is_the_share_of_random_pulls():
    rule = bandits.EpsilonGreedyBandit(epsilon=0.3)
    evidence = after(rule, [(0, -3), (1, -1), (2, -2)], arms=3, runs=20_000)
    shares = np.bincount(rule.choose(evidence, np.random.default_rng(0))) / 20_000
    np.testing.assert_allclose(shares, [0.1, 0.8, 0.1], atol=0.01)


@pytest.mark.parametrize("risk", ["mean", "cvar:0.1", "mean-std:2"])
@pytest.mark.parametrize("name", NAMES)
def test_the_risk_decides_the_arm_at_any_scale(name, risk):
    rule, shares = rule_of(name).replace(risk=risk), []
    for scale, shift in ((1, 0), (1e-9, 0), (1e6, -1e9)):
        arms = bandits.Bandit(means=(shift, shift + scale), spreads=(0.2 * scale, 2 * scale))
        shares.append(bandits.regret_curve(rule, arms, pulls=300, runs=10).shares)
    assert shares[0][int(risk == "mean")] > 0.75
    np.testing.assert_allclose(shares[1:], [shares[0]] * 2, atol=0.02)


@pytest.mark.parametrize("risk", ["mean", "optimistic-cvar:0.5"])
@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_a_gamble_that_first_pays_nothing_is_not_given_up(name, risk):
    rule, random = rule_of(name).replace(risk=risk, atoms=2), np.random.default_rng(0)
    evidence = after(rule, [(0, 5), (1, 0)], runs=200)
    for _ in range(300):
        arm = rule.choose(evidence, random)
        evidence = evidence.updated(arm, np.where(arm, 10.0 * (random.random(200) < 0.7), 5))
    assert np.mean(rule.best(evidence)) > 0.97


def test_a_ruinous_arm_does_not_blur_the_others():
    arms = bandits.Bandit(means=(0, 1, -1e4), spreads=1)
    for curve in compare_bandits(arms, ["ucb", "thompson"], pulls=500, runs=20).values():
        assert curve.shares[1] > 0.9


def test_gittins_play_follows_the_exact_index_within_and_past_its_table():
    rule = bandits.Gittins(discount=0.9, prior=(0.8, 2))
    for wins, losses in [(0, 0), (3, 1), (0, 100), (90, 60), (3, 400), (500, 10)]:
        evidence = after(rule, [(0, 1)] * wins + [(0, 0)] * losses)
        exact = bandits.gittins_index(0.8 + wins, 2 + losses, 0.9)
        assert rule.index(evidence, None)[0, 0] == pytest.approx(exact, abs=5e-4)


def test_regret_of_random_play_is_the_mean_gap_and_its_interval_covers_that():
    rule, arms = bandits.EpsilonGreedyBandit(epsilon=1), bandits.Bandit(means=(0.2, 0.6))
    curve = bandits.regret_curve(rule, arms, pulls=20, runs=20_000)
    np.testing.assert_allclose(curve.mean, 0.2 * curve.pulls, atol=0.02)
    intervals = [curve._replace(runs=runs).final.interval for runs in np.hsplit(curve.runs, 1000)]
    assert 0.93 < np.mean([low <= 4 <= high for low, high in intervals]) < 0.97


def test_rules_are_compared_under_one_risk_and_plotted(tmp_path):
    rules, plot = ["thompson", bandits.UCB(risk="mean")], tmp_path / "plots" / "regret.svg"
    curves = compare_bandits(STEADY_OR_WILD, rules, risk="cvar:0.1", pulls=200, runs=10, plot=plot)
    assert curves["thompson"].final.interval.high < curves["ucb, risk mean"].final.interval.low
    assert "ucb, risk mean" in plot.read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rules": ["tompson"]}, "Did you mean 'thompson'"),
        ({"rules": []}, "no rules"),
        ({"rules": "gittins"}, "rewards of 0 or 1"),
        ({"rules": "gittins", "risk": "cvar:0.1"}, "only the mean"),
        ({"risk": "worst"}, "no worst case"),
        ({"runs": 1}, "runs must be"),
        ({"runs": 10**5, "pulls": 10**8}, "the limit is"),
        ({"plot": "regret.csv"}, "must end in"),
    ],
)
def test_what_cannot_be_simulated_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        compare_bandits(STEADY_OR_WILD, **changes)
