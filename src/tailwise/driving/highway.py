"""The straight multi-lane road, with highway-env's rules, and the scenarios that ship on it."""

import math
from typing import Annotated, Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field, model_validator

from tailwise.driving import scripts
from tailwise.driving.drivers import check_range, with_types
from tailwise.driving.road import (
    Autopilot,
    Conditions,
    Controls,
    Driving,
    Duration,
    Lanes,
    PhysicsRate,
    Road,
    episode,
)
from tailwise.driving.scenario import Scenario
from tailwise.driving.vehicles import (
    LANE_WIDTH,
    LENGTH,
    SPEED_LIMIT,
    Cars,
    Motion,
    between,
    nearest_lane,
)
from tailwise.envs.sketch import Picture
from tailwise.settings import NonNegative, Positive, SettingError, Settings

SLOWEST, FASTEST = 20.0, 30.0  # m/s: the ego car's target speeds
START_SPEED = 25.0  # m/s
START_JITTER = 0.1  # the share by which the gaps at the start vary
TrafficCars = Annotated[int, Field(ge=0, le=2000)]
TrafficSpeed = Annotated[float, Field(ge=0, le=SPEED_LIMIT)]


class Rewards(Settings):
    """The weights of the reward's parts. Their sum is rescaled to lie between 0 and 1."""

    collision: Annotated[float, Field(le=0)] = -1.0
    right_lane: NonNegative = 0.1
    speed: NonNegative = 0.4

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.speed + self.right_lane - self.collision == 0:
            raise SettingError("speed", "all three weights are 0. Give at least one a value.")
        return self


