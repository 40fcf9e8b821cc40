import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from tailwise.agents.deep.priorities import Priorities
from tailwise.agents.deep.replay import Replay, Stored
from tailwise.agents.protocol import Task, Transitions
from tailwise.envs.spaces import Observation, Spaces


def task_of(space):
    return Task(**dict(Spaces.of_gymnasium(space, spaces.Discrete(2))), steps=1)


def stored(rewards, length=4, **flags):
    """One environment's steps. Each observation is the step's number; `flags` name steps."""
    replay = Replay.empty(task_of(spaces.Discrete(99)), length, 1, members=1)
    for step, reward in enumerate(rewards):
        marks = {name: flags.get(name) == step for name in ("explored", "terminated", "truncated")}
        transition = Transitions(
            observation=Observation((step,)),
            first=step - 1 in (flags.get("terminated"), flags.get("truncated")),
            action=0,
            reward=reward,
            reached=Observation((step + 1,)),
            failure=False,
            real=flags.get("reset") != step,
            **marks,
        )
        whole = jax.tree.map(lambda x: jnp.full((1, 1), x), transition)
        replay = replay.add(Stored.of(whole, jnp.full((1, 1, 1), step % 2 == 1)))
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
    sample = replay.stretches(jnp.array([before]), members=1, n_steps=3, discount=0.5)
    assert sample.reward + sample.discount * 8 == expected
    assert (*sample.observation.parts, *sample.reached.parts) == (before, before + steps)


@pytest.mark.parametrize(("count", "kept"), [(2, [0, 1]), (6, [2, 3, 4, 5])])
def test_samples_are_uniform_over_what_is_kept_and_never_join_new_to_old(count, kept):
    replay = stored([1] * count)
    places = replay.uniform_places(jax.random.key(0), 4000)
    sample = replay.stretches(places, members=1, n_steps=3, discount=1.0)
    (first,), (last,) = sample.observation.parts, sample.reached.parts
    starts, counts = np.unique(first, return_counts=True)
    assert starts.tolist() == kept
    np.testing.assert_allclose(counts / 4000, 1 / len(kept), atol=0.03)
    np.testing.assert_array_equal(last, np.minimum(first + 3, count))
    np.testing.assert_array_equal(sample.reward, last - first)
    np.testing.assert_array_equal(sample.mask[:, 0], first % 2)


def test_nothing_is_learned_from_a_step_that_was_spent_on_a_reset():
    replay = stored([1] * 4, reset=1)
    sample = replay.stretches(jnp.array([1, 3]), members=1, n_steps=1, discount=1.0)
    assert sample.mask[:, 0].tolist() == [False, True]


@pytest.mark.parametrize(
    "space",
    [spaces.Box(0, 1, (2,)), spaces.Discrete(5), spaces.Box(0, 255, (84, 84, 4), np.uint8)],
    ids=["two numbers", "a label", "an image"],
)
def test_the_buffer_is_hardly_larger_than_the_raw_transitions(space):
    memory = jax.eval_shape(
        lambda: (Replay.empty(task_of(space), 10_000, 1, members=20), Priorities.empty(10_000))
    )
    raw = 2 * np.asarray(space.sample()).nbytes + 4 + 4 + 1  # with action, reward and end
    assert sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(memory)) < 1.3 * raw * 10_000


def test_places_are_drawn_in_proportion_to_their_latest_priority():
    places, wanted = jnp.array([0, 17, 300, 999]), np.array([1.0, 2.0, 0.0, 5.0])
    tree = Priorities.empty(1000).set(places, jnp.full(4, 1e6)).set(places, jnp.asarray(wanted))
    drawn, priorities = jax.jit(lambda: tree.draw(jax.random.key(0), 8000))()
    counts = np.bincount(drawn, minlength=1000)
    np.testing.assert_allclose(counts[np.asarray(places)] / 8000, wanted / 8, atol=0.02)
    assert np.count_nonzero(counts) == 3
    assert set(priorities[drawn == 17].tolist()) == {2}
