import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_mdps import all_distributions, as_sparse, from_rows, played_out, random_arrays

from tailwise import InputError, planning
from tailwise.risk import CVaR, Mean, estimate, parse_risk

SEEDS = st.integers(0, 10**6)
SAFE_OR_GAMBLE = [(0, 0, 1, 1, 1), (0, 1, 1, 0.9, 3), (0, 1, 1, 0.1, -7)]


@pytest.mark.parametrize("risk", ["cvar:0.3", "evar:0.4", "entropic:0.7", "entropic:-1", "worst"])
@settings(max_examples=10)
@given(SEEDS, st.sampled_from([0.8, 1]))
def test_no_policy_with_memory_does_better(risk, seed, discount):
    arrays, risk = random_arrays(seed, states=2), parse_risk(risk)
    every = np.array(all_distributions(*arrays, discount, horizon=3))
    found = planning.best_policy(planning.from_arrays(*arrays), discount, 3, risk=risk)
    assert found.value == pytest.approx(risk(every[:, 0], every[:, 1]).max(), abs=2e-3)
    assert found.value == pytest.approx(risk(*played_out(*arrays, found.policy)), abs=1e-6)


@pytest.mark.parametrize("risk", ["var:0.2", "wang:0.2", "mean-std:1", "optimistic-cvar:0.2"])
def test_other_measures_say_that_they_are_heuristic_and_report_what_they_attain(risk):
    arrays, risk = random_arrays(3), parse_risk(risk)
    found = planning.best_policy(as_sparse(*arrays), 0.9, 4, risk=risk)
    assert not found.optimal
    assert found.value == pytest.approx(risk(*played_out(*arrays, found.policy)))
    assert found.value >= found.neutral.value


@pytest.mark.parametrize("risk", ["cvar:1", "optimistic-cvar:1", "entropic:0", "mean-std:0"])
def test_the_mean_under_another_name_is_solved_exactly(risk):
    found = planning.best_policy(from_rows(*SAFE_OR_GAMBLE), 1, risk=risk)
    assert (found.optimal, found.value) == (True, pytest.approx(2))


def test_cvar_uses_what_was_earned_even_beside_a_freak_disaster():
    """After a loss only a gamble can reach the target; after a win it would put that at risk."""
    luck = [(0, 0, 1, 0.5, 0), (0, 0, 1, 0.5 - 1e-9, 2), (0, 0, 2, 1e-9, -1e6)]
    choice = [(1, 0, 2, 1, 0), (1, 1, 2, 0.5, 2), (1, 1, 2, 0.5, -1)]
    freak = [(1, 1, 2, 1e-10, -1e6)]
    found = planning.best_policy(from_rows(*luck, *choice, *freak), 1, risk="cvar:0.6")
    assert [found.policy.act(1, 1, earned) for earned in (0, 2)] == ["1", "0"]
    assert found.value == pytest.approx(0.75, abs=3e-3)


@pytest.mark.parametrize("aversion", [1e-14, 1e6])
def test_extreme_aversions_meet_the_mean_and_the_worst_case(aversion):
    mdp = as_sparse(*random_arrays(0))
    limit = planning.best_policy(mdp, 0.8, risk="mean" if aversion < 1 else "worst").value
    found = planning.best_policy(mdp, 0.8, risk=f"entropic:{aversion}")
    assert found.value == pytest.approx(limit, abs=1e-3)


@pytest.mark.parametrize("risk", ["cvar:0.1", "evar:0.1", "wang:0.1", "cvar:1"])
@pytest.mark.parametrize("discount", [0, 0.5])
@pytest.mark.parametrize("reward", [0, 1e4])
def test_a_certain_return(risk, discount, reward):
    found = planning.best_policy(from_rows((0, 0, 0, 1, reward)), discount, risk=risk)
    assert found.value == pytest.approx(reward / (1 - discount))


def test_a_long_sum_of_coins_is_binomial_even_with_few_bins():
    from scipy.stats import binom

    mdp = from_rows((0, 0, 0, 0.3, 1), (0, 0, 0, 0.7, 0))
    policy, heads = planning.stationary_policy(mdp, {0: 0}, 1, 400), np.arange(401)
    truth = CVaR(0.05)(heads, binom.pmf(heads, 400, 0.3))
    assert CVaR(0.05)(*planning.return_distribution(mdp, policy)) == pytest.approx(truth)
    values, masses = planning.return_distribution(mdp, policy, bins=64)
    assert CVaR(0.05)(values, masses) == pytest.approx(truth, rel=5e-3)
    assert Mean()((values - 120) ** 2, masses) == pytest.approx(400 * 0.3 * 0.7)


