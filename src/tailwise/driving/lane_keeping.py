"""Holding a lane through a bend, in the linear bicycle model of a vehicle's sideways motion."""

import cmath
from typing import Annotated, Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import BeforeValidator, Field, PositiveInt

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes
from tailwise.envs.lqr import LinearEnvironment
from tailwise.errors import InputError, suggestion
from tailwise.planning.linear import LinearSystem
from tailwise.settings import NonNegative, Positive, PositiveShare, SettingError, Settings

STEPS_PER_SECOND = 25
HALF_LANE = 1.75
"""Metres. An episode fails when the vehicle's centre is further than this from the lane's."""
FULL_LOCK = 2.0
"""Radians of the steering wheel."""
FURTHEST = np.array([5, 1, 20, 5], np.float32)
START_SPREAD = np.array([0.5, 0.02, 0, 0], np.float32)
GUSTS = np.array([0.002, 0.0002, 0.02, 0.005])
COSTS, STEERING_COST = np.array([4.0, 80, 0, 0]), 0.8
"""Half a metre off the centre costs all of a step's reward."""
Length = Annotated[float, Field(ge=0.1, le=20)]


class Vehicle(Settings):
    """By default an estate car, which is not among `VEHICLES`."""

    mass: Positive = 1750.0
    """Kilograms."""
    inertia: Positive = 3400.0
    """About the vertical axis, in kg m²."""
    front: Length = 1.25
    """Metres from the centre of mass to the front axle."""
    rear: Length = 1.6
    front_stiffness: Positive = 105e3
    """Newtons of sideways force for each radian of slip at the front axle, on a dry road."""
    rear_stiffness: Positive = 125e3
    steering_ratio: Positive = 16.0
    """Turns of the steering wheel for one of the road wheels."""


VEHICLES = {
    name: Vehicle(**dict(zip(Vehicle.model_fields, figures, strict=True)))
    for name, figures in {
        "city-car": (950, 1200, 0.95, 1.4, 65e3, 70e3, 13),
        "saloon": (1550, 2800, 1.2, 1.6, 110e3, 120e3, 15),
        "van": (2800, 7000, 1.6, 2.0, 130e3, 160e3, 19),
        "truck": (12_000, 60_000, 2.6, 2.4, 300e3, 600e3, 24),
    }.items()
}


def _named(given: Any) -> Any:
    if isinstance(given, str) and given not in VEHICLES:
        raise InputError(f"there is no vehicle {given!r}. {suggestion(given, VEHICLES)}")
    return VEHICLES[given] if isinstance(given, str) else given


class LaneKeeping(LinearEnvironment):
    """Turn the steering wheel. The state is the offset from the lane's centre (m), the heading
    from the lane's (rad), the sideways speed (m/s) and the rate of turn (rad/s); left is positive.

    >>> LaneKeeping(vehicle="truck", grip=0.6).system.coefficients[-1].round(3).tolist()
    [0.0, 0.0, 0.025, 0.013]
    """

    can_fail: ClassVar[bool] = True

    horizon: PositiveInt = 200
    vehicle: Annotated[Vehicle, BeforeValidator(_named)] = Vehicle()
    """A name in `VEHICLES`, or your own figures."""
    grip: PositiveShare = 1.0
    """What is left of the tyres' stiffness: 1 on a dry road, and about 0.6 on a wet one."""
    speed: Annotated[float, Field(ge=5, le=60)] = 25.0
    """Metres a second."""
    curvature: Annotated[float, Field(ge=-0.05, le=0.05)] = 0.002
    """1 / the bend's radius in metres."""
    gusts: NonNegative = 1.0
    """The size of the random disturbances, as a multiple of the usual."""

    def model_post_init(self, context: Any) -> None:
        if np.diag(self.system.coefficients[1:]).min() < -1:
            raise SettingError(
                "vehicle", "its tyres act within one step. Lower their stiffness, or raise speed."
            )

    def build(self) -> LinearSystem:
        """By Euler's method, so that a mixture of vehicles moves as some one vehicle does."""
        car, speed = self.vehicle, self.speed
        levers = np.array([[1, 1], [car.front, -car.rear]])
        stiffness = self.grip * np.array([car.front_stiffness, car.rear_stiffness])
        by_slip = levers * stiffness / [[car.mass], [car.inertia]]
        rates = np.array([[0, speed, 1, 0], [0, 0, 0, 1], [0, 0, 0, -speed], [0, 0, 0, 0]], float)
        rates[2:, 2:] -= by_slip @ levers.T / speed
        steering = np.append([0, 0], by_slip[:, 0] / car.steering_ratio)
        return LinearSystem.of(
            rates / STEPS_PER_SECOND,
            steering[:, None] / STEPS_PER_SECOND,
            np.diag(COSTS),
            STEERING_COST,
            drift=[0, -speed * self.curvature / STEPS_PER_SECOND, 0, 0],
            noise=self.gusts * GUSTS,
            reward=1,
        )

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-FURTHEST, FURTHEST)

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-FULL_LOCK, FULL_LOCK, (1,))

    @property
    def start_variances(self) -> np.ndarray:
        return START_SPREAD**2 / 3

    @property
    def steps_per_second(self) -> int:
        return STEPS_PER_SECOND

    def begin(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), jnp.float32, -1, 1) * START_SPREAD

    def has_failed(self, state: Array) -> Array:
        return abs(state[0]) > HALF_LANE

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        offset, heading, *_ = state.states[index].tolist()
        drawing = sketch.Sketch(-9 - 3j, 9 + 3j)
        for side in (-1j * HALF_LANE, 1j * HALF_LANE):
            drawing.bar(side - 9, side + 9, 0.12, sketch.INK)
        passed = int(state.steps[index]) * self.speed / STEPS_PER_SECOND
        for dash in np.arange(-12, 12, 6) + -passed % 6:
            drawing.bar(dash, dash + 2, 0.06, sketch.FAINT)
        ends = np.array([-self.vehicle.rear - 0.7, self.vehicle.front + 0.7])
        back, nose = 1j * offset + ends * cmath.exp(1j * heading)
        drawing.bar(back, nose, 1.8, sketch.BLUE if abs(offset) <= HALF_LANE else sketch.AMBER)
        return drawing.picture()
