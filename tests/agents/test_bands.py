import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import BRISK, Probe, trained
from scipy import special

from tailwise import DDPG, Bands, InputError, Move
from tailwise.agents.deep.appraisal import Appraisal
from tailwise.agents.deep.bounds import Bounds
from tailwise.agents.protocol import Task


class TwoPeaks(Probe):
    """Shows -1, 0 or 1. The middle pays 0.5, and an end that is shown pays 1, past a valley."""

    action_space = property(lambda self: gymnasium.spaces.Box(-1, 1, (1,)))

    def begin(self, key):
        return jax.random.randint(key, (1,), -1, 2).astype(jnp.float32)

    def move(self, state, action, key):
        middle, end = 0.5 - abs(action[0]), 2 * state[0] * action[0] - 1
        return Move(state, jnp.maximum(jnp.maximum(middle, end), 0), terminated=True)


def test_bands_find_the_peak_beyond_a_valley():
    agent = DDPG(
        **BRISK, bands=Bands(cuts=[[-0.7, 0.7]]), actor_encodes=False, exploration={"end": 0.3}
    )
    policy, _ = trained(TwoPeaks(), agent, steps=20_480)
    np.testing.assert_allclose(policy.predict([[-1], [0], [1]])[0][:, 0], [-1, 0, 1], atol=0.1)


def test_proposals_are_drawn_by_their_scores():
    scores = np.array([1.0, 1.5, -3.0])
    appraisal = Appraisal(None, None, np.repeat(scores[:, None], 20_000, axis=1))
    drawn = jax.jit(lambda key: Bands(temperature=0.05).drawn(appraisal, Bounds(-4, 6), key))
    shares = np.bincount(drawn(jax.random.key(0)), minlength=3) / 20_000
    np.testing.assert_allclose(shares, special.softmax(scores / 0.5), atol=0.015)


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ([[0.5, -0.5]], "must rise"),
        ([[1]], "between -1 and 1"),
        ([[0]] * 7, "more than 64"),
        ([[], [0]], "each of the 1 controls"),
    ],
)
def test_cuts_that_cannot_work_are_refused(cuts, message):
    with pytest.raises(InputError, match=rf"bands\.cuts.*{message}"):
        DDPG(bands={"cuts": cuts}).suited_to(Task.of(TwoPeaks(), 1000))
