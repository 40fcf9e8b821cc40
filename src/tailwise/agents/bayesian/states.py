"""Observations as the row of a table or as a vector."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation


def is_tabular(task: Task) -> bool:
    return task.actions.kind == "discrete" and all(part.labels for part in task.parts)


def is_continuous(task: Task) -> bool:
    return all(part.kind == "numbers" for part in task.parts)


def state_count(task: Task) -> int:
    return math.prod(count for part in task.parts for _, count in part.labels)


def dimensions(task: Task) -> int:
    return sum(math.prod(part.shape) for part in task.parts)


def state_index(task: Task, observation: Observation) -> Int[Array, " ..."]:
    """Several discrete entries count like the digits of one number."""
    first, counts = np.array([entry for part in task.parts for entry in part.labels]).T
    places = np.append(counts[:0:-1].cumprod()[::-1], 1)
    digits = state_vector(task, observation, jnp.int32) - first.astype(np.int32)
    return (digits * places.astype(np.int32)).sum(axis=-1)


def state_vector(
    task: Task, observation: Observation, dtype: type = jnp.float32
) -> Float[Array, "... dimension"]:
    flat = [
        jnp.reshape(values, (*values.shape[: values.ndim - len(part.shape)], -1))
        for part, values in zip(task.parts, observation.parts, strict=True)
    ]
    return jnp.concatenate(flat, axis=-1, dtype=dtype)
