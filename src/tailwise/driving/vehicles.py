"""Cars, and how they move and steer."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from tailwise.driving import trig

PerCar = Float[Array, "car batch"]
"""The batch is the last axis, so that the processor's vector units run across episodes."""

LANE_WIDTH = 4.0  # m
SPEED_LIMIT = 30.0  # m/s
LENGTH, WIDTH = 5.0, 2.0  # m
TOP_SPEED = 40.0  # m/s
USUAL_EXPONENT = 4.0  # IDM's δ, for the cars that do not draw one
LONGEST_MOVE = 50.0  # m in a physics step; a car that goes further has left and come back

SPEED_RESPONSE = 0.6  # s
LATERAL_RESPONSE = 0.6  # s
HEADING_RESPONSE = 0.2  # s
MAX_HEADING_SINE = math.sin(math.pi / 4)
MAX_SLIP_SINE = math.sin(math.atan(math.tan(math.pi / 3) / 2))  # at full lock, 60 degrees


class Cars(NamedTuple):
    """Every car of every episode, from the rearmost to the foremost.

    Flags and lane numbers are floats too, so that the fields stack and cars trade places in one
    operation.
    """

    x: PerCar
    """Metres along the road."""
    y: PerCar
    """Metres to the right of the centre of lane 0."""
    heading: PerCar
    speed: PerCar
    target_lane: PerCar
    desired_speed: PerCar
    exponent: PerCar
    """How sharply the driver eases off near the desired speed (IDM's δ)."""
    waited: PerCar
    """Physics steps since the driver last considered changing lane."""
    ego: PerCar
    crashed: PerCar
    struck: PerCar
    """The car will be hit, and pushed by `push_x` and `push_y`, during the next physics step."""
    push_x: PerCar
    push_y: PerCar
    number: PerCar
    """Which car this is, counting from 0, wherever it stands in the order."""
    driver_type: PerCar
    """Its place in `drivers.TYPES`."""

    @classmethod
    def in_lanes(
        cls,
        x: PerCar,
        lane: PerCar,
        speed: PerCar,
        exponent: PerCar | float = USUAL_EXPONENT,
        first_number: int = 0,
    ) -> "Cars":
        """Normal drivers in the middle of their lanes, at their desired speeds."""
        zero = jnp.zeros_like(x)
        return cls(*[zero] * len(cls._fields))._replace(
            x=x,
            y=lane * LANE_WIDTH,
            speed=speed,
            target_lane=lane,
            desired_speed=speed,
            exponent=zero + exponent,
            number=zero + first_number + jnp.arange(len(x))[:, None],
        )

    def of_ego(self, values: PerCar) -> Float[Array, " batch"]:
        """The ego car's entry in each episode."""
        return jnp.sum(self.ego * values, axis=0)


class Motion(NamedTuple):
    """Where cars are and how they move: all that one car sees of another."""

    x: PerCar
    y: PerCar
    speed: PerCar
    cos: PerCar
    sin: PerCar

    @classmethod
    def of(cls, cars: Cars) -> "Motion":
        return cls(cars.x, cars.y, cars.speed, trig.cos(cars.heading), trig.sin(cars.heading))

    @property
    def vx(self) -> PerCar:
        return self.speed * self.cos

    @property
    def vy(self) -> PerCar:
        return self.speed * self.sin


def between(low: Any, high: Any, share: Array | float) -> Array:
    return low + (high - low) * share


def on_the_way(before: Cars, after: Cars, share: Float[Array, ""]) -> Cars:
    """The cars of `before`, a `share` of the way through the physics step that led to `after`."""
    places = jnp.take_along_axis(after.number.argsort(axis=0), before.number.astype(int), axis=0)
    x, y, heading, speed = (jnp.take_along_axis(field, places, axis=0) for field in after[:4])
    reappears = jnp.abs(x - before.x) + jnp.abs(y - before.y) > LONGEST_MOVE
    share = jnp.where(reappears, 0, share)
    return before._replace(
        x=between(before.x, x, share),
        y=between(before.y, y, share),
        heading=before.heading + share * trig.wrap(heading - before.heading),
        speed=between(before.speed, speed, share),
    )


def nearest_lane(y: Array, lanes: int) -> Array:
    """The lane whose centre is nearest; on a line, the left one.

    >>> nearest_lane(jnp.array([-3.0, 2.0, 2.1, 30.0]), lanes=3).astype(int).tolist()
    [0, 0, 1, 2]
    """
    return jnp.clip(jnp.ceil(y / LANE_WIDTH - 0.5), 0, lanes - 1)


def nonzero(divisor: Array) -> Array:
    """`divisor`, kept at least 0.01 in size."""
    return jnp.where(divisor < 0, jnp.minimum(divisor, -0.01), jnp.maximum(divisor, 0.01))


def steer_to_lane(cars: Cars) -> PerCar:
    """The sine of the slip angle that leads each car to the centre of its target lane.

    The controller turns a wanted slip into a steering angle, and the bicycle model turns that
    back into slip. The two cancel but for the steering lock, which becomes a limit on the slip.
    """
    per_speed = 1 / nonzero(cars.speed)
    lateral_speed = (cars.target_lane * LANE_WIDTH - cars.y) / LATERAL_RESPONSE
    heading = trig.arcsin(jnp.clip(lateral_speed * per_speed, -MAX_HEADING_SINE, MAX_HEADING_SINE))
    turn_rate = trig.wrap(heading - cars.heading) / HEADING_RESPONSE
    return jnp.clip(LENGTH / 2 * turn_rate * per_speed, -MAX_SLIP_SINE, MAX_SLIP_SINE)


def move(cars: Cars, motion: Motion, slip_sine: PerCar, acceleration: PerCar, dt: float) -> Cars:
    """One explicit Euler step of the kinematic bicycle. A crashed car slides to a stop."""
    crashed, speed = cars.crashed > 0, cars.speed
    slip_sine = jnp.where(crashed, 0, slip_sine)
    slip_cosine = jnp.sqrt(1 - slip_sine**2)
    acceleration = jnp.clip(
        jnp.where(crashed, -speed, acceleration),
        jnp.where(speed < -TOP_SPEED, -TOP_SPEED - speed, -jnp.inf),
        jnp.where(speed > TOP_SPEED, TOP_SPEED - speed, jnp.inf),
    )
    return cars._replace(
        x=cars.x + (motion.vx * slip_cosine - motion.vy * slip_sine) * dt + cars.push_x,
        y=cars.y + (motion.vy * slip_cosine + motion.vx * slip_sine) * dt + cars.push_y,
        heading=trig.wrap(cars.heading + speed * slip_sine * (dt / (LENGTH / 2))),
        speed=speed + acceleration * dt,
        crashed=jnp.maximum(cars.crashed, cars.struck),
    )
