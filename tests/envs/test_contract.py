"""What every environment must do, natively and through Gymnasium."""

import copy
import pickle

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from probes import Breaks, Forever, Match, SuddenOrLong

from tailwise import HighwayFast, InputError, Move
from tailwise.api.catalogue import ENVIRONMENTS
from tailwise.api.environments import native_environment
from tailwise.compiled import jit, one_kernel
from tailwise.envs.batch import Batch
from tailwise.envs.bridge import GymnasiumVectorEnv
from tailwise.envs.tabular import TabularEnvironment

ROAD = "tailwise/highway-fast-v0"


@pytest.mark.parametrize("env", [*ENVIRONMENTS, SuddenOrLong(horizon=9)], ids=lambda e: str(e)[:12])
def test_steps_stay_within_what_is_declared(env):
    env = native_environment(env)
    if isinstance(env, TabularEnvironment):  # some never end, but for a long time limit
        env = env.replace(horizon=101)

    space = batch_space(batch_space(env.action_space, 16), 210)
    space.seed(0)
    actions = space.sample()

    def step(state, given):
        return env.step(state, *given)

    def play(key):
        return jax.lax.scan(step, env.reset(key, 16), (actions, jax.random.split(key, 210)))[1]

    play = jit(play)
    outcome, reached, observation = steps = jax.device_get(play(jax.random.key(0)))
    assert all(env.observation_space.contains(x) for x in np.concatenate(reached))
    assert (
        env.reward_range[0] <= outcome.reward.min() <= outcome.reward.max() <= env.reward_range[1]
    )
    assert outcome.failure.any() == env.can_fail
    assert outcome.terminated[outcome.failure].all()
    np.testing.assert_array_equal(reached[~outcome.done], observation[~outcome.done])
    assert not np.array_equal(reached[outcome.done], observation[outcome.done])
    jax.tree.map(np.testing.assert_array_equal, play(jax.random.key(0)), steps)


