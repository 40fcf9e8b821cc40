"""The native tasks against Gymnasium's own, and deep sea against its definition."""

import itertools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tailwise import CartPole, DeepSea, InputError, Pendulum
from tailwise.envs.episodic import Episodes


@pytest.mark.parametrize(
    ("ours", "name"), [(CartPole(), "CartPole-v1"), (Pendulum(), "Pendulum-v1")]
)
def test_every_step_agrees_with_gymnasium(ours, name):
    theirs, befores, actions, results = gymnasium.make(name), [], [], []
    theirs.action_space.seed(0)
    theirs.reset(seed=0)
    for _ in range(3000):
        befores.append(np.array(theirs.unwrapped.state))
        actions.append(theirs.action_space.sample())
        results.append(theirs.step(actions[-1])[:3])
        if results[-1][2] or len(results) % 200 == 0:
            theirs.reset()
    states = np.array(befores)
    if name == "Pendulum-v1":
        states[:, 0] = np.angle(np.exp(1j * states[:, 0]))
    start = Episodes(jnp.float32(states), jnp.zeros(3000, int))
    _, step = jax.jit(ours.step)(start, np.array(actions), jax.random.key(0))
    observations, rewards, terminated = map(np.array, zip(*results, strict=True))
    np.testing.assert_allclose(step.reached, observations, atol=1e-5)
    np.testing.assert_allclose(step.outcome.reward, rewards, atol=1e-5)
    np.testing.assert_array_equal(step.outcome.terminated, terminated)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert ours.horizon == theirs.spec.max_episode_steps

    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(1000)])
    drawn = jax.jit(lambda: ours.observe(ours.reset(jax.random.key(0), 1000)))()
    np.testing.assert_allclose(drawn.std(axis=0), starts.std(axis=0), rtol=0.1)


def test_one_of_all_the_ways_through_the_deep_sea_finds_the_treasure():
    ways = np.array(list(itertools.product([0, 1], repeat=6)))
    envs = gymnasium.make_vec("tailwise/deep-sea-v0", num_envs=64, size=6)
    envs.reset(seed=0)
    _, rewards, ends, _, infos = zip(*map(envs.step, ways.T), strict=True)
    returns = np.sum(rewards, axis=0)
    assert [end.all() for end in ends] == [False] * 5 + [True]
    np.testing.assert_allclose(np.sort(returns)[-2:], [0, 0.99], atol=1e-6)
    np.testing.assert_array_equal(infos[-1]["failure"], returns < 0.9)
    assert 0 < ways[returns.argmax()].sum() < 6  # no constant action finds it
    assert DeepSea(size=6).observation_space.n == 22


def test_continuous_actions_are_clipped_and_nonsense_is_refused():
    env = gymnasium.make("tailwise/pendulum-v0").unwrapped
    results = []
    for torque in (2.0, 50.0):
        env.reset(seed=0)
        results.append(env.step([torque]))
    np.testing.assert_equal(*results)
    for action in ([np.nan], [1, 2], "left"):
        with pytest.raises(InputError, match=r"numbers of shape \(1,\)"):
            env.step(action)
