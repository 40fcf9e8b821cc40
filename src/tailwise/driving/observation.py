"""What the ego car sees: itself and the nearest cars, a row each."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tailwise.driving.vehicles import LANE_WIDTH, Cars, Motion

SIGHT = 200.0  # m
SIGHT_BEHIND = 10.0  # m
SPEED_SCALE = 80.0  # m/s


def kinematics(
    cars: Cars, origin: Float[Array, " batch"], rows: int, lanes: int
) -> Float[Array, "batch row 5"]:
    """Rows of `presence, x, y, vx, vy`: the ego car's own, then the others' relative to it.

    `origin` is how far along the road the cars' `x` is measured from.
    """
    motion = Motion.of(cars)
    table = jnp.stack([motion.x, motion.y, motion.vx, motion.vy], axis=-1).swapaxes(0, 1)
    dx, dy = cars.x - cars.of_ego(cars.x), cars.y - cars.of_ego(cars.y)
    visible = (dx > -SIGHT_BEHIND) & (dx**2 + dy**2 < SIGHT**2)
    nearness = jnp.where(cars.ego > 0, 1, jnp.where(visible, -jnp.abs(dx), -jnp.inf))
    nearness, nearest = jax.lax.top_k(nearness.T, min(rows, len(dx)))

    seen = jnp.take_along_axis(table, nearest[..., None], axis=1, mode="promise_in_bounds")
    ego = seen[:, :1]
    seen = jnp.concatenate([ego.at[:, 0, 0].add(origin), seen[:, 1:] - ego], axis=1)
    scaled = seen / jnp.array([SIGHT, LANE_WIDTH * lanes, SPEED_SCALE, SPEED_SCALE])
    present = jnp.isfinite(nearness)[..., None]
    filled = jnp.concatenate([present, jnp.where(present, jnp.clip(scaled, -1, 1), 0)], axis=-1)
    return jnp.pad(filled, ((0, 0), (0, rows - filled.shape[1]), (0, 0)))
