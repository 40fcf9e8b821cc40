"""Training on Gymnasium's environments, as users hand them over."""

import contextlib
import json

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from safetensors.numpy import load_file

import tailwise
from tailwise import DQN, InputError, Network
from tailwise.api.environments import source_of
from tailwise.api.preparing import prepare_new
from tailwise.api.tuning import tuned_settings
from tailwise.runs import evaluation

QUICK = DQN(
    network=Network(shared_layers=(32,), member_layers=()),
    learning_rate=0.01,
    updates=2,
    batch_size=64,
    warm_up=0,
)


class Count(gymnasium.Env):
    """Shows and pays the step's number. Episodes last 3 steps, and end in each way by turns."""

    observation_space, action_space = spaces.Box(0, 9, (1,), np.float64), spaces.Discrete(2)
    closed = 0

    def __init__(self, broken_at=None):
        self.episodes, self.total, self.broken_at = 0, 0, broken_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps, self.total = self.steps + 1, self.total + 1
        self.episodes += self.steps == 3
        fell = self.steps == 3 and self.episodes % 2 == 1
        reward = np.nan if self.total == self.broken_at else float(self.steps)
        return (
            np.array([float(self.steps)]),
            reward,
            fell,
            self.steps == 3 and not fell,
            {"fell": fell},
        )

    def close(self):
        Count.closed += 1


