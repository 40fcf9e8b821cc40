"""The straight multi-lane road, with highway-env's rules."""

import enum
import math
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8
from pydantic import Field, model_validator

from tailwise.driving.collisions import collide
from tailwise.driving.drivers import Drivers, Habits, drive
from tailwise.driving.neighbours import sort_along_road
from tailwise.driving.observation import kinematics
from tailwise.driving.vehicles import (
    LANE_WIDTH,
    LENGTH,
    SPEED_LIMIT,
    SPEED_RESPONSE,
    Cars,
    Motion,
    move,
    nearest_lane,
    steer_to_lane,
)
from tailwise.envs.protocol import Environment, Outcome
from tailwise.settings import NonNegative, Positive, SettingError, Settings

SLOWEST, FASTEST, SPEED_STEP = 20.0, 30.0, 5.0  # m/s: the ego car's target speeds
START_SPEED = 25.0  # m/s
START_JITTER = 0.1  # the share by which the gaps at the start vary


class Action(enum.IntEnum):
    LEFT = 0
    IDLE = 1
    RIGHT = 2
    FASTER = 3
    SLOWER = 4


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


class Conditions(NamedTuple):
    """The settings that may differ between the episodes of one compiled batch."""

    density: Float[Array, " batch"]
    ego_spacing: Float[Array, " batch"]
    min_traffic_speed: Float[Array, " batch"]
    max_traffic_speed: Float[Array, " batch"]
    drivers: Habits
    rewards: dict[str, Float[Array, " batch"]]


class Road(NamedTuple):
    """The state of a batch of episodes."""

    cars: Cars
    origin: Float[Array, " batch"]
    """Metres along the road that `cars.x` counts from. It follows the ego car, for precision."""
    steps: Int[Array, " batch"]
    conditions: Conditions


