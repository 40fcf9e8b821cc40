import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy import signal

from tailwise import HighwayFast, Network
from tailwise.agents.deep.inputs import Moments, batch_last, first_scaling, inputs, no_scaling
from tailwise.agents.deep.networks import Layout
from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation, Spaces

TASK = Task.of(HighwayFast(), steps=1)


def observations(seed, count):
    """Batch last, with the last car absent in about half of them."""
    random = np.random.default_rng(seed)
    rows = random.normal(seed, 1 + seed, (5, 5, count)).astype(np.float32)
    rows[:, 0] = 1
    rows[4] *= random.random(count) < 0.5
    return rows


def task_of(space):
    return Task(**dict(Spaces.of_gymnasium(space, spaces.Discrete(2))), steps=1)


@pytest.mark.parametrize("count", [1, 6])
def test_the_network_matches_a_plain_loop(count):
    network, rows, layout = Network(), observations(0, count), Layout(members=3, actions=5, atoms=7)
    weights = jax.jit(lambda: network.init(TASK, layout, jax.random.key(0)))()
    weights = jax.tree.map(lambda x: np.asarray(x) + 0.01, weights)  # so that biases count
    features = network.features(TASK, weights, no_scaling(TASK), Observation((jnp.asarray(rows),)))
    outputs = np.asarray(network(layout, weights, features))

    def through(layers, x, member=...):
        for layer in layers:
            x = np.maximum(layer.weight[member] @ x + layer.bias[member][:, 0], 0)
        return x

    for index, member in np.ndindex(count, 3):
        ego, *others = rows[..., index]
        cars = [through(weights.encoders[0], np.r_[car[1:], ego[1:]]) for car in others if car[0]]
        hidden = through(weights.shared, np.r_[np.max(cars, axis=0), ego[1:]])
        hidden = through(weights.members, hidden, member)
        last = weights.output.weight[member] @ hidden + weights.output.bias[member, :, 0]
        common, *own = last.reshape(6, 7)
        expected = common + own - np.mean(own, axis=0)
        np.testing.assert_allclose(outputs[:, member, :, index].T, expected, atol=1e-4)


def test_running_moments_pool_the_cars_that_are_present():
    batches = [observations(1, 30), observations(2, 50)]
    (moments,) = first_scaling(TASK)
    for batch in batches:
        moments = moments.merged(Moments.of(jnp.asarray(batch), cars=True))
    ego, *others = np.concatenate(batches, axis=-1)
    cars = np.concatenate([car[:, car[0] > 0] for car in others], axis=-1)
    for found, moment in [(moments.mean, np.mean), (moments.variance, np.var)]:
        expected = [moment(ego, axis=-1), *[moment(cars, axis=-1)] * 4]
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)], ids=["channels first", "channels last"])
def test_a_convolution_matches_scipy(axes):
    image = np.random.default_rng(0).integers(256, size=(3, 9, 9), dtype=np.uint8)
    shown = image.transpose(axes)
    task, network = task_of(spaces.Box(0, 255, shown.shape, np.uint8)), Network(image_layers=(2,))
    weights = jax.jit(lambda: network.init(task, Layout(), jax.random.key(0)))()
    found = network.features(
        task, weights, no_scaling(task), batch_last(Observation((shown[None],)))
    )
    ((kernels, biases),) = weights.encoders[0]
    padded = np.pad(image / 255, [(0, 0), (1, 1), (1, 1)])
    maps = [signal.correlate(padded, k.reshape(3, 3, 3), "valid")[0, ::2, ::2] for k in kernels]
    np.testing.assert_allclose(
        found, np.maximum(np.array(maps) + biases[..., None], 0).reshape(-1, 1), atol=1e-5
    )


def test_labels_are_one_hot_from_their_own_start():
    task = task_of(
        spaces.Tuple([spaces.Discrete(19, start=2), spaces.MultiDiscrete([2, 3], start=[0, -1])])
    )
    seen = batch_last(Observation((np.array([20]), np.array([[1, -1]]))))
    one, several = inputs(task, no_scaling(task), seen)
    assert one.ravel().tolist() == [0] * 18 + [1]
    assert several.ravel().tolist() == [0, 1, 1, 0, 0]
