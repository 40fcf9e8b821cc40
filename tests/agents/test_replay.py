import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tailwise.agents.deep.replay import Replay
from tailwise.agents.protocol import Transitions


def stored(rewards, length=4, **flags):
    """One environment's steps. Each observation is the step's number; `flags` name steps."""
    replay = Replay.empty(length, 1, (), members=1)
    for step, reward in enumerate(rewards):
        marks = {name: flags.get(name) == step for name in ("explored", "terminated", "truncated")}
        transition = Transitions(step, 0, reward=reward, reached=step + 1, failure=False, **marks)
        replay = replay.add(
            jax.tree.map(lambda x: jnp.full((1, 1), x), transition), jnp.full((1, 1, 1), step % 2)
        )
    return replay


@pytest.mark.parametrize("before", [0, 3], ids=["plain", "across the seam"])
@pytest.mark.parametrize(
    ("flags", "expected", "steps"),
    [
        ({}, 3.75, 3),
        ({"truncated": 1}, 4, 2),
        ({"terminated": 1}, 2, 2),
        ({"explored": 2}, 4, 2),
        ({"explored": 0}, 3.75, 3),
    ],
)
def test_three_step_returns(before, flags, expected, steps):
    replay = stored([9] * before + [1, 2, 3], **{k: v + before for k, v in flags.items()})
    sample = replay.stretches(
        jnp.array([before]), jnp.array([0]), written=before + 3, n_steps=3, discount=0.5
    )
    assert sample.reward + sample.discount * 8 == expected
    assert (sample.observation, sample.reached) == (before, before + steps)


@pytest.mark.parametrize(("count", "kept"), [(2, [0, 1]), (6, [2, 3, 4, 5])])
def test_samples_are_uniform_over_what_is_kept_and_never_join_new_to_old(count, kept):
    sample = stored([1] * count).sample(
        jax.random.key(0), 4000, round_length=1, n_steps=3, discount=1.0
    )
    starts, counts = np.unique(sample.observation, return_counts=True)
    assert starts.tolist() == kept
    np.testing.assert_allclose(counts / 4000, 1 / len(kept), atol=0.03)
    np.testing.assert_array_equal(sample.reached, np.minimum(sample.observation + 3, count))
    np.testing.assert_array_equal(sample.reward, sample.reached - sample.observation)
    np.testing.assert_array_equal(sample.mask[:, 0], sample.observation % 2)
