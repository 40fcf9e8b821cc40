"""Taking in a round's transitions one by one, in compiled code."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from tailwise.agents.protocol import Transitions

Carry = TypeVar("Carry")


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
