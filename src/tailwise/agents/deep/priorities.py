"""Drawing places of the replay buffer in proportion to their priorities (Schaul et al. 2016)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

BRANCHES = 16


class Priorities(NamedTuple):
    """A tree of sums. It is wide, so that few steps lead from its root to a place."""

    levels: tuple[Float[Array, "node branch"], ...]
    """The first has a priority for each place, and each next one the totals of its nodes."""
    highest: Float[Array, ""]
    """The highest priority so far, which new transitions start with."""

    @classmethod
    def empty(cls, places: int) -> "Priorities":
        levels = [jnp.zeros((math.ceil(places / BRANCHES), BRANCHES), jnp.float32)]
        while len(levels[-1]) > 1:
            levels.append(jnp.zeros((math.ceil(len(levels[-1]) / BRANCHES), BRANCHES), jnp.float32))
        return cls(tuple(levels), jnp.ones((), jnp.float32))

    def set(self, places: Int[Array, " batch"], values: Float[Array, " batch"]) -> "Priorities":
        highest, levels = jnp.maximum(self.highest, values.max()), []
        for level in self.levels:  # totals are summed afresh, so rounding errors never build up
            places, branches = jnp.divmod(places, BRANCHES)
            levels.append(level.at[places, branches].set(values))
            values = levels[-1][places].sum(axis=1)
        return Priorities(tuple(levels), highest)

    def draw(self, key: Array, count: int) -> tuple[Int[Array, " batch"], Float[Array, " batch"]]:
        """Places, and their priorities."""
        places, rows = jnp.zeros(count, jnp.int32), jnp.arange(count)
        chances = jax.random.uniform(key, (len(self.levels), count, 1), jnp.float32)
        for level, chance in zip(reversed(self.levels), chances, strict=True):
            shares = level[places]
            running = shares @ jnp.triu(jnp.ones((BRANCHES, BRANCHES), jnp.float32))
            branches = jnp.argmax((running >= chance * running[:, -1:]) & (shares > 0), axis=1)
            places = places * BRANCHES + branches.astype(jnp.int32)
        return places, shares[rows, branches]
