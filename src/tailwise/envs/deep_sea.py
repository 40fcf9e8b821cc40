"""A test of deep exploration (Osband et al. 2020): dithering needs about 2^size episodes."""

from typing import Annotated, ClassVar

import gymnasium
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from pydantic import Field, NonNegativeInt

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move

TREASURE, COST_OF_THE_WAY = 1.0, 0.01
State = Int[Array, " 2"]
"""The row and the column."""


class DeepSea(EpisodicEnvironment):
    """The diver sinks a row at each step, and moves left for free or right at a small cost.

    Only moving right at every step finds the treasure. Any other episode counts as a failure.
    """

    can_fail: ClassVar[bool] = True

    size: Annotated[int, Field(ge=2, le=200)] = 10
    layout_seed: NonNegativeInt = 0
    """Fixes, for each cell, which of the two actions moves right."""

    @property
    def observation_space(self) -> gymnasium.spaces.Discrete:
        """The cells that can be reached, row by row, and then the sea floor."""
        return gymnasium.spaces.Discrete(self._cells + 1)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(2)

    @property
    def reward_range(self) -> tuple[float, float]:
        return -COST_OF_THE_WAY / self.size, TREASURE

    @property
    def steps_per_second(self) -> int:
        return 5

    def begin(self, key: Array) -> State:
        return jnp.zeros(2, jnp.int32)

    def move(self, state: State, action: Array, key: Array) -> Move:
        rightward = np.random.default_rng(self.layout_seed).integers(2, size=self._cells + 1)
        right = action == jnp.asarray(rightward, jnp.int32)[self.see(state)]
        row, column = state[0] + 1, jnp.maximum(state[1] + 2 * right - 1, 0)
        found, ended = column == self.size, row >= self.size
        reward = TREASURE * found - COST_OF_THE_WAY / self.size * right
        return Move(jnp.stack([row, column]), reward, terminated=ended, failure=ended & ~found)

    def see(self, state: State) -> Array:
        row, column = state
        return jnp.minimum(row * (row + 1) // 2 + column, self._cells)

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        row, column = state.states[index].tolist()
        drawing = sketch.Sketch(-1 - (self.size + 1) * 1j, self.size + 1 + 1j)
        for depth in range(self.size + 1):
            drawing.bar(-0.45 - depth * 1j, depth + 0.45 - depth * 1j, 0.9, sketch.FAINT)
        drawing.disc(self.size * (1 - 1j), 0.4, sketch.AMBER)
        drawing.disc(complex(column, -row), 0.3, sketch.BLUE)
        return drawing.picture()

    @property
    def _cells(self) -> int:
        return self.size * (self.size + 1) // 2
