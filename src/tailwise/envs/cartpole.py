"""Balancing a pole on a cart (Barto, Sutton and Anderson 1983), as in Gymnasium's CartPole-v1."""

import cmath
import math
from typing import ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import PositiveInt

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.settings import NonNegative, Positive

TRACK_END, FALLEN = 2.4, math.radians(12)
START_SPREAD, STEPS_PER_SECOND = 0.05, 50
State = Float[Array, " 4"]
"""The cart's position and speed, then the pole's angle from upright and its rate."""


class CartPole(EpisodicEnvironment):
    """Push left or right. Each step pays 1, until the pole falls or the cart leaves the track."""

    can_fail: ClassVar[bool] = True

    horizon: PositiveInt = 500
    gravity: NonNegative = 9.8
    cart_mass: Positive = 1.0
    pole_mass: Positive = 0.1
    half_length: Positive = 0.5
    """Metres from the pivot to the middle of the pole."""
    force: Positive = 10.0

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        high = np.array([2 * TRACK_END, np.inf, 2 * FALLEN, np.inf], np.float32)
        return gymnasium.spaces.Box(-high, high)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(2)

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def steps_per_second(self) -> int:
        return STEPS_PER_SECOND

    def begin(self, key: Array) -> State:
        return jax.random.uniform(key, (4,), jnp.float32, -START_SPREAD, START_SPREAD)

    def move(self, state: State, action: Array, key: Array) -> Move:
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        mass = self.cart_mass + self.pole_mass
        lever = self.pole_mass * self.half_length / mass
        push = (2 * action - 1) * self.force / mass + lever * spin**2 * sin
        turning = (self.gravity * sin - push * cos) / (4 / 3 * self.half_length - lever * cos**2)
        rates = jnp.stack([speed, push - lever * turning * cos, spin, turning])
        state = state + rates / STEPS_PER_SECOND
        fell = (abs(state[0]) > TRACK_END) | (abs(state[2]) > FALLEN)
        return Move(state, 1.0, terminated=fell, failure=fell)

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        position, _, angle, _ = state.states[index].tolist()
        drawing = sketch.Sketch(-3 - 0.6j, 3 + 1.8j)
        drawing.bar(-TRACK_END - 0.17j, TRACK_END - 0.17j, 0.04, sketch.FAINT)
        drawing.bar(position - 0.25, position + 0.25, 0.3, sketch.BLUE)
        tip = position + 2j * self.half_length * cmath.exp(-1j * angle)
        drawing.bar(position, tip, 0.07, sketch.AMBER)
        drawing.disc(position, 0.05, sketch.INK)
        return drawing.picture()