@pytest.mark.parametrize("risk", ["mean", "cvar:0.2", "evar:0.5", "entropic:0.1"])
def test_with_no_horizon_simulation_confirms_the_value(risk):
    mdp = as_sparse(*random_arrays(5, states=4))
    found = planning.best_policy(mdp, 0.7, risk=risk)
    low, high = estimate(
        risk, planning.simulate(mdp, found.policy, 20_000), confidence=0.998
    ).interval
    assert low < found.value < high


def test_undiscounted_episodes_are_simulated_to_their_end():
    mdp = planning.from_gymnasium("FrozenLake-v1")
    returns = planning.simulate(mdp, planning.best_policy(mdp, 1).policy, 3000)
    assert returns.mean() == pytest.approx(14 / 17, abs=0.025)


@pytest.mark.parametrize(
    ("risk", "epistemic_risk", "action", "value"),
    [
        ("mean", "mean", "1", 2),
        ("mean", "worst", "1", 2),
        ("cvar:0.2", "mean", "2", 1.5),
        ("cvar:0.2", "worst", "0", 1),
        ("entropic:5", "cvar:0.25", "0", 1),
    ],
)
def test_the_two_kinds_of_risk_are_told_apart(risk, epistemic_risk, action, value):
    """Action 1 is a known gamble. Action 2 is certain, but the models disagree on it."""
    models = [from_rows(*SAFE_OR_GAMBLE, (0, 2, 1, 1, pays)) for pays in (0, 2)]
    both = planning.stack(models, weights=[1, 3])
    found = planning.best_policy(both, 0.9, risk=risk, epistemic_risk=epistemic_risk)
    assert (found.policy.act(0), found.value) == (action, pytest.approx(value))


def test_copies_of_one_model_reach_its_own_optimum():
    mdp = as_sparse(*random_arrays(2))
    alone, copies = (
        planning.best_policy(each, 0.9, 4, risk="cvar:0.2")
        for each in (mdp, planning.stack([mdp] * 2))
    )
    assert copies.value == pytest.approx(alone.value)
    assert alone.value > alone.neutral.value


@pytest.mark.parametrize(
    ("states", "settings", "message"),
    [
        (2, {"discount": 1}, "needs a horizon"),
        (2, {"discount": 0.9999999}, "steps that matter"),
        (2, {"discount": 95}, "from 0 to 1"),
        (2, {"discount": 0.9, "horizon": 0}, "horizon must be"),
        (2, {"discount": 0.9, "start": "x"}, "no state 'x'"),
        (200, {"discount": 0.9}, "for CVaR.*limit is 50,000"),
    ],
)
def test_what_cannot_be_solved_is_refused(states, settings, message):
    with pytest.raises(InputError, match=message):
        planning.best_policy(as_sparse(*random_arrays(0, states)), risk="cvar:0.1", **settings)


@pytest.mark.parametrize(
    ("name", "discount", "horizon", "start", "optima"),
    [
        ("machine", 0.8, 100, 1, (-0.989, -6.729, -4.59)),
        ("ruin", 0.95, 200, 8, (17.107, 5.260, 9.03)),
        ("inventory1", 0.9, 100, 1, (219.396, 188.419, 195.5)),
        ("riverswim", 0.98, 100, 1, (872.898, 302.77, 380.8)),
    ],
)
def test_public_optima(public_data, name, discount, horizon, start, optima):
    mdp = planning.read_mdp(public_data / "risk-mdps" / f"{name}.csv")
    margins = {"mean": {"abs": 1e-3}, "evar:0.1": {"rel": 2e-3}, "cvar:0.1": {"rel": 5e-3}}
    for (risk, margin), best in zip(margins.items(), optima, strict=True):
        found = planning.best_policy(mdp, discount, horizon, start=start, risk=risk)
        assert found.value == pytest.approx(best, **margin)
    returns = planning.simulate(mdp, found.policy, 20_000)
    low, high = estimate(risk, returns, confidence=0.998).interval
    assert low < found.value < high


def test_public_riverswim(public_data):
    mdp = planning.read_mdp(public_data / "craam2" / "riverswim_mdp.csv")
    assert planning.best_policy(mdp, 0.9, start=0).value == pytest.approx(1530.964, abs=1e-3)
