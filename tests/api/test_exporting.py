"""Exported models in onnxruntime, against `Policy.assess`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import tailwise
from tailwise import Chain, Encoder, HighwayFast, InputError, Network, Policy
from tailwise.agents.protocol import Task
from tailwise.api.resolving import agent_of
from tailwise.envs.spaces import Spaces

COUNT = 64
VECTOR, FIVE = spaces.Box(-3, 3, (3,)), spaces.Discrete(5, start=-2)
CONTROLS = spaces.Box(*np.float32([[[-1, 2], [0, 0]], [[1, 10], [5, 0.1]]]))
MIXED = spaces.Dict(
    action_mask=spaces.MultiBinary(5),
    gear=spaces.Discrete(4, start=2),
    sensors=spaces.Tuple(
        [spaces.Box(0, 255, (9, 8, 2), np.uint8), spaces.MultiDiscrete([2, 3]), VECTOR]
    ),
)
TINY = Network(car_layers=(8, 8), image_layers=(4,), shared_layers=(8,), member_layers=(8,))


class Waves(Encoder):
    def init(self, key, observation):
        return jax.random.normal(key, (6, observation.size))

    def apply(self, weights, observation):
        return jnp.sin(weights @ observation)


class Gammas(Waves):
    def apply(self, weights, observation):
        return jax.lax.lgamma(weights @ observation)


def untrained(name, task, **changes):
    """Every array of floats in its model is drawn at random, the scales included."""
    agent, random = agent_of(name), np.random.default_rng(0)
    sizes = {"network": TINY} if hasattr(agent, "network") else {}
    agent = agent.suited_to(task, sizes | changes)

    def drawn(place, like):
        if like.dtype.kind != "f":
            return np.zeros(like.shape, like.dtype)
        values = random.normal(0, 0.4, like.shape).astype(np.float32)
        return abs(values) + 1 if str(place[-1]) in (".variance", ".high") else values

    model, _ = jax.eval_shape(lambda: agent.init(task, jax.random.key(0)))
    return Policy(agent, task, jax.tree.map_with_path(drawn, model))


def task_of(observations, actions, **options):
    return Task(**dict(Spaces.of_gymnasium(observations, actions, **options)), steps=1000)


def sampled(space):
    batch = batch_space(space, COUNT)
    batch.seed(0)
    return batch.sample()


def session_of(policy, folder):
    return onnxruntime.InferenceSession(tailwise.export(policy, folder / "policy.onnx"))


def answers(session, *arrays):
    named = zip(session.get_inputs(), arrays, strict=True)
    return session.run(["action", "disagreement"], {x.name: np.float32(a) for x, a in named})


def assert_agrees(policy, session, observations, *masks):
    """The actions must vary, for the comparison to mean anything."""
    expected = policy.assess(observations, *masks)
    arrays = [*jax.tree.leaves(observations), *masks]
    for rows in (slice(None), slice(1), slice(3)):
        for ours, theirs in zip(
            answers(session, *(x[rows] for x in arrays)), expected, strict=True
        ):
            np.testing.assert_allclose(ours, theirs[rows], rtol=1e-3, atol=1e-4, strict=True)
    assert len(np.unique(expected[0], axis=0)) > 1


@pytest.mark.parametrize(
    ("name", "actions", "changes"),
    [
        ("sentinel", FIVE, {"risk": "wang:0.2", "epistemic_risk": "worst"}),
        ("sentinel-paper", FIVE, {}),
        ("dqn", FIVE, {"network": TINY.replace({"encoder": Waves()})}),
        ("bootstrapped-dqn", FIVE, {"members": 3}),
        ("ua-dqn", FIVE, {}),
        ("reinforce", FIVE, {}),
        ("reinforce", CONTROLS, {}),
        ("sentinel-ac", CONTROLS, {}),
        ("td3", CONTROLS, {}),
        ("sampled-q", CONTROLS, {}),
    ],
)
def test_each_kind_of_deep_agent_decides_as_it_does_in_jax(name, actions, changes, tmp_path):
    policy = untrained(name, task_of(VECTOR, actions), **changes)
    session = session_of(policy, tmp_path)
    assert [(x.name, x.shape) for x in session.get_inputs()] == [("observation", ["batch", 3])]
    assert_agrees(policy, session, sampled(VECTOR))


def test_absent_cars_are_left_out_of_the_pool(tmp_path):
    cars = sampled(spaces.Box(-1, 1, (5, 5)))
    cars[..., 0] = cars[..., 0] > 0
    policy = untrained("sentinel", Task.of(HighwayFast(), 1000), head="categorical")
    assert_agrees(policy, session_of(policy, tmp_path), cars)


def test_a_table_of_actions_is_exported_too(tmp_path):
    policy = untrained("psrl", Task.of(Chain(), 1000))
    assert_agrees(policy, session_of(policy, tmp_path), sampled(Chain().observation_space))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    policy, observations = untrained("sentinel", task_of(MIXED, FIVE)), sampled(MIXED)
    observations["action_mask"][:, 3] |= ~observations["action_mask"].any(axis=1)
    return policy, session_of(policy, tmp_path_factory.mktemp("mixed")), observations


def test_each_part_of_an_observation_is_a_named_input(mixed):
    names = ["action_mask", "gear", "sensors.0", "sensors.1", "sensors.2"]
    assert [x.name for x in mixed[1].get_inputs()] == [f"observation.{name}" for name in names]
    assert_agrees(*mixed)


@pytest.mark.parametrize(
    ("part", "value"),
    [(0, 0), (0, np.nan), (1, 6), (1, 2.5), (2, 256), (2, 0.5), (3, -1), (4, np.nan), (4, -np.inf)],
)
def test_an_unsound_row_has_infinite_disagreement_and_harms_no_other(mixed, part, value):
    _, session, observations = mixed
    arrays = [np.float32(x[:2]) for x in jax.tree.leaves(observations)]
    before = answers(session, *arrays)
    arrays[part][0] = value
    actions, disagreement = answers(session, *arrays)
    assert disagreement[0] == np.inf
    assert FIVE.contains(actions[0])
    assert (actions[1], disagreement[1]) == (before[0][1], before[1][1])


def test_controls_stay_in_bounds_for_nan_and_a_wrong_shape_is_an_error(tmp_path):
    session = session_of(untrained("ddpg", task_of(VECTOR, CONTROLS)), tmp_path)
    actions, disagreement = answers(session, [[np.nan, 0, 1], [3e38, -3e38, 0]])
    assert all(map(CONTROLS.contains, actions))
    assert disagreement.tolist() == [np.inf, 0]
    for shape in [(3,), (2, 4), (1, 3, 1)]:
        with pytest.raises(Exception, match="INVALID_ARGUMENT"):
            answers(session, np.zeros(shape))


def test_masks_are_a_further_input_and_the_threshold_is_metadata(tmp_path):
    policy = untrained("c51", task_of(VECTOR, FIVE, masked=True))
    assert not session_of(policy, tmp_path).get_modelmeta().custom_metadata_map
    policy.threshold = 0.125
    session = session_of(policy, tmp_path)
    assert session.get_modelmeta().custom_metadata_map == {"threshold": "0.125"}
    assert [x.name for x in session.get_inputs()] == ["observation", "action_masks"]
    masks = (np.arange(5) + np.arange(COUNT)[:, None]) % 5 < 2
    assert_agrees(policy, session, sampled(VECTOR), masks)


def test_refusals_name_the_cause_and_leave_the_earlier_file(tmp_path, monkeypatch):
    policy = untrained("dqn", task_of(VECTOR, FIVE), network=Network(encoder=Gammas()))
    (out := tmp_path / "policy.onnx").write_text("earlier")
    for given, path, message in [
        (policy, out, "no translation to ONNX: lgamma"),
        (policy, tmp_path / "run.json", "must end in .onnx"),
        (tmp_path, out, "not a run folder"),
        (object(), out, "Pass a run folder"),
    ]:
        with pytest.raises(InputError, match=message):
            tailwise.export(given, path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"pip install \".\[onnx\]\""):
        tailwise.export(policy, out)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(out, "earlier")]
