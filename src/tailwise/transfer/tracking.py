"""The refit and the plan of a small tabular mixture, in compiled code that can follow every step.

Both start from the last step's answer, which one transition moves very little.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from tailwise.transfer.tabular import TabularHull

MOST_ENTRIES = 5000
"""Sources × states × actions × states, past which a refit costs many times a step."""
TOLERANCE, MOST_MOVES, MOST_IMPROVEMENTS = 1e-6, 500, 20
LEAST_CHANCE = 1e-9
"""As a share of the most that any source gives the transition."""


def is_small(hull: TabularHull) -> bool:
    return len(hull.names) * hull.allowed.size * hull.states <= MOST_ENTRIES


def refitted(
    hull: TabularHull, counts: Int[Array, "state action next"], start: Float[Array, " source"]
) -> Float[Array, " source"]:
    """The likeliest weights. Each move shifts weight from the worst source to the best, by a damped
    Newton step. The best one's slope bounds the log-likelihood left to gain, a transition."""
    design = (hull.probabilities.T / hull.probabilities.max(axis=1)).astype(np.float32)
    seen = counts.ravel()[hull.places].astype(jnp.float32)
    count = jnp.maximum(seen.sum(), 1)
    shares, sources = seen / count, np.arange(len(design))

    def move(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, _, moves = carry
        ratios = design / jnp.maximum((weights[:, None] * design).sum(axis=0), LEAST_CHANCE)
        slopes = (shares * (ratios - 1)).sum(axis=1)
        best, worst = slopes.argmax(), jnp.where(weights > 0, slopes, jnp.inf).argmin()
        slope = slopes[best] - slopes[worst]
        curvature = jnp.maximum((shares * (ratios[best] - ratios[worst]) ** 2).sum(), 1e-20)
        shift = jnp.minimum(
            slope / (curvature + slope * jnp.sqrt(count * curvature)), weights[worst]
        )
        weights += jnp.where(sources == best, shift, 0) - jnp.where(sources == worst, shift, 0)
        return weights / weights.sum(), slopes[best], moves + 1

    first = start, jnp.float32(jnp.inf), jnp.int32(0)
    return jax.lax.while_loop(lambda c: (c[1] > TOLERANCE) & (c[2] < MOST_MOVES), move, first)[0]


def action_values(
    hull: TabularHull,
    weights: Float[Array, " source"],
    surprise: Float[Array, "state action"],
    discount: float,
    start: Int[Array, " state"],
) -> Float[Array, "state action"]:
    """Those of the mixture with `surprise` added to its rewards, by policy iteration from `start`.
    The end of an episode is left out, and an action that no source knows comes last."""
    allowed, sources = np.asarray(hull.allowed)[:-1], len(hull.names)
    tables = np.zeros((2, hull.allowed.size * hull.states, sources), np.float32)
    tables[:, hull.places] = discount * hull.probabilities, hull.earnings
    moving, earning = np.moveaxis(tables.reshape(2, *hull.shape, -1, sources)[:, :-1], -1, 1)
    onward = (weights[:, None, None, None] * moving[..., :-1]).sum(axis=0)
    rewards = (weights[:, None, None] * earning.sum(axis=-1)).sum(axis=0) + allowed * surprise
    rows = jnp.concatenate([-onward, rewards[..., None]], axis=-1)
    identity = jnp.eye(len(allowed), len(allowed) + 1, dtype=jnp.float32)

    def improve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        _, actions, _, rounds = carry
        taken = actions[:, None] == np.arange(allowed.shape[1])
        values = _solved(identity + (rows * taken[..., None]).sum(axis=1))
        scores = rewards + (onward * values).sum(axis=-1)
        size = jnp.abs(scores).max()
        scores = jnp.where(allowed, scores, -2 * size - 1)
        gain = (scores.max(axis=1) - (scores * taken).sum(axis=1)).max()
        return scores, scores.argmax(axis=1), gain > TOLERANCE * size, rounds + 1

    first: tuple[Array, ...] = rewards, start, jnp.bool(True), jnp.int32(0)
    return jax.lax.while_loop(lambda c: c[2] & (c[3] < MOST_IMPROVEMENTS), improve, first)[0]


def _solved(system: Float[Array, "row column"]) -> Float[Array, " row"]:
    """Gauss-Jordan elimination, with the right-hand side as the last column. A policy's equations
    need no pivoting, and a call to LAPACK would cost more than all the rest of a step."""

    def eliminate(index: Array, system: Array) -> Array:
        row = system[index] / system[index, index]
        others = system - system[:, index, None] * row
        return jnp.where(np.arange(len(system))[:, None] == index, row, others)

    return jax.lax.fori_loop(0, len(system), eliminate, system)[:, -1]
