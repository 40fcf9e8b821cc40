"""What a merge and a crossing share: one lane of traffic has priority, and never runs dry.

`Road.cars` holds the ego car alone, with `x` counted from the junction. Nobody overtakes in one
lane, so traffic needs no sorting, and only the ego car needs testing against the rest.
"""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field, ValidationInfo, field_validator, model_validator

from tailwise.driving.collisions import collide, collide_with_ego
from tailwise.driving.drivers import (
    FAR,
    Drivers,
    Follower,
    Habits,
    Leader,
    by_type,
    check_range,
    habits_of,
    idm,
    log_pace,
    with_types,
)
from tailwise.driving.neighbours import shifted
from tailwise.driving.observation import nearest_cars
from tailwise.driving.road import Autopilot, Conditions, Driving, PhysicsRate, Road
from tailwise.driving.vehicles import (
    LENGTH,
    SPEED_LIMIT,
    SPEED_RESPONSE,
    Cars,
    Motion,
    PerCar,
    between,
    move,
    steer_to_lane,
)
from tailwise.envs.protocol import Outcome
from tailwise.risk import arrays
from tailwise.settings import NonNegative

CLOSEST, CLOSEST_HEADWAY = 2 * LENGTH, 0.7  # m plus s: the shortest gap at which a car arrives
CLEAR = 20.0  # m past the junction; from there on, the ego car's position is of no interest
REACTIONS = (0.5, 1.0, 3.0)
"""The factor on `reaction_time` for a timid, an aggressive and an inattentive driver."""
TrafficCars = Annotated[int, Field(ge=1, le=100)]
TrafficSpeed = Annotated[float, Field(ge=1, le=SPEED_LIMIT)]


class Stream(NamedTuple):
    """The lane that has priority."""

    cars: Cars
    """Their `x` runs along their own lane, and counts from the junction."""
    blocked_for: Float[Array, " batch"]
    """Seconds for which the ego car has been in that lane."""


def following(habits: Habits, cars: Cars, x: Any, speed: Any) -> PerCar:
    """IDM's acceleration, before any limit, behind something at `x` that goes at `speed`."""
    zero = jnp.zeros_like(cars.x)
    follower = Follower(cars.x, cars.speed, zero, cars.speed, log_pace(cars))
    return idm(habits, follower, Leader(zero + x, zero + speed, zero), cars.exponent)