@pytest.mark.parametrize("name", ENVIRONMENTS)
@pytest.mark.filterwarnings("error", "ignore:.*(infinity|symmetric and normalized)")
def test_gymnasiums_checker_passes(name):
    check_env(gymnasium.make(f"tailwise/{name}-v0", render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_whole_episodes(mode):
    envs = GymnasiumVectorEnv(Breaks(horizon=3), num_envs=2, autoreset_mode=mode)
    envs.reset(seed=0)
    seen, ends = [], []
    for _ in range(7):
        observation, _, _, truncated, info = envs.step(np.zeros(2, int))
        seen.append(observation[0, 0])
        if truncated.any():
            ends.append(info.get("final_obs", observation)[0][0])
        if truncated.any() and mode is AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": truncated})
    assert ends == [3, 3]
    assert (
        seen
        == {
            AutoresetMode.NEXT_STEP: [1, 2, 3, 0, 1, 2, 3],
            AutoresetMode.SAME_STEP: [1, 2, 0, 1, 2, 0, 1],
            AutoresetMode.DISABLED: [1, 2, 3, 1, 2, 3, 1],
        }[mode]
    )


def test_gymnasiums_wrappers_count_the_right_returns():
    envs = RecordEpisodeStatistics(GymnasiumVectorEnv(Forever(), num_envs=3))
    envs.reset(seed=0)
    for _ in range(18):
        envs.step(np.zeros(3, int))
    assert list(envs.return_queue) == list(envs.length_queue) == [5] * 9


def test_make_vec_gives_the_compiled_batch_with_settings():
    envs = gymnasium.make_vec(ROAD, num_envs=4, observed_cars=3, render_mode="rgb_array")
    first, _ = envs.reset(seed=0)
    envs.inputs["autopilot"] = np.array([True, False, False, False])
    observation, *_, info = envs.step(np.full(4, 3))
    assert isinstance(envs, GymnasiumVectorEnv)
    assert envs.observation_space.contains(observation)
    assert observation.shape == (4, 3, 5)
    assert info["speed"][0] <= 25 < info["speed"][1:].max()
    np.testing.assert_array_equal(envs.reset(seed=0)[0], first)
    assert not np.array_equal(*envs.render()[:2])


def test_a_crash_is_drawn():
    def red_pixels():
        return np.all(env.render() == [0xF0, 0x52, 0x4F], axis=-1).sum()

    env = gymnasium.make(ROAD, render_mode="rgb_array")
    env.reset(seed=0)
    assert red_pixels() == 0
    while not env.step(3)[2]:
        pass
    assert red_pixels() > 500


@pytest.mark.parametrize("action", [5, -1, 1.5, "left", [1, 2], None])
def test_an_action_outside_the_space_is_refused(action):
    env, envs = gymnasium.make(ROAD).unwrapped, gymnasium.make_vec(ROAD, num_envs=1)
    with pytest.raises(InputError, match="from 0 to 4"):
        env.step(action)
    with pytest.raises(InputError, match="from 0 to 4"):
        envs.step([action])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike_and_apart(duplicate):
    env = gymnasium.make(ROAD)
    env.reset(seed=0)
    env.step(0)
    twin = duplicate(env)
    np.testing.assert_equal(twin.step(3), env.step(3))
    assert twin.step(4)[-1]["speed"] < env.step(3)[-1]["speed"]


def test_a_batch_of_uneven_shards_keeps_its_episodes_apart():
    envs = GymnasiumVectorEnv(Match(), num_envs=601)
    observations, _ = envs.reset(seed=0)
    right = np.arange(601) % 2 == 0
    answers = observations[:, 0] - 1000
    np.testing.assert_array_equal(
        envs.step(np.where(right, answers, (answers + 2) % 3 - 1))[1], right
    )
    assert not np.array_equal(observations[:200], observations[201:401])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            {"begin": lambda *_: np.zeros(1, int), "move": lambda _, s, *__: Move(s + 0.5, 0)},
            "int32",
        ),
        ({"begin": lambda *_: np.zeros(2)}, "observations of shape"),
        ({"move": lambda _, s, *__: Move(s, s)}, "reward must be one number"),
        ({"action_space": property(lambda _: gymnasium.spaces.MultiBinary(2))}, "Box or Discrete"),
        ({"__annotations__": {"costs": list[float]}, "costs": [1.0]}, "Declare a tuple"),
        ({"__annotations__": {"cost": float}}, "env.cost: it has no default"),
    ],
)
def test_mistakes_in_a_users_environment_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        native_environment(type("Mine", (Forever,), {"__module__": __name__, **mistake}))


@pytest.mark.parametrize("name", ["highway", "highway-fast"])
def test_one_kernel_steps_as_many_do(name):
    env, key = native_environment(name), jax.random.key(0)

    def driven(advance):
        def step(state, _):
            return advance(state, np.array([3, 0]), key)

        return jit(lambda: jax.lax.scan(step, env.reset(key, 2), length=12)[1])()

    one, many = driven(one_kernel(env.advance)), driven(env.advance)
    np.testing.assert_allclose(one.reward, many.reward, atol=1e-3)
    np.testing.assert_array_equal(one.failure, many.failure)
    assert many.failure.any()
    program = Batch(env, 2, AutoresetMode.NEXT_STEP).programs
    values = np.zeros((2, len(program.conditions)), "f4")
    words = program.begin.eval_shape(np.zeros(2, np.uint32), values)[0]
    assert "xla_cpu_small_call" in program.step.lower(words, np.zeros((2, 2), "f4")).as_text()


def test_roads_that_differ_in_conditions_share_their_programs_and_keep_their_own_values():
    def first_reward(**settings):
        envs = gymnasium.make_vec(ROAD, 2, cars=0, lanes=1, **settings)
        envs.reset(seed=0)
        return envs.step(np.ones(2, int))[1], envs.batch.programs

    (usual, programs), (other, same) = first_reward(), first_reward(rewards={"collision": -2})
    assert same is programs
    np.testing.assert_allclose([usual[0], other[0]], [1.2 / 1.5, 2.2 / 2.5], rtol=1e-6)


def test_a_road_of_your_own_may_read_its_conditions_from_its_settings():
    class Own(HighwayFast):
        def reset(self, key, count):
            return super().reset(key, count)

    assert Own(density=1.1).dynamics.density == 1.1
    assert Batch(Own(), 1, AutoresetMode.DISABLED).programs.conditions == ()
