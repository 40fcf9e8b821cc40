"""From observations to a network's inputs: numbers standardised, and labels one-hot.

Inputs keep the batch as their last axis, like the layers and heads that read them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation, Part

MOST_DEVIATIONS = 10.0
"""Scaled inputs are clipped to this, in case a feature barely varied in training."""
ROUNDING = 1e-4
"""Variation below this share of a feature's mean is rounding error, and is not magnified."""


class Moments(NamedTuple):
    """The running mean and variance of each number, or of each channel of an image."""

    samples: Float[Array, "..."]
    mean: Float[Array, "..."]
    variance: Float[Array, "..."]

    @classmethod
    def of(cls, values: Float[Array, "... batch"], *, cars: bool = False) -> "Moments":
        """The moments of a batch. The other `cars` share theirs, and absent ones don't count."""
        counted = jnp.ones_like(values)
        if cars:
            counted *= values[:, :1] > 0

        def summed(terms: Array) -> Array:
            sums = (counted * terms).sum(axis=-1)
            return sums.at[1:].set(sums[1:].sum(axis=0)) if cars else sums

        count = summed(jnp.ones_like(values))
        mean = summed(values) / jnp.maximum(count, 1)
        variance = summed((values - mean[..., None]) ** 2) / jnp.maximum(count, 1)
        return cls(count, mean, variance)

    def merged(self, other: "Moments") -> "Moments":
        count = self.samples + other.samples
        share = other.samples / jnp.maximum(count, 1)
        shift = other.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(count, self.mean + share * shift, variance)

    def scaled(self, values: Float[Array, "... batch"], least: float) -> Float[Array, "... batch"]:
        """`least` is added to the variance."""
        per_deviation = jax.lax.rsqrt(self.variance + (ROUNDING * self.mean) ** 2 + least)
        deviations = (values - self.mean[..., None]) * per_deviation[..., None]
        return jnp.clip(deviations, -MOST_DEVIATIONS, MOST_DEVIATIONS)


Scaling = tuple[Moments | None, ...]
"""For each part of an observation, its moments if it is standardised."""


def batch_last(observation: Observation) -> Observation:
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), observation)


def no_scaling(task: Task) -> Scaling:
    return (None,) * len(task.parts)


def scaling_of(task: Task, observation: Observation) -> Scaling:
    """The moments of observations that have the axes (step, env) first."""

    def moments(part: Part, values: Array) -> Moments | None:
        values = jnp.moveaxis(values.reshape(-1, *part.shape), 0, -1)
        if part.kind == "image":
            pixels = _pixels(part, values)
            return Moments.of(pixels.reshape(len(pixels), 1, 1, -1))
        if part.kind == "numbers":
            return Moments.of(values.astype(jnp.float32), cars=task.observes_cars)
        return None

    return tuple(map(moments, task.parts, observation.parts))


def first_scaling(task: Task) -> Scaling:
    """What stands until the first observations have been seen."""
    shapes = jax.eval_shape(lambda seen: scaling_of(task, seen), task.blank(1, 1))
    blanks = (None if moments is None else jnp.zeros_like(moments.mean) for moments in shapes)
    return tuple(None if zeros is None else Moments(zeros, zeros, zeros + 1) for zeros in blanks)


def merged(old: Scaling, new: Scaling) -> Scaling:
    return tuple(
        ours and theirs and ours.merged(theirs) for ours, theirs in zip(old, new, strict=True)
    )


def inputs(task: Task, scaling: Scaling, observation: Observation) -> list[Array]:
    """An array of floats for each part. An image has the axes (channel, row, column, batch)."""
    # The rows of cars are shares of known ranges. Other numbers may be of any size.
    least = 1e-12 if task.observes_cars else 1e-30

    def prepared(part: Part, moments: Moments | None, values: Array) -> Array:
        if part.kind == "labels":
            return _one_hot(part, values)
        values = _pixels(part, values) if part.kind == "image" else values.astype(jnp.float32)
        return moments.scaled(values, least) if moments else values

    return list(map(prepared, task.parts, scaling, observation.parts))


def input_shapes(task: Task) -> list[Any]:
    """Those of `inputs`, for a batch of one."""
    return jax.eval_shape(lambda: inputs(task, no_scaling(task), batch_last(task.blank(1))))


def _pixels(part: Part, values: Array) -> Float[Array, "channel row column batch"]:
    """Rows and columns are the two largest neighbouring axes, and all others are channels."""
    shape = part.shape
    row = max(range(len(shape) - 1), key=lambda axis: (min(shape[axis : axis + 2]), axis))
    planes = jnp.moveaxis(values, (row, row + 1), (-3, -2))
    pixels = planes.reshape(-1, *planes.shape[-3:]).astype(jnp.float32)
    return pixels * (1 / 255) if part.dtype == "uint8" else pixels


def _one_hot(part: Part, values: Array) -> Float[Array, "label batch"]:
    entries = values.reshape(len(part.labels), -1)
    owner = np.repeat(np.arange(len(part.labels)), [count for _, count in part.labels])
    label = np.concatenate([first + np.arange(count) for first, count in part.labels])
    spread = entries[owner] if len(entries) > 1 else entries
    return (spread == label[:, None].astype(np.int32)).astype(jnp.float32)
