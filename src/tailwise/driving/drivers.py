"""How traffic drives: the intelligent driver model (IDM) sets the pace, and MOBIL the lane."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import model_validator

from tailwise.driving.neighbours import in_lane, nearest_in_lanes
from tailwise.driving.vehicles import (
    LANE_WIDTH,
    LENGTH,
    SPEED_LIMIT,
    Cars,
    Motion,
    PerCar,
    nearest_lane,
    nonzero,
)
from tailwise.settings import NonNegative, Positive, SettingError, Settings, Share

OCCUPIED_WITHIN = 3.0  # m from a lane's centre
SLOWEST_LANE_CHANGE = 1.0  # m/s
CLEARANCE = 0.5  # m between bumpers
EMERGENCY = 0.5
"""The share of its hardest braking beyond which a car looks for a way out."""
FAR = 1e9  # m: where the neighbour is when there is none


def check_range(settings: Settings, name: str) -> None:
    """Refuse a `min_NAME` that is above `max_NAME`."""
    low, high = getattr(settings, f"min_{name}"), getattr(settings, f"max_{name}")
    if low > high:
        raise SettingError(f"min_{name}", f"it is above max_{name}, {high}.")


class Drivers(Settings):
    """The habits of traffic, and of the autopilot."""

    acceleration: Positive = 3.0
    """m/s² from rest on a free road."""
    comfortable_braking: Positive = 5.0
    """m/s² that a driver plans to brake at."""
    acceleration_limit: Positive = 6.0
    """The most m/s² that a car can do, either way."""
    standstill_gap: NonNegative = 10.0
    """Metres, centre to centre, that a driver keeps in a queue."""
    time_headway: NonNegative = 1.5
    """Seconds that a driver keeps behind the car ahead."""
    min_exponent: Positive = 3.5
    """The low end of the range from which each driver's IDM exponent is drawn."""
    max_exponent: Positive = 4.5
    """The high end of that range."""
    lane_change_gain: NonNegative = 0.2
    """m/s² that a lane change must gain."""
    imposed_braking: NonNegative = 2.0
    """The most m/s² that a lane change may make the new follower brake."""
    lane_change_interval: Positive = 1.0
    """Seconds between a driver's looks at the other lanes."""

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        check_range(self, "exponent")
        return self


class Mix(Settings):
    """The share of traffic that is of each type. The rest are normal, and no type is observed."""

    timid: Share = 0.0
    aggressive: Share = 0.0
    inattentive: Share = 0.0

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if (total := self.timid + self.aggressive + self.inattentive) > 1 + 1e-9:
            raise SettingError("timid", f"with the other two types it totals {total:g}, over 1.")
        return self


TYPES = ("normal", *Mix.model_fields)
TRAITS = {
    # The factor for a timid, an aggressive and an inattentive driver.
    "desired_speed": (0.92, 1.15, 1.0),
    "acceleration": (0.7, 1.3, 1.0),
    "comfortable_braking": (0.7, 1.2, 2.0),
    "time_headway": (1.3, 0.5, 0.7),
    "lane_change_gain": (3.0, 0.25, 1.0),
    "imposed_braking": (0.5, 3.0, 15.0),
}
Habits = dict[str, Float[Array, "#car batch"]]
"""The settings of `Drivers`, with a value for each episode, or for each of its cars."""


def by_type(cars: Cars, normal: Any, *others: Any) -> PerCar:
    """For each car, the value for its driver's type, in the order of `TYPES`."""
    return jnp.select([cars.driver_type == 1 + i for i in range(len(others))], others, normal)


def with_types(cars: Cars, conditions: dict[str, Any], key: Array) -> Cars:
    """Draw the type of every driver but the ego car's."""
    if "mix" not in conditions:
        return cars
    ends = jnp.cumsum(jnp.stack([conditions["mix"][name] for name in TYPES[1:]]), axis=0)
    passed = (jax.random.uniform(key, cars.x.shape, jnp.float32) >= ends[:, None]).sum(axis=0)
    cars = cars._replace(driver_type=(1 - cars.ego) * ((passed + 1) % len(TYPES)))
    pace = by_type(cars, 1.0, *TRAITS["desired_speed"])
    return cars._replace(desired_speed=cars.desired_speed * pace)


def habits_of(cars: Cars, conditions: dict[str, Any]) -> Habits:
    habits: Habits = conditions["drivers"]
    if "mix" not in conditions:
        return habits
    return {
        name: value * by_type(cars, 1.0, *TRAITS[name]) if name in TRAITS else value
        for name, value in habits.items()
    }


class Leader(NamedTuple):
    x: PerCar
    vx: PerCar
    vy: PerCar


class Follower(NamedTuple):
    x: PerCar
    vx: PerCar
    vy: PerCar
    speed: PerCar
    log_pace: PerCar


def log_pace(cars: Cars) -> PerCar:
    """The logarithm of speed over desired speed."""
    return jnp.log(jnp.maximum(cars.speed, 1e-9) / jnp.clip(cars.desired_speed, 0.01, SPEED_LIMIT))