class Highway(Driving):
    """`highway`: the rules of highway-env's `highway-v0`."""

    target_speeds: ClassVar[tuple[float, float, float]] = SLOWEST, FASTEST, 5.0
    autopilot_speed: ClassVar[float] = START_SPEED
    condition_names: ClassVar[tuple[str, ...]] = (
        *Driving.condition_names,
        *("density", "ego_spacing", "min_traffic_speed", "max_traffic_speed", "rewards"),
    )
    # Denser or slower traffic falls well below 20 m/s, where none of the five actions can follow.
    plausible: ClassVar[dict[str, tuple[float, float]]] = Driving.plausible | {
        "density": (0.7, 1.2),
        "min_traffic_speed": (21.0, 23.0),
        "max_traffic_speed": (24.0, 28.0),
        "mix.timid": (0.0, 0.2),
        "sensors.dropout": (0.0, 0.02),
    }

    lanes: Lanes = 4
    cars: TrafficCars = 50
    """Cars besides the ego car, and besides those that a scenario places."""
    duration: Duration = 40.0
    physics_rate: PhysicsRate = 15
    traffic_collisions: bool = True
    scenario: Scenario | None = None

    density: Annotated[float, Field(ge=0.01)] = 1.0
    """Divides the gaps between cars at the start."""
    ego_spacing: Positive = 2.0
    """Scales how far along the road the ego car starts."""
    min_traffic_speed: TrafficSpeed = 21.0
    """m/s: the low end of the range from which each driver's speed is drawn."""
    max_traffic_speed: TrafficSpeed = 24.0
    """m/s: the high end of that range."""
    rewards: Rewards = Rewards()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        check_range(self, "traffic_speed")
        if self.density > self.max_density:
            raise SettingError(
                "density",
                f"at {self.density}, cars could touch at the start. "
                f"On this road it can be at most {self.max_density}.",
            )
        try:
            if self.scenario:
                self.scenario.check(self.lanes, self.duration, 1 / self.physics_rate, START_SPEED)
        except SettingError as error:
            raise error.inside("scenario") from None
        return self

    @property
    def max_density(self) -> float:
        """The highest density at which no two cars can touch within the first physics step."""
        slowest = self.min_traffic_speed
        closing = max(self.max_traffic_speed, START_SPEED) - slowest
        gap = (1 - START_JITTER) * self._start_gap(slowest)
        return math.floor(100 * gap / (LENGTH + closing / self.physics_rate)) / 100

    def render(self, state: Road, index: int = 0) -> Picture:
        from tailwise.driving.rendering import draw_road

        road = episode(state, index)
        return draw_road(road.cars, float(road.origin), self.lanes)

    def _begin(self, key: Array, count: int, conditions: Conditions) -> Road:
        habits, ego = conditions["drivers"], (jnp.arange(self.cars + 1) == 0)[:, None]
        draws = jax.random.uniform(key, (4, self.cars + 1, count), jnp.float32)

        lane = jnp.floor(draws[0] * self.lanes)
        speed = between(conditions["min_traffic_speed"], conditions["max_traffic_speed"], draws[1])
        speed = jnp.where(ego, START_SPEED, speed)
        exponent = between(habits["min_exponent"], habits["max_exponent"], draws[2])
        gap = self._start_gap(speed) * between(1 - START_JITTER, 1 + START_JITTER, draws[3])
        origin = conditions["ego_spacing"] * (3 * self._start_gap(START_SPEED) + gap[0])
        x = jnp.cumsum(jnp.where(ego, 0, gap / conditions["density"]), axis=0)
        phase = jnp.pi * (origin + x + lane * LANE_WIDTH) / habits["lane_change_interval"]
        waited = (phase - jnp.floor(phase)) * habits["lane_change_interval"] * self.physics_rate

        cars = Cars.in_lanes(x, lane, speed, exponent)._replace(waited=waited, ego=0 * x + ego)
        cars, cues = with_types(cars, conditions, jax.random.fold_in(key, 2)), None
        if self.scenario:
            cars, cues = scripts.staged(self.scenario, cars, jax.random.fold_in(key, 3))
        return Road(cars, origin, jnp.zeros(count, jnp.int32), conditions, cues)

    def _start_gap(self, speed: Any) -> Any:
        """Metres to the car behind at the start, at density 1."""
        return (12 + speed) * math.exp(-self.lanes / 8)

    def _controls(
        self, road: Road, motion: Motion, action: Array, autopilot: Autopilot
    ) -> tuple[Road, Controls]:
        if not self.scenario:
            return super()._controls(road, motion, action, autopilot)
        dt = 1 / self.physics_rate
        cars, cues = scripts.cued(self.scenario, road.cars, road.own, self.lanes, dt)
        road, controls = super()._controls(
            road._replace(cars=cars, own=cues), motion, action, autopilot
        )
        acceleration = scripts.settled(road.cars, controls.acceleration, dt)
        return road, controls._replace(acceleration=acceleration)

    def _free_to_change_lane(self, cars: Cars) -> Bool[Array, "car batch"]:
        free = super()._free_to_change_lane(cars)
        return free & (cars.number <= self.cars) if self.scenario else free

    def _reward(self, road: Road) -> Float[Array, " batch"]:
        cars, weights = road.cars, road.conditions["rewards"]
        parts = {
            "collision": cars.crashed,
            "right_lane": cars.target_lane / max(self.lanes - 1, 1),
            "speed": jnp.clip((Motion.of(cars).vx - SLOWEST) / (FASTEST - SLOWEST), 0, 1),
        }
        total = sum(weights[name] * part for name, part in parts.items())
        worst, best = weights["collision"], weights["speed"] + weights["right_lane"]
        on_road = jnp.abs(cars.y - nearest_lane(cars.y, self.lanes) * LANE_WIDTH) <= LANE_WIDTH / 2
        return cars.of_ego(jnp.where(on_road, (total - worst) / (best - worst), 0))


class HighwayFast(Highway):
    """`highway-fast`: the rules of highway-env's `highway-fast-v0`."""

    lanes: Lanes = 3
    cars: TrafficCars = 20
    duration: Duration = 30.0
    physics_rate: PhysicsRate = 5
    traffic_collisions: bool = False
    ego_spacing: Positive = 1.5


class StalledCar(HighwayFast):
    """`highway-stalled-car`: a car stands still in the lane that the ego car starts in."""

    scenario: Scenario | None = Scenario.shipped("stalled-car")


class CutIn(HighwayFast):
    """`highway-cut-in`: a slower car pulls in just ahead."""

    scenario: Scenario | None = Scenario.shipped("cut-in")


class HardBrake(HighwayFast):
    """`highway-hard-brake`: the car ahead brakes as hard as it can."""

    scenario: Scenario | None = Scenario.shipped("hard-brake")
