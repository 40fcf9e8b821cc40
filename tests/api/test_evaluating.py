import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import SuddenOrLong

import tailwise
from tailwise import InputError


class Foreign(gymnasium.Env):
    """Half of the episodes crash at step 1; the rest last 10 steps, each faster than the last."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doomed, self.steps = self.np_random.random() < 0.5, 0
        return 0, {"speed": 99.0}

    def step(self, action):
        self.steps += 1
        info = {"crashed": self.doomed, "speed": float(self.steps)}
        return 0, 2.0, self.doomed, self.steps == 10, info


def assert_scores_of_foreign(scored):
    crashes, others = scored.failures, scored.episodes - scored.failures
    assert scored.failure_rate == pytest.approx(0.5, abs=0.1)
    assert sorted(scored.returns) == [2] * crashes + [20] * others
    assert scored.mean_speed == pytest.approx((crashes + 55 * others) / (crashes + 10 * others))
    assert scored.cvar_return == pytest.approx(2)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("size", [3, 64])
def test_vector_environments_count_short_episodes_fairly(mode, size):
    envs = SyncVectorEnv([Foreign] * size, autoreset_mode=mode)
    assert_scores_of_foreign(tailwise.evaluate("random", envs, episodes=200))


@pytest.mark.parametrize("env", [Foreign, Foreign()], ids=["factory", "instance"])
def test_single_environments(env):
    assert_scores_of_foreign(tailwise.evaluate("random", env, episodes=200))


@pytest.mark.parametrize("episodes", [300, 1500])
def test_native_environments_count_short_episodes_fairly(episodes):
    scored = tailwise.evaluate("random", SuddenOrLong(), episodes=episodes)
    assert len(scored.returns) == episodes
    assert scored.failure_interval.low < 0.5 < scored.failure_interval.high
    assert scored.mean_length == pytest.approx(100 - 99 * scored.failure_rate)


def test_no_failure_rate_is_invented():
    scored = tailwise.evaluate("random", "CartPole-v1", episodes=20)
    assert (scored.failure_rate, scored.failure_interval, scored.mean_speed) == (None, None, None)
    assert scored.mean_return == pytest.approx(scored.mean_length)


def test_no_failures_still_leave_room_for_some():
    scored = tailwise.evaluate("idm", "highway-fast", episodes=200, env_settings={"cars": 0})
    assert scored.failure_interval == pytest.approx((0, 0.0183), abs=1e-4)


def test_seeds_repeat_and_differ():
    first, again, other = (
        tailwise.evaluate("idle", "highway-fast", seed=seed).returns for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert np.mean(first == other) < 0.2


def test_a_trained_policy_drives_in_the_real_highway_env(driver):
    scored = tailwise.evaluate(driver.path, "highway_env:highway-fast-v0", episodes=8)
    assert scored.failures <= 2
    assert scored.mean_return > 19
    assert 20 < scored.mean_speed < 30


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        ("idle", None, "name the environment"),
        ("idle", "highway-fats", "Did you mean 'highway-fast'"),
        ("idle", "no_such_module:Road-v0", "cannot import no_such_module"),
        ("idle", "CartPole-v1", "five driving actions"),
        ("idm", "highway_env:highway-fast-v0", "a built-in road"),
        ("random", "probes:SuddenOrLon", "Did you mean 'SuddenOrLong'"),
        (print, "highway", "no `predict`"),
        ("nowhere", None, "not a run folder"),
    ],
)
def test_bad_input_is_refused(policy, env, message):
    with pytest.raises(InputError, match=message):
        tailwise.evaluate(policy, env)


def test_a_policy_is_refused_where_the_spaces_differ(driver):
    with pytest.raises(InputError, match=r"shape \(5, 5\).* has .* \(4,\)"):
        tailwise.evaluate(driver.policy, "CartPole-v1")


@pytest.mark.parametrize("make", [gymnasium.make, lambda name: gymnasium.make_vec(name, 32)])
def test_the_autopilot_is_switched_off_again_in_a_borrowed_environment(make):
    env = make("tailwise/highway-fast-v0")
    assert tailwise.evaluate("idm", env, episodes=32).failure_rate == 0
    assert tailwise.evaluate("idle", env, episodes=32).failure_rate > 0.7


def test_what_an_environment_does_past_its_end_is_ignored():
    class Rots(SuddenOrLong):
        def move(self, state, action, key):
            rotten = jnp.where(state > 0, jnp.nan, state)
            return super().move(state, action, key)._replace(state=rotten)

    class Fussy:
        def predict(self, observation, deterministic):
            assert np.isfinite(observation).all()
            return np.zeros(len(observation), int), None

    assert set(tailwise.evaluate(Fussy(), Rots(), episodes=50).returns) == {1, 100}