class Junction(Driving):
    """A subclass lays out the two roads, and says how the ego car is seen and what it sees."""

    condition_names: ClassVar[tuple[str, ...]] = (
        *Driving.condition_names,
        *("density", "min_traffic_speed", "max_traffic_speed", "reaction_time"),
    )
    spare_gap: ClassVar[float]
    """Metres by which the mean gap in traffic exceeds the shortest, at density 1."""
    reach: ClassVar[tuple[float, float]]
    """Traffic arrives at least this far before the ego car, and leaves this far past it, in m."""
    y_scale: ClassVar[float]
    """Metres that the observation's `y` is divided by."""

    cars: TrafficCars
    """Cars in the lane that has priority. Each that leaves is replaced."""
    duration: Annotated[float, Field(gt=0, le=1000)] = 15.0
    physics_rate: PhysicsRate = 5
    drivers: Drivers = Drivers(standstill_gap=7.0, time_headway=1.0)

    density: Annotated[float, Field(ge=0.01)] = 1.0
    """Divides the part of each gap that exceeds the shortest."""
    min_traffic_speed: TrafficSpeed
    """m/s at which cars arrive, and the low end of the range of their desired speeds."""
    max_traffic_speed: TrafficSpeed
    """m/s: the high end of that range."""
    reaction_time: NonNegative = 0.8
    """Seconds from the ego car's entering a normal driver's lane until that driver brakes."""

    @field_validator("drivers", "mix", mode="before")
    @classmethod
    def _over_own_default(cls, given: Any, info: ValidationInfo) -> Any:
        """Setting `mix.timid` keeps this road's shares of the other types."""
        default = cls.model_fields[str(info.field_name)].default
        return default.replace(given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _speeds_are_ordered(self) -> Self:
        check_range(self, "traffic_speed")
        return self

    @abstractmethod
    def _start(self, draw: Float[Array, "1 batch"], conditions: Conditions) -> Cars:
        """The ego car, from a uniform `draw`."""

    @abstractmethod
    def _placed(self, traffic: Cars) -> Cars:
        """Traffic, in the frame of the ego car's road."""

    @abstractmethod
    def _as_leader(self, ego: Cars) -> tuple[Float[Array, "1 batch"], Float[Array, "1 batch"]]:
        """The ego car's position and speed along the traffic's lane."""

    @abstractmethod
    def _blocks(self, ego: Cars) -> Bool[Array, "1 batch"]:
        """Whether the ego car is in the traffic's way."""

    @abstractmethod
    def _visible(self, road: Road) -> Bool[Array, "car batch"]:
        """Which cars of the traffic have a claim to a row of the observation."""

    @abstractmethod
    def _autopilot(self, road: Road) -> tuple[PerCar, PerCar]:
        """Its target lane and its acceleration."""

    def advance(
        self, state: Road, action: Array, key: Array, autopilot: Autopilot = False
    ) -> tuple[Road, Outcome]:
        road, outcome = super().advance(state, action, key, autopilot)
        return self._replenished(road, jax.random.fold_in(key, 2)), outcome

    def observe(self, state: Road) -> Float[Array, "batch row 5"]:
        ego, cars = state.cars, self._everyone(state)
        visible = jnp.concatenate([ego.ego > 0, self._visible(state)])
        distance = jnp.where(visible, jnp.hypot(cars.x - ego.x, cars.y - ego.y), jnp.inf)
        held_back = jnp.minimum(CLEAR - ego.x[0], 0)
        return nearest_cars(
            cars, distance, held_back, self.observed_cars, self.y_scale, state.misreadings
        )

    def _everyone(self, road: Road) -> Cars:
        """The ego car, and then the traffic."""
        both = road.cars, self._placed(road.own.cars)
        return Cars(*map(arrays.namespace(road.cars.x).concatenate, zip(*both, strict=True)))

    def _begin(self, key: Array, count: int, conditions: Conditions) -> Road:
        draws = jax.random.uniform(jax.random.fold_in(key, 2), (2, 1, count), jnp.float32)
        ego = self._start(draws[0], conditions)
        traffic, gaps = self._arrivals(key, self.cars, conditions)
        gaps = gaps.at[-1:].multiply(draws[1])
        x = self._as_leader(ego)[0] + self.reach[1] - jnp.cumsum(gaps[::-1], axis=0)[::-1]
        zero = jnp.zeros(count, jnp.float32)
        stream = Stream(traffic._replace(x=x), zero)
        return Road(
            ego._replace(ego=1 + zero[None]), zero, zero.astype(jnp.int32), conditions, stream
        )

    def _arrivals(self, key: Array, cars: int, conditions: Conditions) -> tuple[Cars, PerCar]:
        """New cars, and the gap ahead of each. Neither gap nor speed gives away a driver's type."""
        habits, slowest = conditions["drivers"], conditions["min_traffic_speed"]
        draws = jax.random.uniform(key, (3, cars, len(slowest)), jnp.float32)
        zero = jnp.zeros_like(draws[0])
        desired = between(slowest, conditions["max_traffic_speed"], draws[0])
        exponent = between(habits["min_exponent"], habits["max_exponent"], draws[1])
        new = Cars.in_lanes(zero, zero, desired, exponent)._replace(speed=zero + slowest)
        spare = -jnp.log1p(-draws[2]) * self.spare_gap / conditions["density"]
        gaps = CLOSEST + CLOSEST_HEADWAY * slowest + spare
        return with_types(new, conditions, jax.random.fold_in(key, 3)), gaps

    def _replenished(self, road: Road, key: Array) -> Road:
        """If the foremost car has left, a new one arrives behind the rearmost."""
        cars, here = road.own.cars, self._as_leader(road.cars)[0]
        new, gap = self._arrivals(key, 1, road.conditions)
        new = new._replace(
            x=jnp.minimum(cars.x[:1] - gap, here - self.reach[0]),
            speed=jnp.minimum(new.speed, cars.speed[:1]),
            number=cars.number[-1:],
        )
        left = cars.x[-1:] > here + self.reach[1]
        cars = jax.tree.map(
            lambda one, old: jnp.where(left, jnp.concatenate([one, old[:-1]]), old), new, cars
        )
        return road._replace(own=road.own._replace(cars=cars))

    def _physics_step(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        dt, traffic = 1 / self.physics_rate, road.own.cars
        ego, acceleration = self._ego_driver(road, autopilot)
        ego = move(ego, Motion.of(ego), steer_to_lane(ego), acceleration, dt)
        habits = habits_of(traffic, road.conditions)
        acceleration = self._within_limits(traffic, self._traffic_drivers(road, habits), habits)
        traffic = move(traffic, Motion.of(traffic), 0 * traffic.x, acceleration, dt)
        if self.traffic_collisions:
            traffic = collide(traffic, dt, among_traffic=True)
        ego, traffic = collide_with_ego(ego, traffic, Motion.of(self._placed(traffic)), dt)
        blocked_for = jnp.where(self._blocks(ego)[0], road.own.blocked_for + dt, 0)
        return road._replace(cars=ego, own=Stream(traffic, blocked_for))

    def _ego_driver(self, road: Road, autopilot: Autopilot) -> tuple[Cars, PerCar]:
        ego = road.cars
        lane, automatic = self._autopilot(road)
        automatic = self._within_limits(ego, automatic, road.conditions["drivers"])
        cruise = (ego.desired_speed - ego.speed) / max(SPEED_RESPONSE, 1 / self.physics_rate)
        ego = ego._replace(target_lane=jnp.where(autopilot, lane, ego.target_lane))
        return ego, jnp.where(autopilot, automatic, cruise)

    def _traffic_drivers(self, road: Road, habits: Habits) -> PerCar:
        """Each follows the car ahead, and the ego car too once the driver has reacted to it."""
        cars, blocked_for = road.own
        x, speed = self._as_leader(road.cars)
        reaction = road.conditions["reaction_time"] * by_type(cars, 1.0, *REACTIONS)
        heeds = (blocked_for > reaction) & (cars.x < x - LENGTH / 2)
        return jnp.minimum(
            self._in_traffic(cars, habits), following(habits, cars, jnp.where(heeds, x, FAR), speed)
        )

    def _in_traffic(self, cars: Cars, habits: Habits) -> PerCar:
        return following(habits, cars, shifted(cars.x, 1).at[-1].set(FAR), shifted(cars.speed, 1))

    def _within_limits(self, cars: Cars, acceleration: PerCar, habits: Habits) -> PerCar:
        limit = habits["acceleration_limit"]
        return jnp.clip(acceleration, jnp.maximum(-limit, -cars.speed * self.physics_rate), limit)

    def _stopping_at(self, line: float, ego: Cars, braking: Array) -> PerCar:
        """The most acceleration after which the ego car can still stop there by `braking`."""
        dt = 1 / self.physics_rate
        room, lag = jnp.maximum(line - ego.x - ego.speed * dt, 0), braking * dt / 2
        return (jnp.sqrt(2 * braking * room + lag**2) - lag - ego.speed) / dt

    def _run_up(self, ego: Cars, distance: PerCar, acceleration: Array) -> tuple[PerCar, PerCar]:
        """The seconds that the ego car takes to cover `distance`, and its speed at the end."""
        unlimited = jnp.sqrt(ego.speed**2 + 2 * acceleration * distance)
        final = jnp.minimum(unlimited, self.target_speeds[1])
        return 2 * distance / jnp.maximum(ego.speed + final, 1e-3), final

    def _soonest_stop(self, ego: Cars, habits: Habits) -> PerCar:
        """Where the hardest braking would bring the ego car to rest."""
        braking = ego.speed**2 / (2 * habits["acceleration_limit"])
        return ego.x + braking + ego.speed / (2 * self.physics_rate)

    def _recentred(self, road: Road) -> Road:
        return road

    def _sensed_cars(self, road: Road) -> int:
        return 1 + self.cars

    def _reward(self, road: Road) -> Float[Array, " batch"]:
        pace = jnp.clip(Motion.of(road.cars).vx / self.target_speeds[1], 0, 1)
        return road.cars.of_ego(pace * (1 - road.cars.crashed))
