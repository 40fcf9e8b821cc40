"""What every road shares: the clock, the five actions, the physics step and the sensors."""

import enum
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, model_validator

from tailwise.driving.collisions import collide
from tailwise.driving.drivers import Drivers, Mix, drive, habits_of
from tailwise.driving.neighbours import sort_along_road
from tailwise.driving.observation import Misreadings, Sensors, kinematics
from tailwise.driving.vehicles import (
    LANE_WIDTH,
    SPEED_RESPONSE,
    Cars,
    Motion,
    PerCar,
    move,
    on_the_way,
    steer_to_lane,
)
from tailwise.envs.protocol import Environment, Outcome
from tailwise.settings import SettingError, nest

Conditions = dict[str, Any]
"""The settings that may differ between the episodes of one compiled batch, nested as they are,
with an array of a value for each episode in place of each number."""
Autopilot = Bool[Array, " batch"] | bool
Lanes = Annotated[int, Field(ge=1, le=12)]
ObservedCars = Annotated[int, Field(ge=1, le=100)]
Duration = Annotated[float, Field(gt=0, le=100_000)]
PhysicsRate = Annotated[int, Field(ge=1, le=1000)]


class Action(enum.IntEnum):
    LEFT = 0
    IDLE = 1
    RIGHT = 2
    FASTER = 3
    SLOWER = 4


class Road(NamedTuple):
    """The state of a batch of episodes. The batch is the last axis of every array."""

    cars: Cars
    origin: Float[Array, " batch"]
    """Metres along the road that `cars.x` counts from. It follows the ego car, for precision."""
    steps: Int[Array, " batch"]
    conditions: Conditions
    own: Any = None
    """What this kind of road keeps besides."""
    misreadings: Misreadings | None = None


def episode(state: Road, index: int) -> Road:
    """One of the batch, in NumPy."""
    return jax.tree.map(lambda x: np.asarray(x)[..., index], state)


class Controls(NamedTuple):
    """What each driver does during one physics step."""

    slip_sine: PerCar
    acceleration: PerCar


