"""What the ego car sees: itself and the nearest cars, a row each."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field

from tailwise.driving.vehicles import LANE_WIDTH, Cars, Motion, PerCar
from tailwise.settings import Settings, Share

SIGHT = 200.0  # m
SIGHT_BEHIND = 10.0  # m
SPEED_SCALE = 80.0  # m/s


class Sensors(Settings):
    """Errors in what is seen of other cars, drawn afresh at each decision."""

    position_noise: Annotated[float, Field(ge=0, le=SIGHT)] = 0.0
    """The standard deviation of `x` and of `y`, in metres."""
    speed_noise: Annotated[float, Field(ge=0, le=SPEED_SCALE)] = 0.0
    """That of `vx` and of `vy`, in m/s."""
    dropout: Share = 0.0
    """The chance that a car is missed."""


class Misreadings(NamedTuple):
    missed: Bool[Array, "car batch"]
    noise: Float[Array, "row 4 batch"]
    """Added to the other cars' rows."""

    @classmethod
    def drawn(cls, sensors: dict[str, Array], key: Array, cars: int, rows: int) -> "Misreadings":
        (missed_key, noise_key), count = jax.random.split(key), len(sensors["dropout"])
        sizes = jnp.stack([sensors["position_noise"]] * 2 + [sensors["speed_noise"]] * 2)
        shape = min(rows, cars) - 1, 4, count
        return cls(
            missed=jax.random.uniform(missed_key, (cars, count), jnp.float32) < sensors["dropout"],
            noise=sizes * jax.random.normal(noise_key, shape, jnp.float32),
        )


def kinematics(
    cars: Cars,
    origin: Float[Array, " batch"],
    rows: int,
    lanes: int,
    misreadings: Misreadings | None = None,
) -> Float[Array, "batch row 5"]:
    """The highway's observation: the cars that are nearest along the road, and not far behind."""
    dx, dy = cars.x - cars.of_ego(cars.x), cars.y - cars.of_ego(cars.y)
    visible = (dx > -SIGHT_BEHIND) & (dx**2 + dy**2 < SIGHT**2)
    distance = jnp.where(visible, jnp.abs(dx), jnp.inf)
    return nearest_cars(cars, distance, origin, rows, LANE_WIDTH * lanes, misreadings)


def nearest_cars(
    cars: Cars,
    distance: PerCar,
    origin: Float[Array, " batch"],
    rows: int,
    y_scale: float,
    misreadings: Misreadings | None,
) -> Float[Array, "batch row 5"]:
    """Rows of `presence, x, y, vx, vy`: the ego car's own, then the others' relative to it.

    `distance` is infinite for a car that is out of sight. `origin` is how far along the road the
    cars' `x` is measured from.
    """
    motion = Motion.of(cars)
    table = jnp.stack([motion.x, motion.y, motion.vx, motion.vy], axis=-1).swapaxes(0, 1)
    if misreadings:
        distance = jnp.where(misreadings.missed, jnp.inf, distance)
    nearness = jnp.where(cars.ego > 0, 1, -distance)
    nearness, nearest = jax.lax.top_k(nearness.T, min(rows, len(distance)))

    seen = jnp.take_along_axis(table, nearest[..., None], axis=1, mode="promise_in_bounds")
    ego, others = seen[:, :1], seen[:, 1:] - seen[:, :1]
    if misreadings:
        others += jnp.moveaxis(misreadings.noise, -1, 0)
    seen = jnp.concatenate([ego.at[:, 0, 0].add(origin), others], axis=1)
    scaled = seen / jnp.array([SIGHT, y_scale, SPEED_SCALE, SPEED_SCALE])
    present = jnp.isfinite(nearness)[..., None]
    filled = jnp.concatenate([present, jnp.where(present, jnp.clip(scaled, -1, 1), 0)], axis=-1)
    return jnp.pad(filled, ((0, 0), (0, rows - filled.shape[1]), (0, 0)))
