"""The maths of each planner and posterior, against independent calculations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from tailwise.agents.bayesian import counts, replanning
from tailwise.agents.bayesian.bbi import induce, likelihood_weights
from tailwise.agents.bayesian.counts import Counts, TabularPosterior
from tailwise.agents.bayesian.erspg import model_weights, policy_gradient
from tailwise.agents.bayesian.psrl import PSRL
from tailwise.agents.bayesian.records import Records
from tailwise.agents.protocol import Task, Transitions
from tailwise.api.resolving import agent_of
from tailwise.envs.chains import Chain
from tailwise.envs.option import Option
from tailwise.envs.spaces import Observation
from tailwise.planning import backward_induction, evaluate_policy, from_arrays, stack
from tailwise.risk import CVaR, Entropic, Mean

CHAIN = Task.of(Chain(), 1000).replace(reward_range=None)
NEUTRAL = Mean()


def random_models(seed, sparse=False):
    random = np.random.default_rng(seed)
    transitions, rewards = random.dirichlet(np.ones(4), (3, 4, 2)), random.normal(size=(3, 4, 2))
    models = from_arrays(transitions, rewards, weights=[1, 2, 3])
    return stack([models[i] for i in range(3)], weights=[1, 2, 3]) if sparse else models


def steps(state, action, reward, reached, terminated=False, real=True):
    def column(values, dtype):
        return jnp.asarray(np.broadcast_to(values, len(reward))[:, None], dtype)

    no = column(False, bool)
    state, reached = (Observation((jnp.asarray(x)[:, None],)) for x in (state, reached))
    action, reward = column(action, int), column(reward, float)
    ended, real = column(terminated, bool), column(real, bool)
    return Transitions(state, ~no, action, no, reward, reached, ended, no, no, real)


def remembered(task, memory, transitions):
    remember = jax.jit(lambda: PSRL().remember(task, None, memory, transitions, jax.random.key(0)))
    return remember()[0]


@pytest.fixture(scope="module")
def memory():
    """Action 1 in state 0: six steps to state 1, two that end, and one that is not real."""
    rewards, ended = [1, 2, 3, 1, 2, 3, -50, -50, 99], [0] * 6 + [1, 1, 0]
    seen = steps([0] * 9, 1, rewards, [1] * 9, ended, real=np.arange(9) < 8)
    return remembered(CHAIN, Counts.empty(CHAIN), seen)


@pytest.mark.parametrize("dense_entries", [0, 1000], ids=["sparse", "dense"])
def test_drawn_models_have_the_posteriors_mean(memory, dense_entries, monkeypatch):
    monkeypatch.setattr(counts, "DENSE_ENTRIES", dense_entries)
    posterior = TabularPosterior(CHAIN, memory, 0.9, reward_prior=(0, 2, 3, 1))
    drawn = posterior.sample(np.random.default_rng(0), 4000)
    average, expected = drawn.averaged(), (np.array([0, 6, 0, 0, 0, 2]) + 1 / 6) / 9
    np.testing.assert_allclose(average.to_dense()[0], [np.full(6, 1 / 6), expected], atol=0.02)
    onward, final = 12 / 8, -100 / 4
    assert average.rewards[0, 1] == pytest.approx(
        onward + expected[-1] * (final - onward), abs=0.25
    )
    assert drawn.terminal.tolist() == [False] * 5 + [True]
    likeliest = posterior.likeliest()
    np.testing.assert_allclose(likeliest.to_dense()[0], [np.eye(6)[0], [0, 0.75, 0, 0, 0, 0.25]])
    np.testing.assert_allclose(likeliest.rewards[0], [-50, -11])


def test_a_crash_does_not_make_every_unknown_step_look_as_bad(memory):
    drawn = TabularPosterior(CHAIN, memory, 0.9).sample(np.random.default_rng(0), 2000)
    going_on = drawn.transitions[:, 3, 0, -1] < 1e-3
    assert np.quantile(drawn.rewards[going_on, 3, 0], 0.05) > -2


def test_a_small_spread_of_large_rewards_survives_float32():
    rewards = 1e5 + np.tile([-1, 1], 500)
    memory = remembered(CHAIN, Counts.empty(CHAIN), steps([0] * 1000, 0, rewards, [0] * 1000))
    np.testing.assert_allclose(memory.rewards[0, 0, 0], [1000, 1e5, 1000], rtol=0.01)


def test_full_records_hold_a_uniform_sample():
    task, states = Task.of(Option(), 5000), np.zeros((5000, 2), "f4")
    kept = remembered(task, Records.empty(task, 500), steps(states, 0, np.arange(5000), states))
    fifths = np.histogram(kept.reward, 5, (0, 5000))[0]
    assert len(np.unique(kept.reward)) == 500
    np.testing.assert_allclose(fifths, 100, atol=30)


@pytest.mark.parametrize(
    ("changes", "rounds"),
    [
        ({}, [1, 3, 6, 10, 15, 20]),
        ({"replan_every": 8}, [8, 16, 20]),
        ({"replan_growth": 1}, [1, 3, 6, 12, 20]),
        ({"round_length": 4}, [1, 2, 3, 4, 5]),
    ],
)
def test_the_schedule_ends_with_a_replan(changes, rounds):
    agent, task = PSRL(**changes), CHAIN.replace(steps=20)
    due = [agent.next_replan(task, done) for done in range(rounds[-1])]
    assert sorted(set(due)) == rounds
    assert all(at > done for done, at in enumerate(due))


def test_a_long_schedule_is_counted_once():
    agent, task, due = PSRL(), CHAIN.replace(steps=10**7), [0]
    replanning._schedule.cache_clear()
    while due[-1] < task.steps:
        due.append(agent.next_replan(task, due[-1]))
    assert due[:-1] == np.arange(len(due) - 1).cumsum().tolist()
    assert replanning._schedule.cache_info().misses <= 25  # once for each doubling


def test_entropic_weights_are_the_softmax():
    models, values = random_models(0), np.array([1000.0, 1003.0, 999.5])
    expected = softmax(np.log(models.masses) - 0.7 * values)
    np.testing.assert_allclose(model_weights(models, Entropic(0.7), values), expected, rtol=1e-6)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("risk", [Mean(), Entropic(2), Entropic(-1), CVaR(0.4)], ids=str)
def test_the_policy_gradient_matches_finite_differences(risk, sparse):
    models, start = random_models(1, sparse), np.array([0.7, 0.3, 0, 0])
    logits = np.random.default_rng(2).normal(size=(4, 2))

    def objective(logits):
        return risk(evaluate_policy(models, softmax(logits, -1), 0.9) @ start, models.masses)

    nudges = 1e-6 * np.eye(8).reshape(8, 4, 2)
    expected = [(objective(logits + h) - objective(logits - h)) / 2e-6 for h in nudges]
    slopes, _ = policy_gradient(models, logits, start, 0.9, risk)
    np.testing.assert_allclose((softmax(logits, -1) * slopes).ravel(), expected, atol=1e-6)


def induced(models, risk=NEUTRAL, bandwidth=1.0, draws=20):
    random = np.random.default_rng(0)
    return induce(models, 0.9, 15, random, draws=draws, bandwidth=bandwidth, risk=risk)


@pytest.mark.parametrize("risk", [Mean(), CVaR(0.3)], ids=str)
def test_bbi_with_a_sharp_belief_is_backward_induction(risk):
    chain = Chain().mdp
    values, masses = induced(stack([chain] * 3), risk)
    expected = backward_induction(chain, 0.9, 15).values
    np.testing.assert_allclose(risk.score(values, masses).max(axis=-1), expected)


def test_bbis_weights_keep_the_spread_that_the_mean_field_loses():
    """One state that pays 0 or 1 for ever. The value is 0 or 7.94, so its deviation is 3.97."""
    models = from_arrays(np.ones((2, 1, 1, 1)), np.arange(2.0).reshape(2, 1, 1))

    def deviation(bandwidth):
        values, masses = induced(models, bandwidth=bandwidth, draws=1000)
        return np.sqrt(np.cov(values.ravel(), aweights=masses.ravel()))

    assert deviation(None) == pytest.approx(0.5 * np.sqrt((1 - 0.81**15) / 0.19), rel=0.1)
    assert 2 * deviation(None) < deviation(0.1) < 4.5


def test_bbis_shortcut_for_the_mean_changes_nothing():
    plain, general = (induced(random_models(3), risk).values for risk in (Mean(), CVaR(1)))
    np.testing.assert_allclose(plain, general)
    np.testing.assert_allclose(plain, induced(random_models(3, sparse=True)).values)


def test_the_bandwidth_doubles_until_the_weights_mean_something():
    weights = likelihood_weights(np.array([[1e6]]), np.array([[0.0], [1e5]]), 1e-3)
    np.testing.assert_allclose(weights, [[0], [1]], atol=1e-5)


@pytest.mark.parametrize("name", ["ersbi", "erspg", "bbi"])
@pytest.mark.parametrize(
    ("risk", "unsure", "sure"), [("mean", 1, 1), ("cvar:0.3", 0, 1), ("optimistic-cvar:0.3", 1, 1)]
)
def test_aversion_waits_for_evidence(name, risk, unsure, sure):
    """Action 0 pays 1. Action 1 pays 4 in one model and -1 in the other."""
    models = from_arrays(np.full((2, 5, 2, 5), 0.2), np.tile([[[1, 4]], [[1, -1]]], (1, 5, 1)))
    agent = agent_of(name).replace(models=models, epistemic_risk=risk, discount=0.0)
    agent = agent.replace({"draws": 1000, "horizon": 3} if name == "bbi" else {})
    model, memory = agent.init(CHAIN, None)
    visited = memory._replace(starts=memory.starts + 1)
    sharp = visited._replace(
        transitions=memory.transitions.at[0, 1, 0].set(50),
        rewards=memory.rewards.at[0, 0, 1].set(jnp.array([50.0, 4, 0])),
    )
    plans = [agent.replan(CHAIN, model, m, np.random.default_rng(0)) for m in (visited, sharp)]
    assert [plan.tables["preference"][0].argmax() for plan in plans] == [unsure, sure]
    assert plans[0].tables["mean"][0] == pytest.approx([1, 1.5], abs=0.2)
    assert plans[0].tables["disagreement"][0] == pytest.approx([0, 2.5], abs=0.2)
