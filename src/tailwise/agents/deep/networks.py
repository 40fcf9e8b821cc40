"""The ensemble's network, and the scaling of its inputs.

Activations keep the batch as their last axis, like the heads that read them.
"""

import itertools
import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field

from tailwise.agents.protocol import Task
from tailwise.compiled import largest, total
from tailwise.settings import Settings

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=16)]
MOST_DEVIATIONS = 10.0
"""Scaled inputs are clipped to this, in case a feature barely varied in training."""
ROUNDING = 1e-4
"""Variation below this share of a feature's mean is rounding error, and is not magnified."""


class Moments(NamedTuple):
    """The running mean and variance of each input feature."""

    samples: Float[Array, "..."]
    mean: Float[Array, "..."]
    variance: Float[Array, "..."]

    @classmethod
    def empty(cls, task: Task) -> "Moments":
        shape = task.observation_shape
        return cls(jnp.zeros(shape), jnp.zeros(shape), jnp.ones(shape))

    @classmethod
    def of(cls, task: Task, observations: Float[Array, "... batch"]) -> "Moments":
        """The moments of a batch. The other cars share theirs, and absent ones don't count."""
        counted = jnp.ones_like(observations)
        if task.observes_cars:
            counted *= observations[:, :1] > 0

        def summed(values: Array) -> Array:
            sums = (counted * values).sum(axis=-1)
            return sums.at[1:].set(sums[1:].sum(axis=0)) if task.observes_cars else sums

        count = summed(jnp.ones_like(observations))
        mean = summed(observations) / jnp.maximum(count, 1)
        variance = summed((observations - mean[..., None]) ** 2) / jnp.maximum(count, 1)
        return cls(count, mean, variance)

    def merged(self, other: "Moments") -> "Moments":
        count = self.samples + other.samples
        share = other.samples / jnp.maximum(count, 1)
        shift = other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(count, self.mean + share * shift, variance)

    def scaled(self, observations: Float[Array, "... batch"]) -> Float[Array, "... batch"]:
        per_deviation = jax.lax.rsqrt(self.variance + (ROUNDING * self.mean) ** 2 + 1e-12)
        deviations = (observations - self.mean[..., None]) * per_deviation[..., None]
        return jnp.clip(deviations, -MOST_DEVIATIONS, MOST_DEVIATIONS)


class Layer(NamedTuple):
    """An affine map; with a leading axis, one for each member."""

    weight: Float[Array, "*member out in"]
    bias: Float[Array, "*member out 1"]

    def __call__(self, inputs: Array) -> Array:
        if inputs.ndim < self.weight.ndim:  # members that share their input share one product
            products = self.weight.reshape(-1, len(inputs)) @ inputs
            return products.reshape(*self.weight.shape[:-1], -1) + self.bias
        return self.weight @ inputs + self.bias


class Weights(NamedTuple):
    cars: list[Layer]
    shared: list[Layer]
    members: list[Layer]
    output: Layer


class Network(Settings):
    """The widths of the hidden layers, from input to output."""

    car_layers: Widths = (64, 64)
    """Applied to each other car together with the ego car, then max-pooled over the cars.
    Used only where the environment observes cars; if empty, the rows are just flattened."""
    shared_layers: Widths = (128,)
    """Layers that all members have in common."""
    member_layers: Widths = (64,)
    """Layers that each member has of its own."""
    dueling: bool = True
    """Whether each action's outputs are a common part plus its own difference from the mean."""

    def init(self, task: Task, members: int, atoms: int, key: Array) -> Weights:
        """He-uniform weights, and small ones at the output."""
        features, cars = math.prod(task.observation_shape), []
        if self._pools(task):
            columns = task.observation_shape[1] - 1
            cars = _shapes(2 * columns, self.car_layers)
            features = self.car_layers[-1] + columns
        shared = _shapes(features, self.shared_layers)
        outputs = (task.actions + self.dueling) * atoms
        own = _shapes((features, *self.shared_layers)[-1], (*self.member_layers, outputs))
        shapes = [*cars, *shared, *((members, *shape) for shape in own)]

        # One draw compiles faster than many. The last column of each block is the bias.
        blocks = [(*shape[:-1], shape[-1] + 1) for shape in shapes]
        ends = list(itertools.accumulate(map(math.prod, blocks)))
        draws = jnp.split(jax.random.uniform(key, (ends[-1],), minval=-1, maxval=1), ends[:-1])
        *layers, last = (
            Layer(drawn[..., :-1] * math.sqrt(6 / (drawn.shape[-1] - 1)), 0.1 * drawn[..., -1:])
            for drawn in map(jnp.reshape, draws, blocks)
        )
        first_own = len(cars) + len(shared)
        return Weights(
            cars=layers[: len(cars)],
            shared=layers[len(cars) : first_own],
            members=layers[first_own:],
            output=Layer(0.1 * last.weight, 0.1 * last.bias),
        )

    def __call__(
        self,
        task: Task,
        weights: Weights,
        moments: Moments,
        observations: Float[Array, "... batch"],
    ) -> Float[Array, "atom member action batch"]:
        inputs = moments.scaled(observations)
        if self._pools(task):
            hidden = _pool_cars(weights.cars, inputs[:, 1:], present=observations[1:, 0])
        else:
            hidden = inputs.reshape(-1, inputs.shape[-1])
        for layer in (*weights.shared, *weights.members):
            hidden = jax.nn.relu(layer(hidden))
        output = weights.output
        if self.dueling:
            output = Layer(*(_duel(part, task.actions) for part in output))
        outputs = output(hidden)
        outputs = outputs.reshape(len(outputs), task.actions, -1, outputs.shape[-1])
        return jnp.moveaxis(outputs, 2, 0)

    def _pools(self, task: Task) -> bool:
        return task.observes_cars and bool(self.car_layers) and task.observation_shape[0] > 1


def _shapes(inputs: int, widths: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(after, before) for before, after in itertools.pairwise((inputs, *widths))]


def _pool_cars(
    layers: list[Layer], rows: Float[Array, "row column batch"], present: Array
) -> Float[Array, "feature batch"]:
    ego, others = rows[0], rows[1:].swapaxes(0, 1)
    pairs = jnp.concatenate([others, jnp.broadcast_to(ego[:, None], others.shape)])
    hidden = layers[0](pairs.reshape(len(pairs), -1))
    for layer in layers[1:]:
        hidden = layer(jax.nn.relu(hidden))
    per_car = hidden.reshape(-1, *present.shape) * present
    return jnp.concatenate([jax.nn.relu(largest(per_car, 1)), ego])


def _duel(part: Float[Array, "member out in"], actions: int) -> Float[Array, "member out in"]:
    """Dueling is linear, so it is applied to the weights, which are fewer than the outputs."""
    blocks = part.reshape(len(part), actions + 1, -1, part.shape[-1])
    common, own = blocks[:, :1], blocks[:, 1:]
    mean = total(own, 1)[:, None] / actions
    return (common + own - mean).reshape(len(part), -1, part.shape[-1])
