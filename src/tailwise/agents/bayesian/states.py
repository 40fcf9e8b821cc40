"""Observations as the row of a table or as a vector, and other parts that all these agents use."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tailwise.agents.protocol import Task, Transitions
from tailwise.envs.spaces import Observation

Carry = TypeVar("Carry")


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


def among_allowed(scores: Float[Array, "env action"], observation: Observation) -> Array:
    allowed = observation.allowed
    return scores if allowed is None else jnp.where(allowed, scores, -jnp.inf)


def epsilon_greedy(
    scores: Float[Array, "env action"], epsilon: Array | float, key: Array
) -> tuple[Int[Array, " env"], Bool[Array, " env"]]:
    """One of the best actions, or by chance any with a finite score; and whether it was chance."""
    draws = jax.random.uniform(key, (len(scores), scores.shape[1] + 1), jnp.float32)
    explored, best = draws[:, 0] < epsilon, scores == scores.max(axis=-1, keepdims=True)
    open_to = jnp.where(explored[:, None], scores > -jnp.inf, best)
    return jnp.where(open_to, draws[:, 1:], -1).argmax(axis=-1).astype(jnp.int32), explored


def span(low: Any, high: Any) -> float:
    """The scale of rewards in this range. Only rewards that are all 0 have none of their own."""
    return float(high - low or abs(high) or 1)


def put(table: Array, place: tuple[Array, ...], entry: Array) -> Array:
    """`table.at[place].set(entry)`, without the scatter that XLA cannot compile into a loop."""
    block = jnp.expand_dims(entry, range(len(place)))
    return jax.lax.dynamic_update_slice(table, block, (*place, *[jnp.int32(0)] * entry.ndim))


def fold_real(
    add: Callable[[Carry, Transitions, Array], Carry], start: Carry, transitions: Transitions
) -> Carry:
    """Pass a round's real transitions to `add` one by one, each with its place in the round."""
    flat = jax.tree.map(lambda x: x.reshape(transitions.real.size, *x.shape[2:]), transitions)

    def add_if_real(index: Array, carry: Carry) -> Carry:
        step = jax.tree.map(lambda x: x[index], flat)
        return jax.lax.cond(step.real, add, lambda carry, *_: carry, carry, step, index)

    return jax.lax.fori_loop(0, transitions.real.size, add_if_real, start)
