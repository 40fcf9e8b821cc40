"""Stress tests and the fallback, on a short run of the default driver."""

import functools
import json
import pickle
import shutil
from typing import ClassVar

import gymnasium
import jax
import numpy as np
import pydantic
import pytest
from typer.testing import CliRunner

import tailwise
from tailwise import HighwayFast, InputError
from tailwise.cli import app
from tailwise.envs import batch
from tailwise.envs.boxes import check_corners, plausible_box
from tailwise.envs.varying import Varied
from tailwise.runs.policy import FixedPolicy


def command(*words):
    ran = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(ran.stdout)


def test_stress_finds_worse_conditions_which_evaluate_meets_again(driver, tmp_path):
    run, plot = shutil.copytree(driver.path, tmp_path / "run"), tmp_path / "stress.png"
    found = command("stress", run, "--search-episodes", 5120, "--plot", plot)
    assert found["worst"]["failure_interval"][0] > 3 * found["nominal"]["failure_rate"]
    assert found == json.loads((run / "stress.json").read_text())
    assert plot.stat().st_size > 10_000

    settings = found["worst"].pop("settings")
    assert all(low <= settings[key] <= high for key, (low, high) in found["box"].items())
    changes = [f"--set=env.{key}={value}" for key, value in settings.items()]
    assert command("evaluate", run, *changes) == found["worst"]
    assert found["steps"] == driver.metrics[-1].steps

    saved = (run / "stress.json").read_bytes()
    assert (
        tailwise.stress(run, box=found["box"] | {"density": (1, 1.1)}, search_episodes=5120).path
        is None
    )
    assert (run / "stress.json").read_bytes() == saved


class Slope(tailwise.EpisodicEnvironment):
    """One step, which pays `-tilt`."""

    observation_space: ClassVar = gymnasium.spaces.Box(0, 1, (1,))
    action_space: ClassVar = gymnasium.spaces.Discrete(2)
    tilt: float = 0.0

    def begin(self, key):
        return np.zeros(1, np.float32)

    def move(self, state, action, key):
        return tailwise.Move(state, -self.cost, True)

    @functools.cached_property
    def cost(self):
        return self.tilt


class Branching(Slope):
    @property
    def cost(self):
        return self.tilt if self.tilt > 0 else 0.0


class Deriving(Slope):
    _cost: float = 0.0

    @pydantic.model_validator(mode="after")
    def _derive(self):
        self._cost = self.tilt
        return self

    @property
    def cost(self):
        return self._cost


def test_the_settings_of_a_native_environment_are_searched_with_one_compilation():
    env, made = Slope(), batch._programs.cache_info().misses
    assert env.cost == 0  # which is now cached
    found = tailwise.stress("random", env, box={"tilt": (0, 4)}, episodes=2)
    assert found.settings == {"tilt": 4}
    np.testing.assert_allclose(
        found.effects["tilt"].mean_return, [-0.5, -1.5, -2.5, -3.5], atol=0.02
    )
    assert batch._programs.cache_info().misses - made < 10  # of 112 points


def test_no_two_points_of_a_search_share_their_luck():
    class Lottery(Slope):
        def move(self, state, action, key):
            return tailwise.Move(state, jax.random.normal(key), True)

    found = tailwise.stress("random", Lottery(), box={"tilt": (0, 4)}, episodes=2)
    assert len(set(found.effects["tilt"].mean_return)) == 4


@pytest.mark.parametrize("env", [Branching(), Deriving()], ids=["branch", "validator"])
def test_a_setting_that_python_reads_is_not_traced(env):
    assert not Varied(env=env).serves({"tilt": (0, 4)})


class Ice(gymnasium.Env):
    """Its `info` has the key only when it fails."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, slip=0.0):
        self.slip = slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {"fell": True} if self.np_random.random() < self.slip else {}


@pytest.mark.filterwarnings("error")
def test_failures_seen_under_stress_or_in_training_make_a_silent_evaluation_count_none(tmp_path):
    found = tailwise.stress(
        "random", Ice, box={"slip": (0, 1)}, search_episodes=400, failure="info:fell"
    )
    assert (found.nominal.failures, found.worst.failures) == (0, 100)

    options = {"env_settings": {"slip": 0.5}, "failure": "info:fell", "episodes": 2}
    run = tailwise.train(Ice, "q-learning", steps=20, out=tmp_path, **options)
    assert tailwise.evaluate(run.path, Ice, env_settings={"slip": 0}).failures == 0


def test_a_driver_warns_of_observations_in_other_units(driver):
    env = gymnasium.make("tailwise/highway-fast-v0", duration=1)
    in_metres = gymnasium.wrappers.TransformObservation(env, lambda x: 200 * x, None)
    with pytest.warns(UserWarning, match="between -1 and 1"):
        tailwise.evaluate(driver.policy, in_metres, episodes=1)


def test_a_setting_that_is_a_whole_number_is_searched_in_whole_steps():
    found = tailwise.stress(
        "random", "deep-sea", box={"size": (2, 3)}, search_episodes=400, episodes=4
    )
    assert repr(found.settings) == "{'size': 3}"


class Ledge(gymnasium.Env):
    """One step, which fails more often the more wind there is. Rain does nothing."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, wind=0.0, rain=0.0):
        self.wind = wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {"failure": self.np_random.random() < self.wind}


