"""Choosing among the allowed actions by their scores."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tailwise.envs.spaces import Observation


def among_allowed(scores: Float[Array, "env action"], observation: Observation) -> Array:
    allowed = observation.allowed
    return scores if allowed is None else jnp.where(allowed, scores, -jnp.inf)


def best_allowed(scores: Float[Array, "env action"], observation: Observation) -> Array:
    return among_allowed(scores, observation).argmax(axis=-1).astype(jnp.int32)


def epsilon_greedy(
    scores: Float[Array, "env action"], epsilon: Array | float, key: Array
) -> tuple[Int[Array, " env"], Bool[Array, " env"]]:
    """One of the best actions, or by chance any with a finite score; and whether it was chance."""
    draws = jax.random.uniform(key, (len(scores), scores.shape[1] + 1), jnp.float32)
    explored, best = draws[:, 0] < epsilon, scores == scores.max(axis=-1, keepdims=True)
    open_to = jnp.where(explored[:, None], scores > -jnp.inf, best)
    return jnp.where(open_to, draws[:, 1:], -1).argmax(axis=-1).astype(jnp.int32), explored
