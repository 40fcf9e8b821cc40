"""What an agent keeps of a linear task: sums of products, whose size never grows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tailwise.agents.bayesian.states import dimensions, state_vector
from tailwise.agents.protocol import Task, Transitions
from tailwise.transfer.trajectories import Moments

ROUNDING = 1e-7
"""That of a float32 product."""


class Sums(NamedTuple):
    """Those of the products of (1, state, action, change of state), in the task's own units."""

    total: Float[Array, "entry entry"]
    lost: Float[Array, "entry entry"]
    """What rounding has dropped from `total` (Kahan 1965). In float32 it would swamp the noise."""
    seen: Int[Array, ""]

    @classmethod
    def empty(cls, task: Task) -> "Sums":
        size = 1 + 2 * dimensions(task) + len(input_range(task)[0])
        zeros = jnp.zeros((size, size), jnp.float32)
        return cls(zeros, zeros, jnp.zeros((), jnp.int32))

    def after(self, task: Task, step: Transitions, key: Array) -> "Sums":
        """With one more transition."""
        state, reached = (state_vector(task, seen) for seen in (step.observation, step.reached))
        action = jnp.ravel(task.actions.to_env(step.action))
        row = jnp.concatenate([jnp.ones(1), state, action, reached - state], dtype=jnp.float32)
        added = jnp.outer(row, row) + self.lost
        total = self.total + added
        return Sums(total, added - (total - self.total), self.seen + 1)

    def moments(self, task: Task) -> Moments:
        total, lost, seen = jax.device_get(self)
        products = total.astype(float) + lost
        sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
        strengths, axes = np.linalg.eigh(products / np.outer(sizes, sizes))
        rows = (axes * np.sqrt(strengths * (strengths > ROUNDING))).T * sizes
        return Moments(rows, int(seen), dimensions(task))


def input_range(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the half-width of each input. A discrete action's number is one input."""
    actions = task.actions
    if actions.kind == "discrete":
        half = np.array([(actions.size - 1) / 2])
        return actions.first + half, half
    return np.add(actions.high, actions.low) / 2, np.subtract(actions.high, actions.low) / 2
