import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import trained
from scipy import special, stats

import tailwise
from tailwise.agents.deep.appraisal import Appraisal
from tailwise.agents.protocol import Situation
from tailwise.api.tuning import tuned_settings
from tailwise.runs.ledger import Tally

COUNT = 20_000
RISKS = np.array([[3.0, 0.0, 2.0], [3.0, 4.0, 0.0]])  # two members' views of three actions


def steps(strategy, given, count=1):
    """What it does in `count` steps of many episodes, at the end of training."""

    def step(situation, key):
        action, mood = strategy(given, situation, key)
        return situation._replace(first=jnp.zeros(COUNT, bool), mood=mood), action

    start = Situation(
        None,
        jnp.ones(COUNT, bool),
        jnp.zeros((COUNT, strategy.mood_size(3 if isinstance(given, Appraisal) else 2))),
        1.0,
    )
    return np.asarray(jax.lax.scan(step, start, jax.random.split(jax.random.key(0), count))[1])


def appraisal(allowed=None):
    risks = jnp.repeat(RISKS[..., None], COUNT, axis=-1)
    allowed = allowed and np.repeat(np.array(allowed)[:, None], COUNT, axis=1)
    return Appraisal(risks, jnp.full(risks.shape, 0.5), risks.mean(axis=0), allowed)


def shares(actions):
    return np.bincount(actions.ravel(), minlength=3) / actions.size


SCORES = RISKS.mean(axis=0)
STRATEGIES = [
    (tailwise.EpsilonGreedy(end=0.3, persistence=1), [0.8, 0.1, 0.1]),
    (tailwise.EpsilonGreedy(end=0.3, curve="exponential"), [0.8, 0.1, 0.1]),
    (tailwise.Boltzmann(end=2), special.softmax(SCORES / (2 * SCORES.std()))),
    (tailwise.SampledMember(), [0.5, 0.5, 0]),
    (tailwise.Optimism(), [0, 1, 0]),
]


@pytest.mark.parametrize(("strategy", "expected"), STRATEGIES, ids=lambda s: getattr(s, "kind", ""))
def test_actions_come_in_the_right_shares(strategy, expected):
    np.testing.assert_allclose(shares(steps(strategy, appraisal(), 3)), expected, atol=0.015)


def test_thompson_draws_from_what_the_members_dispute_between_actions():
    spreads = (RISKS - RISKS.mean(axis=1, keepdims=True)).std(axis=0)
    draws = stats.norm(SCORES, spreads).rvs((COUNT, 3), random_state=0)
    found = shares(steps(tailwise.Thompson(correlation=0.5), appraisal(), 3))
    np.testing.assert_allclose(found, shares(draws.argmax(axis=1)), atol=0.015)


@pytest.mark.parametrize(
    "strategy", [*(s for s, _ in STRATEGIES), tailwise.Thompson()], ids=lambda s: s.kind
)
def test_a_masked_action_is_never_taken(strategy):
    found = shares(steps(strategy, appraisal([False, True, True])))
    assert found[0] == 0
    if strategy.kind == "epsilon-greedy":
        np.testing.assert_allclose(found, [0, 0.85, 0.15], atol=0.015)


def test_a_sampled_member_is_followed_for_the_whole_episode_and_persistent_draws_for_a_while():
    assert not np.diff(steps(tailwise.SampledMember(), appraisal(), 5), axis=0).any()
    first, second = steps(tailwise.EpsilonGreedy(end=1, persistence=10), appraisal(), 2)
    drawn_afresh = (1 - 1 / 10) / np.log(10)  # the mean of 10 ** -u, for u uniform
    assert np.mean(first != second) == pytest.approx(drawn_afresh * 2 / 3, abs=0.015)


@pytest.mark.parametrize(
    ("noise", "correlation"),
    [
        (tailwise.GaussianNoise(end=0.2), 0),
        (tailwise.OrnsteinUhlenbeck(end=0.2, correlation=0.8), 0.8),
    ],
)
def test_noise_has_its_size_and_memory_and_is_independent_between_controls(noise, correlation):
    drawn = steps(noise, jnp.zeros((COUNT, 2)), 10)
    np.testing.assert_allclose(drawn.std(axis=1), 0.2, rtol=0.03)
    assert np.corrcoef(drawn[-2:, :, 0])[0, 1] == pytest.approx(correlation, abs=0.03)
    assert np.corrcoef(drawn[-1].T)[0, 1] == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("solves", [True, False])
def test_only_deep_exploration_finds_the_treasure(solves):
    agent = tailwise.BootstrappedDQN().over(tuned_settings(["deep-sea"], "bootstrapped-dqn"))
    if not solves:
        agent = agent.replace(members=1, prior_scale=0, exploration=tailwise.EpsilonGreedy())
    _, state = trained(tailwise.DeepSea(size=30), agent, steps=60_000)
    tally = Tally(*state.world.ledger.tally.sum(axis=1))
    assert (tally.failures / tally.episodes < 0.9) == solves
