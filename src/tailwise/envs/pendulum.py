"""Swinging a rod upright with too weak a motor, as in Gymnasium's Pendulum-v1."""

import cmath
import math
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import PositiveInt

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.settings import NonNegative, Positive

TOP_SPIN, STEPS_PER_SECOND = 8.0, 20
SPIN_COST, TORQUE_COST = 0.1, 0.001
State = Float[Array, " 2"]
"""The angle from upright, between -π and π, and its rate."""


class Pendulum(EpisodicEnvironment):
    """Each step costs the squared angle, and a little for spin and torque."""

    horizon: PositiveInt = 200
    gravity: NonNegative = 10.0
    mass: Positive = 1.0
    length: Positive = 1.0
    max_torque: Positive = 2.0

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        high = np.array([1, 1, TOP_SPIN], np.float32)
        return gymnasium.spaces.Box(-high, high)

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-self.max_torque, self.max_torque, (1,))

    @property
    def reward_range(self) -> tuple[float, float]:
        return -self._cost(math.pi, TOP_SPIN, self.max_torque), 0.0

    @property
    def steps_per_second(self) -> int:
        return STEPS_PER_SECOND

    def begin(self, key: Array) -> State:
        return jnp.float32([math.pi, 1]) * jax.random.uniform(key, (2,), jnp.float32, -1, 1)

    def move(self, state: State, action: Array, key: Array) -> Move:
        (angle, spin), torque = state, action[0]
        reward = -self._cost(angle, spin, torque)
        inertia = self.mass * self.length**2 / 3
        weight = self.mass * self.gravity * self.length / 2 * jnp.sin(angle)
        spin = jnp.clip(spin + (weight + torque) / inertia / STEPS_PER_SECOND, -TOP_SPIN, TOP_SPIN)
        angle = angle + spin / STEPS_PER_SECOND
        return Move(jnp.stack([angle - math.tau * jnp.round(angle / math.tau), spin]), reward)

    def see(self, state: State) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        drawing = sketch.Sketch(-1.3 - 1.3j, 1.3 + 1.3j)
        drawing.bar(0, 1j * cmath.exp(1j * float(state.states[index, 0])), 0.1, sketch.AMBER)
        drawing.disc(0, 0.08, sketch.INK)
        return drawing.picture()

    def _cost(self, angle: Any, spin: Any, torque: Any) -> Any:
        return angle**2 + SPIN_COST * spin**2 + TORQUE_COST * torque**2