def desired_gap(habits: Habits, follower: Follower, leader: Leader) -> PerCar:
    """IDM's d*, with the leader's velocity projected on the follower's heading."""
    closing = follower.speed**2 - follower.vx * leader.vx - follower.vy * leader.vy
    caution = 0.5 * jax.lax.rsqrt(habits["acceleration"] * habits["comfortable_braking"])
    return habits["standstill_gap"] + follower.speed * habits["time_headway"] + closing * caution


def idm(habits: Habits, follower: Follower, leader: Leader, exponent: PerCar) -> PerCar:
    """The acceleration that IDM asks for, before any limit."""
    crowding = desired_gap(habits, follower, leader) / nonzero(leader.x - follower.x)
    return habits["acceleration"] * (1 - jnp.exp(exponent * follower.log_pace) - crowding**2)


def braking_needed(follower: Follower, leader: Leader) -> PerCar:
    """The m/s² with which the follower just keeps clear, if the leader holds its speed."""
    room = leader.x - follower.x - LENGTH - CLEARANCE
    closing = jnp.maximum(follower.vx - leader.vx, 0)
    return jnp.where(room > 0, closing**2 / (2 * room), FAR)


def drive(
    cars: Cars,
    motion: Motion,
    deciding: Array,
    habits: Habits,
    lanes: int,
    physics_rate: int,
    *,
    ego_swerves: bool = False,
) -> tuple[Cars, PerCar]:
    """The `deciding` cars choose their target lanes. Also gives every car's IDM acceleration.

    With `ego_swerves`, an ego car that can hardly brake in time takes any gap that is physically
    safe. MOBIL is too polite for the close quarters in which an autopilot may be handed the car.
    """
    lane = nearest_lane(cars.y, lanes)
    changing = lane != cars.target_lane
    values = jnp.stack([cars.x, motion.vx, motion.vy, cars.speed, log_pace(cars)], axis=1)
    values = jax.lax.optimization_barrier(values)
    me = Follower(*(values[:, i] for i in range(5)))
    me_ahead = Leader(*me[:3])

    every_lane = jnp.arange(lanes)[:, None]
    occupies = jnp.abs(cars.y[:, None] - every_lane * LANE_WIDTH) <= OCCUPIED_WITHIN
    entering = changing[:, None] & (cars.target_lane[:, None] == every_lane)
    ahead = nearest_in_lanes(
        values[:, :3],
        jnp.concatenate([occupies, entering], axis=1),
        jnp.array([FAR, 0, 0]),
        ahead=True,
    )
    leaders, rivals = ahead[:, :lanes], ahead[:, lanes:]
    followers = nearest_in_lanes(values, occupies, jnp.array([-FAR, 0, 0, 0, -FAR]), ahead=False)

    def acceleration_in(which: PerCar) -> PerCar:
        return idm(habits, me, Leader(*in_lane(leaders, which)), cars.exponent)

    own, left, right = jax.lax.optimization_barrier(
        tuple(acceleration_in(lane + side) for side in (0, -1, 1))
    )

    def worth_moving(to: PerCar, acceleration: PerCar) -> Array:
        imposed = idm(habits, Follower(*in_lane(followers, to)), me_ahead, cars.exponent)
        return (
            (to >= 0)
            & (to < lanes)
            & (jnp.abs(cars.y - to * LANE_WIDTH) <= 2 * LANE_WIDTH)
            & (imposed >= -habits["imposed_braking"])
            & (acceleration - own >= habits["lane_change_gain"])
        )

    looks = deciding & ~changing & (cars.waited > habits["lane_change_interval"] * physics_rate)
    may_move = looks & (jnp.abs(cars.speed) >= SLOWEST_LANE_CHANGE)
    rival = Leader(*in_lane(rivals, cars.target_lane))
    gap = rival.x - cars.x
    gives_way = deciding & changing & (gap > 0) & (gap < desired_gap(habits, me, rival))
    target_lane = jnp.where(gives_way, lane, cars.target_lane)
    target_lane = jnp.where(may_move & worth_moving(lane - 1, left), lane - 1, target_lane)
    target_lane = jnp.where(may_move & worth_moving(lane + 1, right), lane + 1, target_lane)
    limit = habits["acceleration_limit"]

    def danger_in(which: PerCar) -> PerCar:
        ahead = braking_needed(me, Leader(*in_lane(leaders, which)))
        behind = braking_needed(Follower(*in_lane(followers, which)), me_ahead)
        return jnp.where((which >= 0) & (which < lanes), jnp.maximum(ahead, behind), FAR)

    if ego_swerves:
        least = danger_in(target_lane)
        pressed = deciding & (cars.ego > 0) & (least > EMERGENCY * limit)
        for to in (lane, lane - 1, lane + 1):
            danger = danger_in(to)
            safer = pressed & (danger < jnp.minimum(least, limit))
            target_lane, least = jnp.where(safer, to, target_lane), jnp.where(safer, danger, least)
    target_lane = jax.lax.optimization_barrier(target_lane)

    acceleration = jnp.clip(jnp.minimum(own, acceleration_in(target_lane)), -limit, limit)
    waited = jnp.where(looks, 0, cars.waited) + 1
    return cars._replace(target_lane=target_lane, waited=waited), acceleration
