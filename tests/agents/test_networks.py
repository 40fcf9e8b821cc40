import jax
import jax.numpy as jnp
import numpy as np

from tailwise import HighwayFast, Network
from tailwise.agents.deep.networks import Moments
from tailwise.agents.protocol import Task

TASK = Task.of(HighwayFast(), steps=1)


def observations(seed, count):
    """Batch last, with the last car absent in about half of them."""
    random = np.random.default_rng(seed)
    rows = random.normal(seed, 1 + seed, (5, 5, count)).astype(np.float32)
    rows[:, 0] = 1
    rows[4] *= random.random(count) < 0.5
    return rows


def test_the_network_matches_a_plain_loop():
    network, rows = Network(), observations(0, 6)
    weights = network.init(TASK, members=3, atoms=7, key=jax.random.key(0))
    weights = jax.tree.map(lambda x: np.asarray(x) + 0.01, weights)  # so that biases count
    outputs = network(TASK, weights, Moments.empty(TASK), jnp.asarray(rows))

    def through(layers, x, member=...):
        for layer in layers:
            x = np.maximum(layer.weight[member] @ x + layer.bias[member][:, 0], 0)
        return x

    for index, member in np.ndindex(6, 3):
        ego, *others = rows[..., index]
        cars = [through(weights.cars, np.r_[car[1:], ego[1:]]) for car in others if car[0]]
        hidden = through(weights.shared, np.r_[np.max(cars, axis=0), ego[1:]])
        hidden = through(weights.members, hidden, member)
        last = weights.output.weight[member] @ hidden + weights.output.bias[member, :, 0]
        common, *own = last.reshape(6, 7)
        expected = common + own - np.mean(own, axis=0)
        np.testing.assert_allclose(outputs[:, member, :, index].T, expected, atol=1e-4)


def test_running_moments_pool_the_cars_that_are_present():
    batches = [observations(1, 30), observations(2, 50)]
    moments = Moments.empty(TASK)
    for batch in batches:
        moments = moments.merged(Moments.of(TASK, jnp.asarray(batch)))
    ego, *others = np.concatenate(batches, axis=-1)
    cars = np.concatenate([car[:, car[0] > 0] for car in others], axis=-1)
    for found, moment in [(moments.mean, np.mean), (moments.variance, np.var)]:
        expected = [moment(ego, axis=-1), *[moment(cars, axis=-1)] * 4]
        np.testing.assert_allclose(found, expected, atol=1e-4)
