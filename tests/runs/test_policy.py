import copy

import gymnasium
import numpy as np
import pytest

from tailwise import InputError


@pytest.fixture(scope="module")
def observations():
    return gymnasium.make_vec("tailwise/highway-fast-v0", num_envs=600).reset(seed=0)[0]


def test_one_observation_or_any_batch(driver, observations):
    actions, state = driver.policy.predict(observations)
    singly = [driver.policy.predict(observation)[0] for observation in observations]
    assert (actions.shape, singly[0].shape, state) == ((600,), (), None)
    assert gymnasium.spaces.Discrete(5).contains(singly[0])
    assert np.mean(actions == singly) > 0.99  # a near-tie may round either way
    assert len(set(actions)) > 1
    np.testing.assert_array_equal(copy.deepcopy(driver.policy).predict(observations)[0], actions)
    assert driver.policy.explain(observations[0]).composite_risk.shape == (5,)


def test_it_explores_only_when_asked(driver, observations):
    greedy, exploring = (
        driver.policy.predict(observations, deterministic=d)[0] for d in (True, False)
    )
    assert 0 < np.mean(greedy != exploring) < 0.2


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        (np.zeros(25), r"shape \(5, 5\)"),
        (np.zeros((0, 5, 5)), r"shape \(5, 5\)"),
        (np.full((5, 5), np.nan), "NaN"),
        ((np.zeros((5, 5)), {}), "pass its first item"),
    ],
)
def test_a_bad_observation_is_refused(driver, observation, message):
    with pytest.raises(InputError, match=message):
        driver.policy.predict(observation)
