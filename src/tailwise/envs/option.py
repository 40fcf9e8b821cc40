"""When to exercise an option whose price drifts in an unknown direction (thesis §3.2)."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import PositiveInt

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.settings import Share

HIGHEST_PRICE, DECAY, INTEREST = 5.0, 0.95, 0.2
WAIT, STOP = 0, 1
State = Float[Array, " 2"]
"""The price, and the steps that are left."""


class Option(EpisodicEnvironment):
    """Stopping pays the price, which starts at 1. Waiting pays 0.2; the price then doubles or
    halves, is capped at 5, and loses 5%. At `horizon` the option expires, worth nothing."""

    horizon: PositiveInt = 20
    rise: Share = 0.5
    """The probability that the price doubles, which the agent does not see."""

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        high = np.array([HIGHEST_PRICE, self.horizon], np.float32)
        return gymnasium.spaces.Box(np.zeros_like(high), high)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(2)

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, HIGHEST_PRICE

    def begin(self, key: Array) -> State:
        return jnp.array([1, self.horizon], jnp.float32)

    def move(self, state: State, action: Array, key: Array) -> Move:
        (price, left), stops = state, action == STOP
        factor = jnp.where(jax.random.bernoulli(key, self.rise), 2.0, 0.5)
        moved = jnp.where(stops, price, DECAY * jnp.minimum(factor * price, HIGHEST_PRICE))
        reward = jnp.where(stops, price, INTEREST)
        return Move(jnp.stack([moved, left - 1]), reward, terminated=stops | (left <= 1))

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        """The price over time, between its floor and its cap."""
        price, left = state.states[index].tolist()
        now = 10 * (1 - left / self.horizon)
        drawing = sketch.Sketch(-0.5 - 0.5j, 10.5 + 5.5j)
        for level in (0, HIGHEST_PRICE):
            drawing.bar(level * 1j, 10 + level * 1j, 0.04, sketch.FAINT)
        drawing.bar(now, complex(now, price), 0.1, sketch.AMBER)
        drawing.disc(complex(now, price), 0.18, sketch.BLUE)
        return drawing.picture()
