"""The range of returns, rewards-to-go, and the search over continuous actions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwise import CrossEntropy, RandomShooting
from tailwise.agents.deep.bounds import Bounds, Streaks
from tailwise.agents.deep.reinforce import reward_to_go
from tailwise.agents.protocol import Transitions


@jax.jit
def tracked(rewards, ends, discount):
    return Streaks.empty(1).after(rewards[:, None], ends[:, None], discount).bounds(discount)


@given(
    st.lists(st.tuples(st.integers(-100, 100), st.integers(0, 9)), min_size=30, max_size=30),
    st.floats(0, 0.995),
)
def test_the_tracked_range_holds_every_return_that_was_seen(steps, discount):
    rewards, ends = np.array(steps, float).T
    low, high = tracked(rewards, ends == 9, discount)
    later = 0.0
    for reward, end in zip(rewards[::-1], ends[::-1], strict=True):
        later = reward + discount * later * (end != 9)
        assert low - 1e-2 <= later <= high + 1e-2


def test_outputs_keep_their_meaning_when_the_range_grows():
    old, new, outputs = Bounds(-1.0, 3.0), Bounds(-50.0, 7.0), np.array([-2.0, 0.5])
    factor, shift = old.carried_to(new)
    np.testing.assert_allclose(
        new.returns(factor * outputs + shift), old.returns(outputs), atol=1e-4
    )


@pytest.mark.parametrize(("end", "expected"), [(None, 3.75), ("truncated", 4), ("terminated", 2)])
def test_reward_to_go(end, expected):
    flags = {name: jnp.array([False, name == end, False]) for name in ("terminated", "truncated")}
    steps = Transitions(*[None] * 10)._replace(reward=jnp.array([1.0, 2, 3]), **flags)
    assert reward_to_go(steps, jnp.full(3, 8.0), discount=0.5)[0] == expected


def test_refitting_finds_a_peak_better_than_as_many_blind_samples():
    peaks = np.random.default_rng(0).uniform(-1, 1, (3, 200)).astype(np.float32)

    def miss(search):
        def score(candidates):
            return -((candidates - peaks[:, None]) ** 2).sum(axis=0)

        found = jax.jit(lambda: search(score, peaks.shape, jax.random.key(0)))()
        return np.linalg.norm(found - peaks, axis=0).mean()

    blind = miss(RandomShooting(samples=96))
    assert miss(CrossEntropy(samples=24, elites=5, refits=3)) < 0.7 * blind < 0.7 * 0.35