class Parity(gymnasium.Env):
    """Pays for the parity of four bits, each hidden in another kind of space."""

    action_space = spaces.Discrete(2, start=5)
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (12, 12, 3), np.uint8),
        others=spaces.Tuple([spaces.Discrete(19, start=2), spaces.MultiBinary(2)]),
        gears=spaces.MultiDiscrete([2, 3]),
    )

    @staticmethod
    def shown(a, b, c, d):
        camera = np.zeros((12, 12, 3), np.uint8)
        camera[2:5, 6 * a : 6 * a + 4] = 200
        others = (2 + 18 * b, np.array([c, 0], np.int8))
        return {"camera": camera, "others": others, "gears": np.array([1, 2 * d])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits = self.np_random.integers(2, size=4)
        return self.shown(*self.bits), {}

    def step(self, action):
        return self.shown(*self.bits), float(action - 5 == self.bits.sum() % 2), True, False, {}


class Masked(gymnasium.Env):
    """Two steps. A higher action pays more, but the highest is forbidden at the second."""

    action_space = spaces.Discrete(3)

    def __init__(self, way):
        self.way, self.observation_space = way, spaces.Discrete(3)
        if way == "observation":
            self.observation_space = spaces.Dict(
                step=spaces.Discrete(3), action_mask=spaces.MultiBinary(3)
            )
        if way == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.array([[1, 1, 1], [1, 1, 0], [0, 0, 0]][self.steps], np.int8)

    def shown(self):
        seen = {"step": self.steps, "action_mask": self.mask()}
        return seen if self.way == "observation" else self.steps, {
            "action_mask": self.mask()
        } if self.way == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.shown()

    def step(self, action):
        assert self.mask()[action]
        self.steps += 1
        observation, info = self.shown()
        return observation, float(action), self.steps == 2, False, info


class Halves(tailwise.Encoder):
    width: int = 4

    def init(self, key, observation):
        return {"gain": jax.random.normal(key, (self.width, *observation.shape))}

    def apply(self, weights, observation):
        return jax.numpy.tanh(weights["gain"] @ observation / 2)


def train(env, out, agent=QUICK, steps=960, **options):
    return tailwise.train(env, agent, steps=steps, out=out, episodes=20, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_the_same_transitions(mode, tmp_path):
    envs = SyncVectorEnv([Count] * 2, autoreset_mode=mode)
    run = train(envs, tmp_path, QUICK.replace(discount=0.5), steps=9600, failure="info:fell")
    stored = load_file(tmp_path / "checkpoint.safetensors")
    before, reward, after, flags = (
        stored[f"world.memory.replay.stored.{name}"].ravel()
        for name in ("observation.parts.0", "reward", "reached.parts.0", "flags")
    )
    learned = flags >> 2 > 0
    seen = set(
        zip(before[learned], reward[learned], after[learned], (flags & 1)[learned], strict=True)
    )
    assert seen == {(0, 1, 1, 0), (1, 2, 2, 0), (2, 3, 3, 0), (2, 3, 3, 1)}
    assert {(row.mean_return, row.mean_length) for row in run.metrics} == {(6, 3)}
    summary = run.summary()
    assert summary["mean_reward"] == pytest.approx(2, abs=0.01)
    assert summary["training_failures"] == sum(row.episodes for row in run.metrics) / 2
    assert (run.evaluation.mean_return, run.evaluation.failure_rate) == (6, 0.5)
    assert not envs.closed


def test_every_kind_of_observation_is_learned_from_and_images_stay_bytes(tmp_path):
    run = train(
        Parity,
        tmp_path,
        QUICK.replace(
            {"network.shared_layers": (64, 64), "network.image_layers": (4,), "updates": 4}
        ),
        steps=6400,
    )
    policy = tailwise.load(tmp_path)
    for bits in np.ndindex(2, 2, 2, 2):
        assert policy.predict(Parity.shown(*bits))[0] == 5 + sum(bits) % 2
    assert run.evaluation.mean_return == 1
    stored = load_file(tmp_path / "checkpoint.safetensors")
    assert stored["world.memory.replay.stored.reached.parts.0"].dtype == np.uint8
    good = Parity.shown(0, 0, 0, 0)
    for bad, message in [
        ({"others": (21, good["others"][1])}, r"\['others'\]\[0\].*range\(2, 21\)"),
        ({"camera": good["camera"] / 255}, "fit in uint8"),
        ({"gears": [[1, 0]] * 3}, "same batch"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.predict(good | bad)


@pytest.mark.parametrize("way", ["info", "method", "observation"])
def test_masks_hold_in_acting_in_targets_and_in_evaluation(way, tmp_path):
    run = train(Masked, tmp_path, QUICK.replace(n_steps=1), steps=6400, env_settings={"way": way})
    assert run.evaluation.mean_return == 3
    assert run.references["random"].mean_return < 3
    first = {"step": 0, "action_mask": [1, 1, 1]} if way == "observation" else 0
    np.testing.assert_allclose(run.policy.explain(first).mean, 0.99 + np.arange(3), atol=0.1)
    assert run.policy.predict(first, action_masks=[1, 1, 0])[0] == 1
    if way != "observation":
        with pytest.raises(InputError, match="Pass action_masks"):
            run.policy.predict(first)


def test_stopping_early_and_resuming_with_code_of_ones_own(tmp_path):
    def fell(observation, reward, terminated, truncated, info):
        return terminated and observation[0] == 3

    def halfway(progress):
        if progress.latest and progress.latest.steps >= 480:
            policies.append(progress.policy())
            progress.stop()

    policies, agent, env = [], QUICK.replace({"network.encoder": Halves(width=3)}), Count()
    Count.closed = 0
    stopped = train(env, tmp_path, agent, failure=fell, on_progress=halfway)
    assert (stopped.summary()["steps"], stopped.evaluation.failure_rate, Count.closed) == (
        480,
        0.5,
        0,
    )
    np.testing.assert_equal(policies[0].explain([1]), stopped.policy.explain([1]))
    early = load_file(tmp_path / "checkpoint.safetensors")

    own = {"env": env, "encoder": Halves, "failure": fell}
    for missing, message in [("env", "env="), ("encoder", "encoder="), ("failure", "failure=")]:
        with pytest.raises(InputError, match=message):
            tailwise.resume(tmp_path, **own | {missing: None})
    with pytest.raises(InputError, match="another environment"):
        tailwise.resume(tmp_path, **own | {"env": Parity()})
    resumed = tailwise.resume(tmp_path, **own, episodes=2)
    late = load_file(tmp_path / "checkpoint.safetensors")
    assert (resumed.resumed_from, late["model.passes"]) == (480, 2 * early["model.passes"])
    rewards, gain = "world.memory.replay.stored.reward", "model.critic.weights.own.gain"
    np.testing.assert_array_equal(late[rewards][:480], early[rewards][:480])
    assert late[gain].shape == (3, 1)
    assert not np.array_equal(late[gain], early[gain])
    np.testing.assert_equal(
        tailwise.load(tmp_path, encoder=Halves).explain([1]), resumed.policy.explain([1])
    )


def test_an_id_is_tuned_repeatable_and_evaluated_again_from_its_folder(tmp_path):
    options = {"env_settings": {"max_episode_steps": 20}, "failure": "reward-below:-12"}
    first, again = (train("Pendulum-v1", tmp_path / name, "ddpg", **options) for name in "ab")
    np.testing.assert_equal(
        *(load_file(run.path / "checkpoint.safetensors") for run in (first, again))
    )
    assert tailwise.evaluate(first.path, episodes=20) == first.evaluation
    assert (first.evaluation.mean_length, first.evaluation.failures > 0) == (20, True)
    assert "discount" in json.loads((first.path / "run.json").read_text())["tuned"]


def test_a_nan_is_named_with_its_step(tmp_path):
    with pytest.raises(InputError, match=r"step 100 .* reward is not finite"):
        train(Count(broken_at=100), tmp_path)


def test_an_endless_episode_is_cut_short_with_a_warning(monkeypatch):
    monkeypatch.setattr(evaluation, "LONGEST_EPISODE", 2)
    with pytest.warns(UserWarning, match="time limit"):
        assert tailwise.evaluate("random", Count()).returns.tolist() == [3]


def having(**attributes):
    return type("Odd", (Count,), attributes)


SHARED = Count()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (having(observation_space=spaces.Text(3)), {}, "Use Box, Discrete"),
        (having(action_space=spaces.MultiDiscrete([2, 2])), {}, "Discrete actions or a Box"),
        (having(action_space=spaces.Box(-np.inf, 1)), {}, "finite bounds"),
        (
            having(observation_space=spaces.Discrete(10**6), reset=lambda *_, **__: (0, {})),
            {},
            "MultiDiscrete",
        ),
        (Parity, {"steps": 10**8, "agent_settings": {"replay_size": 10**8}}, "GB of memory"),
        (lambda: SHARED, {}, "same environment twice"),
        (SHARED, {"agent_settings": {"environments": 4}}, "holds 1"),
        (SHARED, {"env_settings": {"size": 4}}, "already made"),
        (lambda: 3, {}, "not a Gymnasium environment"),
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v1", {"failure": "fell"}, "info:KEY"),
        ("cartpole", {"failure": "terminated"}, "says itself"),
        (SyncVectorEnv([Count]), {"failure": print}, "needs single environments"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(env, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tailwise.train(env, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_fixed_batch_keeps_the_pace_of_learning_and_tuning_can_be_left_out():
    def agent(env, tuned):
        with contextlib.ExitStack() as cleanup:
            options = {"steps": None, "seed": 0, "tuned": tuned}
            return prepare_new(source_of(env), "dqn", {}, cleanup, **options)[1].agent

    wide = agent(gymnasium.make_vec("CartPole-v1", 64), tuned=False)
    assert wide.updates / wide.round_steps == DQN().updates / DQN().round_steps
    assert wide.default_steps == DQN().default_steps
    tuned = agent(gymnasium.make("CartPole-v1"), tuned=True)
    assert tuned.default_steps == tuned_settings(["CartPole-v1"], "dqn")["default_steps"]


class Sloppy(gymnasium.Env):
    """All that Stable-Baselines3 lets pass. Action 1 costs, and only then does `info` say so."""

    observation_space, action_space = spaces.Box(0, 9, (1,), np.uint8), spaces.Discrete(2)

    def __init__(self, pay=1.0, table=None, breaks_at=None):
        self.pay, self.table, self.breaks_at, self.steps = pay, table, breaks_at, 0

    def reset(self, seed=None):
        self.over = False
        return [0], {}

    def step(self, action):
        self.steps, self.over = self.steps + 1, True
        if self.steps == self.breaks_at:
            raise ConnectionError("the simulator has gone")
        info = {"noise": [None, 1, "a", np.zeros(self.steps)][self.steps % 4]}
        info |= {"cost": 0.5} if action else {"cost": 0} if self.pay == 1 else {}
        return np.array([1]), np.array([self.pay * (1 - action)]), True, False, info

    def action_masks(self):
        assert not self.over
        return [True, True]


def test_no_failure_is_lost_in_an_untidy_info():
    scored = tailwise.evaluate("random", Sloppy, episodes=200, failure="info:cost")
    assert 50 < scored.failures == np.sum(scored.returns == 0)
    with pytest.warns(UserWarning, match="spelling"):
        assert tailwise.evaluate("random", Sloppy, episodes=2, failure="info:cots").failures is None


def test_a_run_keeps_its_keywords_and_survives_a_broken_simulator(tmp_path):
    settings = {"pay": 7.0, "table": {1: (2, 3)}, "breaks_at": np.int64(100)}
    with pytest.raises(ConnectionError):
        train(Sloppy, tmp_path, env_settings=settings, failure="info:cost")
    with pytest.raises(InputError, match="could not store the environment's breaks_at, table"):
        tailwise.resume(tmp_path, env=Sloppy)
    again = {"table": None, "breaks_at": None}
    run = tailwise.resume(tmp_path, env=Sloppy, env_settings=again, episodes=20)
    assert (run.resumed_from, run.evaluation.mean_return, run.evaluation.failures) == (768, 7, 0)
    assert run.summary()["training_failures"] > 0
    assert (
        tailwise.evaluate(tmp_path, Sloppy, env_settings=again, failure="truncated").mean_return
        == 7
    )
