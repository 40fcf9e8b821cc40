import jax
import numpy as np
from probes import SMALL, SuddenOrLong

from tailwise.agents.protocol import Task
from tailwise.runs.ledger import Tally
from tailwise.runs.native_loop import NativeLoop


def advanced(splits, *, two_cores):
    env = SuddenOrLong(horizon=6)
    loop = NativeLoop(env, SMALL, Task.of(env, 1280), two_cores=two_cores)
    with loop.running():
        state = loop.start(jax.random.key(0))
        for rounds in splits:
            state = loop.advance(state, rounds)
    return state


def test_two_cores_do_what_the_fused_loop_does():
    fused, halves = advanced([5], two_cores=False), advanced([5], two_cores=True)
    np.testing.assert_array_equal(fused.world.ledger.tally, halves.world.ledger.tally)
    for ours, theirs in zip(*map(jax.tree.leaves, (fused.model, halves.model)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_split_into_bursts_changes_no_bit():
    whole, pieces = advanced([10], two_cores=False), advanced([1, 6, 3], two_cores=False)
    jax.tree.map(np.testing.assert_array_equal, whole.model, pieces.model)


def test_the_tally_counts_whole_episodes():
    tally = Tally(*advanced([10], two_cores=False).world.ledger.tally.sum(axis=1))
    assert tally.reward == tally.steps == 1280
    assert tally.returns == tally.lengths == tally.failures + 6 * (tally.episodes - tally.failures)