class Driving(Environment[Road]):
    """A road. A subclass says how episodes begin and what they pay."""

    can_fail: ClassVar[bool] = True
    observes_cars: ClassVar[bool] = True
    inputs: ClassVar[dict[str, Any]] = {"autopilot": False}
    fixed_actions: ClassVar[dict[str, Any]] = {"idle": Action.IDLE, "brake": Action.SLOWER}
    """What the reference policies of these names always do."""
    target_speeds: ClassVar[tuple[float, float, float]]
    """The slowest and the fastest that the ego car can aim for, and the step between, in m/s."""
    autopilot_speed: ClassVar[float]
    """The m/s that the autopilot keeps on a free road."""
    condition_names: ClassVar[tuple[str, ...]] = ("drivers", "mix", "sensors")
    plausible: ClassVar[dict[str, tuple[float, float]]] = {
        "mix.timid": (0.0, 0.3),
        "mix.aggressive": (0.0, 0.3),
        "mix.inattentive": (0.0, 0.3),
        "sensors.position_noise": (0.0, 0.5),
        "sensors.speed_noise": (0.0, 1.0),
        "sensors.dropout": (0.0, 0.05),
    }

    lanes: Lanes
    observed_cars: ObservedCars = 5
    """Rows of the observation, the ego car's included."""
    duration: Duration
    """Seconds after which an episode is truncated."""
    decision_rate: Annotated[int, Field(ge=1, le=100)] = 1
    """Decisions a second."""
    physics_rate: PhysicsRate
    """Physics steps a second; a multiple of `decision_rate`."""
    traffic_collisions: bool = False
    """Whether other cars can collide with each other, and not only with the ego car."""
    drivers: Drivers = Drivers()
    mix: Mix = Mix()
    sensors: Sensors = Sensors()

    @model_validator(mode="after")
    def _rates_fit(self) -> Self:
        if self.physics_rate % self.decision_rate:
            raise SettingError(
                "physics_rate",
                f"{self.physics_rate} is not a multiple of decision_rate, {self.decision_rate}.",
            )
        return self

    @abstractmethod
    def _begin(self, key: Array, count: int, conditions: Conditions) -> Road: ...

    @abstractmethod
    def _reward(self, road: Road) -> Float[Array, " batch"]:
        """For the decision that led here."""

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (self.observed_cars, 5), np.float32)

    @property
    def action_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(len(Action))

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def horizon(self) -> int:
        """The most decisions in an episode."""
        return max(1, math.ceil(round(self.duration * self.decision_rate, 6)))

    @property
    def steps_per_second(self) -> int:
        return self.decision_rate

    @property
    def dynamics(self) -> Self:
        """Conditions are read from the state, unless by the user's own subclass."""
        if not type(self).__module__.startswith("tailwise."):
            return self
        return self.model_copy(update=dict.fromkeys(self.condition_names))

    def conditions(self, count: int, changes: Mapping[str, Any] | None = None) -> Conditions:
        """This road's, for `count` episodes. `changes` have dotted keys, and are not validated.

        Uniform drivers and perfect sensors are left out, so that they cost no time.
        """
        values, changed = self.model_dump(include=set(self.condition_names)), nest(changes or {})
        for name in {"mix", "sensors"} - set(changed):
            if not any(values[name].values()):
                del values[name]
        return jax.tree.map(lambda x: jnp.full(count, x, jnp.float32), nest(values, changed))

    def can_vary(self, keys: Iterable[str]) -> bool:
        """Whether these dotted keys are all conditions."""
        return all(key.partition(".")[0] in self.condition_names for key in keys)

    def reset(self, key: Array, count: int, conditions: Conditions | None = None) -> Road:
        return self._sensed(self._begin(key, count, conditions or self.conditions(count)), key)

    def restart(self, state: Road, where: Bool[Array, " batch"], key: Array) -> Road:
        fresh = self.reset(key, len(where), state.conditions)
        return jax.tree.map(
            lambda new, old: old if new is old else jnp.where(where, new, old), fresh, state
        )

    def observe(self, state: Road) -> Float[Array, "batch row 5"]:
        return kinematics(
            state.cars, state.origin, self.observed_cars, self.lanes, state.misreadings
        )

    def advance(
        self, state: Road, action: Array, key: Array, autopilot: Autopilot = False
    ) -> tuple[Road, Outcome]:
        """One decision. Where `autopilot` is set, IDM and MOBIL drive and the action is ignored."""
        road = jax.lax.fori_loop(
            0,
            self._substeps,
            lambda _, road: self._physics_step(road, action, autopilot),
            self._command(state, action, autopilot),
        )
        if autopilot is not False:
            road = self._handed_back(road, autopilot)
        road = self._sensed(self._recentred(road)._replace(steps=state.steps + 1), key)
        return road, self._outcome(road)

    def during(
        self, state: Road, action: Array, key: Array, count: int, autopilot: Autopilot = False
    ) -> Road:
        def step(road: Road, _: None) -> tuple[Road, tuple[Road, Road]]:
            after = self._physics_step(road, action, autopilot)
            return after, (road, after)

        start = self._command(state, action, autopilot)
        pairs = jax.lax.scan(step, start, length=self._substeps)[1]

        def at(index: Array, share: Array) -> Road:
            return jax.tree.map(
                lambda a, b: on_the_way(a, b, share) if isinstance(a, Cars) else a,
                *jax.tree.map(lambda x: x[index], pairs),
                is_leaf=lambda part: isinstance(part, Cars),
            )

        index, remainder = np.divmod(np.arange(count) * self._substeps, count)
        return jax.vmap(at)(jnp.asarray(index), jnp.asarray(remainder / count, jnp.float32))

    @property
    def _substeps(self) -> int:
        return self.physics_rate // self.decision_rate

    def _command(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        """Move the ego car's targets."""
        cars, action = road.cars, jnp.where(autopilot, Action.IDLE, action)
        ego = cars.ego > 0
        sideways = 1.0 * (action == Action.RIGHT) - (action == Action.LEFT)
        lane = jnp.clip(cars.target_lane + sideways, 0, self.lanes - 1)
        in_reach = jnp.abs(lane * LANE_WIDTH - cars.y) <= 2 * LANE_WIDTH

        faster = 1.0 * (action == Action.FASTER) - (action == Action.SLOWER)
        speed = jnp.where(autopilot, self.autopilot_speed, self._target_speed(cars.speed, faster))
        cars = cars._replace(
            target_lane=jnp.where(ego & in_reach, lane, cars.target_lane),
            desired_speed=jnp.where(ego & ((faster != 0) | autopilot), speed, cars.desired_speed),
        )
        return road._replace(cars=cars)

    def _target_speed(self, speed: PerCar, notches: Array | int = 0) -> PerCar:
        """That many from the one nearest to `speed`."""
        slowest, fastest, step = self.target_speeds
        nearest = jnp.round((jnp.clip(speed, slowest, fastest) - slowest) / step)
        return jnp.clip(slowest + (nearest + notches) * step, slowest, fastest)

    def _handed_back(self, road: Road, autopilot: Autopilot) -> Road:
        """A policy cannot see the target speed, and takes it to be near the speed."""
        cars = road.cars
        speed = jnp.where(
            (cars.ego > 0) & autopilot, self._target_speed(cars.speed), cars.desired_speed
        )
        return road._replace(cars=cars._replace(desired_speed=speed))

    def _physics_step(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        dt = 1 / self.physics_rate
        motion = jax.lax.optimization_barrier(Motion.of(road.cars))
        road, controls = self._controls(road, motion, action, autopilot)
        cars = sort_along_road(move(road.cars, motion, *controls, dt))
        return road._replace(cars=collide(cars, dt, among_traffic=self.traffic_collisions))

    def _controls(
        self, road: Road, motion: Motion, action: Array, autopilot: Autopilot
    ) -> tuple[Road, Controls]:
        """Drivers choose their lanes, and then how to steer and accelerate."""
        automatic = (road.cars.ego == 0) | autopilot
        cars, acceleration = drive(
            road.cars,
            motion,
            automatic & self._free_to_change_lane(road.cars),
            habits_of(road.cars, road.conditions),
            self.lanes,
            self.physics_rate,
            ego_swerves=autopilot is not False,
        )
        stop = -cars.speed * self.physics_rate  # IDM would back away from a car that is too near
        acceleration = jnp.where(cars.ego > 0, jnp.maximum(acceleration, stop), acceleration)
        cruise = (cars.desired_speed - cars.speed) / SPEED_RESPONSE
        slip_sine = jax.lax.optimization_barrier(steer_to_lane(cars))
        controls = Controls(slip_sine, jnp.where(automatic, acceleration, cruise))
        return road._replace(cars=cars), controls

    def _free_to_change_lane(self, cars: Cars) -> Bool[Array, "car batch"]:
        return cars.crashed == 0

    def _recentred(self, road: Road) -> Road:
        travelled = road.cars.of_ego(road.cars.x)
        cars = road.cars._replace(x=road.cars.x - travelled)
        return road._replace(cars=cars, origin=road.origin + travelled)

    def _sensed(self, road: Road, key: Array) -> Road:
        """With what the sensors get wrong until the next decision."""
        if "sensors" not in road.conditions:
            return road
        sensors, key = road.conditions["sensors"], jax.random.fold_in(key, 1)
        drawn = Misreadings.drawn(sensors, key, self._sensed_cars(road), self.observed_cars)
        return road._replace(misreadings=drawn)

    def _sensed_cars(self, road: Road) -> int:
        return len(road.cars.x)

    def _outcome(self, road: Road) -> Outcome:
        crashed = road.cars.of_ego(road.cars.crashed) > 0
        return Outcome(
            reward=self._reward(road),
            terminated=crashed,
            truncated=road.steps >= self.horizon,
            failure=crashed,
            measures={"speed": road.cars.of_ego(road.cars.speed)},
        )
