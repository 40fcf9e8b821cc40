"""Keeping a pendulum upright with noisy pushes (Lagoudakis and Parr 2003)."""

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

GRAVITY, MASS, LENGTH, INVERSE_TOTAL_MASS = 9.8, 2.0, 0.5, 0.1
START_SPREAD, STEPS_PER_SECOND, SUBSTEPS = 0.1, 10, 5
State = Float[Array, " 2"]
"""The angle from upright, and its rate."""


class InvertedPendulum(EpisodicEnvironment):
    """Push the cart left, not at all, or right. Falling past the horizontal costs 1."""

    can_fail: ClassVar[bool] = True

    horizon: PositiveInt = 3000
    force: Positive = 50.0
    """Newtons."""
    noise: NonNegative = 10.0
    """The most that is added to the force or taken from it, uniformly."""

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(3)

    @property
    def reward_range(self) -> tuple[float, float]:
        return -1.0, 0.0

    @property
    def steps_per_second(self) -> int:
        return STEPS_PER_SECOND

    def begin(self, key: Array) -> State:
        return jax.random.uniform(key, (2,), jnp.float32, -START_SPREAD, START_SPREAD)

    def move(self, state: State, action: Array, key: Array) -> Move:
        noise = jax.random.uniform(key, (), jnp.float32, -self.noise, self.noise)
        push = INVERSE_TOTAL_MASS * ((action - 1) * self.force + noise)
        lever, tick = INVERSE_TOTAL_MASS * MASS * LENGTH, 1 / (STEPS_PER_SECOND * SUBSTEPS)

        def substep(state: State, _: None) -> tuple[State, None]:
            angle, spin = state
            sin, cos = jnp.sin(angle), jnp.cos(angle)
            torque = GRAVITY * sin - lever * spin**2 * sin * cos - push * cos
            change = tick * torque / (4 / 3 * LENGTH - lever * cos**2)
            return jnp.stack([angle + tick * (spin + change / 2), spin + change]), None

        state, _ = jax.lax.scan(substep, state, length=SUBSTEPS)
        fell = abs(state[0]) > math.pi / 2
        return Move(state, jnp.where(fell, -1.0, 0.0), terminated=fell, failure=fell)

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        drawing = sketch.Sketch(-1.5 - 0.5j, 1.5 + 1.3j)
        drawing.bar(-0.3, 0.3, 0.25, sketch.BLUE)
        drawing.bar(0, 1j * cmath.exp(-1j * float(state.states[index, 0])), 0.06, sketch.AMBER)
        drawing.disc(0, 0.05, sketch.INK)
        return drawing.picture()