class Highway(Environment[Road]):
    """`highway`: the rules of highway-env's `highway-v0`."""

    can_fail: ClassVar[bool] = True
    observes_cars: ClassVar[bool] = True
    inputs: ClassVar[dict[str, Any]] = {"autopilot": False}

    lanes: Annotated[int, Field(ge=1, le=12)] = 4
    cars: Annotated[int, Field(ge=0, le=2000)] = 50
    """Cars besides the ego car."""
    observed_cars: Annotated[int, Field(ge=1, le=100)] = 5
    """Rows of the observation, the ego car's included."""
    duration: Annotated[float, Field(gt=0, le=100_000)] = 40.0
    """Seconds after which an episode is truncated."""
    decision_rate: Annotated[int, Field(ge=1, le=100)] = 1
    """Decisions a second."""
    physics_rate: Annotated[int, Field(ge=1, le=1000)] = 15
    """Physics steps a second; a multiple of `decision_rate`."""
    traffic_collisions: bool = True
    """Whether other cars can collide with each other, and not only with the ego car."""

    density: Annotated[float, Field(ge=0.01)] = 1.0
    """Divides the gaps between cars at the start."""
    ego_spacing: Positive = 2.0
    """Scales how far along the road the ego car starts."""
    min_traffic_speed: Annotated[float, Field(ge=0, le=SPEED_LIMIT)] = 21.0
    """m/s: the low end of the range from which each driver's speed is drawn."""
    max_traffic_speed: Annotated[float, Field(ge=0, le=SPEED_LIMIT)] = 24.0
    """m/s: the high end of that range."""
    drivers: Drivers = Drivers()
    rewards: Rewards = Rewards()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.physics_rate % self.decision_rate:
            raise SettingError(
                "physics_rate",
                f"{self.physics_rate} is not a multiple of decision_rate, {self.decision_rate}.",
            )
        if self.min_traffic_speed > self.max_traffic_speed:
            raise SettingError(
                "min_traffic_speed", f"it is above max_traffic_speed, {self.max_traffic_speed}."
            )
        if self.density > self.max_density:
            raise SettingError(
                "density",
                f"at {self.density}, cars could touch at the start. "
                f"On this road it can be at most {self.max_density}.",
            )
        return self

    @property
    def max_density(self) -> float:
        """The highest density at which no two cars can touch within the first physics step."""
        slowest = self.min_traffic_speed
        closing = max(self.max_traffic_speed, START_SPEED) - slowest
        gap = (1 - START_JITTER) * self._start_gap(slowest)
        return math.floor(100 * gap / (LENGTH + closing / self.physics_rate)) / 100

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-1, 1, (self.observed_cars, 5), np.float32)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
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

    def conditions(self, count: int) -> Conditions:
        """This road's conditions, repeated for `count` episodes."""
        values = self.model_dump(include=set(Conditions._fields))
        return Conditions(**jax.tree.map(lambda x: jnp.full(count, x, jnp.float32), values))

    def reset(self, key: Array, count: int, conditions: Conditions | None = None) -> Road:
        conditions = conditions or self.conditions(count)
        habits = conditions.drivers
        ego = (jnp.arange(self.cars + 1) == 0)[:, None]
        draws = jax.random.uniform(key, (4, self.cars + 1, count), jnp.float32)

        lane = jnp.floor(draws[0] * self.lanes)
        speed = _between(conditions.min_traffic_speed, conditions.max_traffic_speed, draws[1])
        speed = jnp.where(ego, START_SPEED, speed)
        exponent = _between(habits["min_exponent"], habits["max_exponent"], draws[2])
        gap = self._start_gap(speed) * _between(1 - START_JITTER, 1 + START_JITTER, draws[3])
        origin = conditions.ego_spacing * (3 * self._start_gap(START_SPEED) + gap[0])
        x = jnp.cumsum(jnp.where(ego, 0, gap / conditions.density), axis=0)
        y = lane * LANE_WIDTH
        phase = jnp.pi * (origin + x + y) / habits["lane_change_interval"]
        waited = (phase - jnp.floor(phase)) * habits["lane_change_interval"] * self.physics_rate

        zero = jnp.zeros_like(x)
        cars = Cars(*[zero] * len(Cars._fields))._replace(
            x=x,
            y=y,
            speed=speed,
            target_lane=lane,
            desired_speed=speed,
            exponent=exponent,
            waited=waited,
            ego=zero + ego,
        )
        return Road(cars, origin, jnp.zeros(count, jnp.int32), conditions)

    def restart(self, state: Road, where: Bool[Array, " batch"], key: Array) -> Road:
        fresh = self.reset(key, len(where), state.conditions)
        cars, origin, steps = jax.tree.map(
            lambda new, old: jnp.where(where, new, old), fresh[:-1], state[:-1]
        )
        return Road(cars, origin, steps, state.conditions)

    def observe(self, state: Road) -> Float[Array, "batch row 5"]:
        return kinematics(state.cars, state.origin, self.observed_cars, self.lanes)

    def advance(
        self,
        state: Road,
        action: Int[Array, " batch"],
        key: Array,
        autopilot: Bool[Array, " batch"] | bool = False,
    ) -> tuple[Road, Outcome]:
        """One decision. Where `autopilot` is set, IDM and MOBIL drive and the action is ignored."""
        cars = self._command(state.cars, jnp.where(autopilot, Action.IDLE, action))
        cars = jax.lax.fori_loop(
            0,
            self.physics_rate // self.decision_rate,
            lambda _, cars: self._physics_step(cars, state.conditions.drivers, autopilot),
            cars,
        )
        travelled = cars.of_ego(cars.x)
        cars = cars._replace(x=cars.x - travelled)
        state = Road(cars, state.origin + travelled, state.steps + 1, state.conditions)
        crashed = cars.of_ego(cars.crashed) > 0
        return state, Outcome(
            reward=self._reward(cars, state.conditions.rewards),
            terminated=crashed,
            truncated=state.steps >= self.horizon,
            failure=crashed,
            measures={"speed": cars.of_ego(cars.speed)},
        )

    def render(self, state: Road, index: int = 0) -> UInt8[np.ndarray, "height width 3"]:
        from tailwise.driving.rendering import draw_road

        cars, origin = jax.tree.map(lambda x: np.asarray(x)[..., index], (state.cars, state.origin))
        return draw_road(cars, float(origin), self.lanes)

    def _start_gap(self, speed: Any) -> Any:
        """Metres to the car behind at the start, at density 1."""
        return (12 + speed) * math.exp(-self.lanes / 8)

    def _command(self, cars: Cars, action: Int[Array, " batch"]) -> Cars:
        """Move the ego car's targets."""
        ego = cars.ego > 0
        sideways = 1.0 * (action == Action.RIGHT) - (action == Action.LEFT)
        lane = jnp.clip(cars.target_lane + sideways, 0, self.lanes - 1)
        in_reach = jnp.abs(lane * LANE_WIDTH - cars.y) <= 2 * LANE_WIDTH

        faster = 1.0 * (action == Action.FASTER) - (action == Action.SLOWER)
        notch = jnp.round((jnp.clip(cars.speed, SLOWEST, FASTEST) - SLOWEST) / SPEED_STEP)
        speed = jnp.clip(SLOWEST + (notch + faster) * SPEED_STEP, SLOWEST, FASTEST)
        return cars._replace(
            target_lane=jnp.where(ego & in_reach, lane, cars.target_lane),
            desired_speed=jnp.where(ego & (faster != 0), speed, cars.desired_speed),
        )

    def _physics_step(self, cars: Cars, habits: Habits, autopilot: Array | bool) -> Cars:
        dt = 1 / self.physics_rate
        motion = jax.lax.optimization_barrier(Motion.of(cars))
        automatic = (cars.ego == 0) | autopilot
        cars, acceleration = drive(
            cars, motion, automatic & (cars.crashed == 0), habits, self.lanes, self.physics_rate
        )
        cruise = (cars.desired_speed - cars.speed) / SPEED_RESPONSE
        slip_sine = jax.lax.optimization_barrier(steer_to_lane(cars))
        cars = move(cars, motion, slip_sine, jnp.where(automatic, acceleration, cruise), dt)
        return collide(sort_along_road(cars), dt, among_traffic=self.traffic_collisions)

    def _reward(self, cars: Cars, weights: dict[str, Array]) -> Float[Array, " batch"]:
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

    lanes: Annotated[int, Field(ge=1, le=12)] = 3
    cars: Annotated[int, Field(ge=0, le=2000)] = 20
    duration: Annotated[float, Field(gt=0, le=100_000)] = 30.0
    physics_rate: Annotated[int, Field(ge=1, le=1000)] = 5
    traffic_collisions: bool = False
    ego_spacing: Positive = 1.5


def _between(low: Array | float, high: Array | float, share: Array) -> Array:
    return low + (high - low) * share