def test_stress_takes_a_box_of_keywords_for_a_gymnasium_environment():
    box = {"rain": (0, 9), "wind": (0, 0.6)}
    found = tailwise.stress("random", Ledge, box=box, episodes=400)
    assert found.settings["wind"] > 0.55
    assert list(found.effects) == ["wind", "rain"]
    assert (found.nominal.failures, found.path) == (0, None)
    assert found.worst.failure_rate == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(
    ("env", "box", "message"),
    [
        ("cartpole", None, "states no plausible box"),
        ("highway-fast", {"densty": (1, 2)}, "box.densty: .* Did you mean 'density'"),
        ("highway-fast", {"density": (2, 1)}, "box.density: .* lower end first"),
        ("highway-fast", {"density": 2}, "box.density: give a range"),
        ("highway-fast", {"min_traffic_speed": (20, 26)}, "above max_traffic_speed"),
    ],
)
def test_a_box_that_cannot_be_searched_is_refused(env, box, message):
    with pytest.raises(InputError, match=message):
        tailwise.stress("random", env, box=box)


@pytest.mark.parametrize(
    "settings", [{}, {"density": 3.1}, {"min_traffic_speed": 26, "max_traffic_speed": 29}]
)
def test_the_plausible_box_follows_the_roads_settings_and_stays_valid(settings):
    road = HighwayFast(**settings)
    box = plausible_box(road)
    check_corners(road, box)
    assert all(box[key][0] <= value <= box[key][1] for key, value in settings.items())
    assert box.keys() == road.plausible.keys()
    assert settings or box == road.plausible


def test_the_fallback_is_rare_where_it_was_calibrated_and_saves_a_driver_elsewhere(driver):
    unchanged = tailwise.evaluate(driver.path, seed=1, fallback=driver.policy)
    assert unchanged.fallback_share == pytest.approx(0.01, abs=0.004)
    # The autopilot leads to other states, so its share can differ from the calibrated one.
    assert 0 < command("evaluate", driver.path, "--fallback", "--seed", 1)["fallback_share"] <= 0.02
    alone, helped = (
        command("evaluate", driver.path, "--env", "highway-stalled-car", *flag)
        for flag in ([], ["--fallback"])
    )
    assert alone["fallback_share"] == 0
    assert helped["failure_rate"] < alone["failure_rate"] / 2


def test_explain_flags_what_the_threshold_says(driver):
    policy = pickle.loads(pickle.dumps(tailwise.load(driver.path)))
    assert policy.threshold == driver.policy.threshold > 0
    observations = np.random.default_rng(0).uniform(-1, 1, (512, 5, 5)).astype(np.float32)
    observations[:256] = gymnasium.make_vec("tailwise/highway-fast-v0", 256).reset(seed=0)[0]
    told, (actions, disagreement) = policy.explain(observations), policy.assess(observations)
    np.testing.assert_array_equal(actions, policy.predict(observations)[0])
    np.testing.assert_allclose(disagreement, told.disagreement[np.arange(512), actions], atol=1e-4)
    np.testing.assert_array_equal(told.hand_over, disagreement > policy.threshold)
    assert told.hand_over[:256].mean() < 0.1 < told.hand_over[256:].mean()


def test_a_policy_of_ones_own_can_be_the_fallback(driver):
    policy = tailwise.Policy(driver.policy.agent, driver.policy.task, driver.policy.model, -1.0)
    handed = tailwise.evaluate(policy, "highway-fast", fallback=FixedPolicy(4))
    assert handed.fallback_share == 1
    np.testing.assert_array_equal(handed.returns, driver.references["brake"].returns)


def test_a_threshold_of_another_checkpoint_is_not_used(driver, tmp_path):
    run = shutil.copytree(driver.path, tmp_path / "run")
    saved = json.loads((run / "fallback.json").read_text())
    (run / "fallback.json").write_text(json.dumps(saved | {"steps": 1024}))
    with pytest.raises(InputError, match="no threshold"):
        tailwise.evaluate(run, fallback=True)


def test_the_fallback_is_refused_where_there_is_none(driver):
    with pytest.raises(InputError, match="only a trained policy"):
        tailwise.evaluate("idle", "highway-fast", fallback=True)
    with pytest.raises(InputError, match="only on the built-in roads"):
        tailwise.evaluate(driver.path, "highway_env:highway-fast-v0", fallback=True)
