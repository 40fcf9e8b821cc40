import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwise.agents.bandits.evidence import Evidence
from tailwise.risk import CVaR


def after(pulls, arms, atoms):
    evidence = Evidence.empty(np, (arms,), atoms)
    for arm, reward in pulls:
        evidence = evidence.updated(arm, reward)
    return evidence


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([-3.5, 0.0, 0.1, 1e6])), min_size=1))
def test_no_more_values_than_atoms_are_kept_exactly(pulls):
    evidence, seen = after(pulls, arms=2, atoms=4), {reward for _, reward in pulls}
    assert (evidence.low, evidence.high) == (min(seen), max(seen))
    assert evidence.two_valued == (len(seen) <= 2)
    for arm in {arm for arm, _ in pulls}:
        rewards = np.sort([reward for pulled, reward in pulls if pulled == arm])
        values, weights = (part[:, arm] for part in evidence.atoms)
        np.testing.assert_array_equal(values.repeat(weights), rewards)
        assert evidence.mean[arm] == pytest.approx(rewards.mean(), abs=1e-6)
        assert evidence.scatter[arm] == pytest.approx(len(rewards) * rewards.var())


def test_merged_atoms_keep_the_mean_and_the_tail():
    rewards = -np.random.default_rng(0).lognormal(size=3000)
    atoms = after([(0, reward) for reward in rewards], arms=1, atoms=32).atoms
    for level in (1, 0.25, 0.05, 0.01):
        kept = CVaR(level)(atoms.values[:, 0], atoms.weights[:, 0])
        assert kept == pytest.approx(CVaR(level)(rewards), rel=1e-9 if level == 1 else 0.005)
