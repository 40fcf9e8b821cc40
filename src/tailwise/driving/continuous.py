"""The highway with a throttle and a steering control in place of the five actions."""

from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from pydantic import field_validator

from tailwise.driving import scripts
from tailwise.driving.highway import HighwayFast, Rewards
from tailwise.driving.road import Action, Autopilot, Conditions, Controls, Road
from tailwise.driving.vehicles import (
    LANE_WIDTH,
    LATERAL_RESPONSE,
    SPEED_LIMIT,
    Cars,
    Motion,
    nearest_lane,
    steer_to_lane,
)
from tailwise.errors import InputError

FULL_THROTTLE = 6.0  # m/s², either way
FULL_STEERING = 4.0  # m/s across the road
STEEPEST = 0.5  # the sine of the heading at full steering, at a low speed
FORESIGHT = 1.0  # s: how far ahead traffic reads the ego car's course
LOST_ON_THE_LINE = 0.5  # the share of the pay that is lost at the edge of a lane


class Trip(NamedTuple):
    """What this road keeps besides its cars."""

    cues: scripts.Cues | None
    paid_metres: Float[Array, " batch"]
    """In the latest decision. Every physics step counts, so nothing can hide between two."""


class HighwayContinuous(HighwayFast):
    """`highway-continuous`: the traffic of `highway-fast`, with throttle and steering.

    The throttle is an acceleration, and the steering a speed across the road that the wheels are
    turned to keep. The reward is the distance along the road, less for being off a lane's centre.
    """

    fixed_actions: ClassVar[dict[str, Any]] = {"idle": (0.0, 0.0), "brake": (-1.0, 0.0)}
    condition_names: ClassVar[tuple[str, ...]] = tuple(
        name for name in HighwayFast.condition_names if name != "rewards"
    )

    @field_validator("rewards")
    @classmethod
    def _has_no_weights(cls, given: Rewards) -> Rewards:
        if given != Rewards():
            raise InputError(
                "this road pays for distance alone. To make a crash cost more in training, set "
                "agent.failure_penalty."
            )
        return given

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def _begin(self, key: Array, count: int, conditions: Conditions) -> Road:
        road = super()._begin(key, count, conditions)
        return road._replace(own=Trip(road.own, jnp.zeros(count, jnp.float32)))

    def _command(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        trip = road.own._replace(paid_metres=jnp.zeros_like(road.own.paid_metres))
        return super()._command(road._replace(own=trip), jnp.asarray(Action.IDLE), autopilot)

    def _physics_step(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        after = super()._physics_step(road._replace(own=road.own.cues), action, autopilot)
        cars, lane = after.cars, nearest_lane(after.cars.y, self.lanes)
        off_centre = cars.of_ego(cars.y - lane * LANE_WIDTH) / (LANE_WIDTH / 2)
        metres = cars.of_ego(cars.x) - road.cars.of_ego(road.cars.x)
        paid = road.own.paid_metres + metres * (1 - LOST_ON_THE_LINE * off_centre**2)
        cars = cars._replace(
            crashed=jnp.maximum(cars.crashed, cars.ego * (jnp.abs(off_centre) > 1)),
            # Should the autopilot take over now, it makes for the nearest lane.
            target_lane=jnp.where(_by_hand(cars, autopilot), lane, cars.target_lane),
        )
        return after._replace(cars=cars, own=Trip(after.own, paid))

    def _controls(
        self, road: Road, motion: Motion, action: Array, autopilot: Autopilot
    ) -> tuple[Road, Controls]:
        cars, by_hand, rate = road.cars, _by_hand(road.cars, autopilot), self.physics_rate
        throttle, steering = jnp.clip(action, -1, 1).T
        sideways = steering * jnp.minimum(FULL_STEERING, STEEPEST * cars.speed)
        aim = (cars.y + sideways * LATERAL_RESPONSE) / LANE_WIDTH
        manual = Controls(
            steer_to_lane(cars._replace(target_lane=aim)),
            jnp.clip(
                throttle * FULL_THROTTLE, -cars.speed * rate, (SPEED_LIMIT - cars.speed) * rate
            ),
        )

        bound_for = nearest_lane(cars.y + sideways * FORESIGHT, self.lanes)
        as_traffic_reads_it = cars._replace(
            target_lane=jnp.where(by_hand, bound_for, cars.target_lane),
            desired_speed=jnp.where(by_hand, cars.speed, cars.desired_speed),
        )
        road, automatic = super()._controls(
            road._replace(cars=as_traffic_reads_it), motion, action, autopilot
        )
        queueing = scripts.settled(road.cars, automatic.acceleration, 1 / rate)  # it may park
        return road, Controls(
            jnp.where(by_hand, manual.slip_sine, automatic.slip_sine),
            jnp.where(by_hand, manual.acceleration, queueing),
        )

    def _reward(self, road: Road) -> Float[Array, " batch"]:
        share = road.own.paid_metres * (self.decision_rate / SPEED_LIMIT)
        return jnp.where(road.cars.of_ego(road.cars.crashed) > 0, 0, jnp.clip(share, 0, 1))


def _by_hand(cars: Cars, autopilot: Autopilot) -> Bool[Array, "car batch"]:
    """The ego car, unless the autopilot has it."""
    return (cars.ego > 0) & jnp.logical_not(autopilot)
