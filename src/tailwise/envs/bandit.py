"""A multi-armed bandit, with Bernoulli or Gaussian arms."""

from typing import Annotated, Any, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from pydantic import BeforeValidator, Field, model_validator

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.envs.protocol import LARGEST_REWARD
from tailwise.errors import InputError
from tailwise.risk import RiskMeasure, WorstCase, arrays, parse_risk
from tailwise.settings import SettingError

MOST_ARMS = 10_000
UNPULLED = -1
State = Int[Array, ""]
"""The arm that was pulled."""
Means = Annotated[
    tuple[Annotated[float, Field(ge=-LARGEST_REWARD, le=LARGEST_REWARD)], ...],
    Field(min_length=2, max_length=MOST_ARMS),
]
Spreads = Annotated[
    tuple[Annotated[float, Field(ge=0, le=LARGEST_REWARD)], ...],
    BeforeValidator(lambda given: (given,) if np.isscalar(given) else given),
]


class Bandit(EpisodicEnvironment):
    """An episode is one pull, so an evaluation gives the mean and the tail of one reward."""

    means: Means = (0.3, 0.5, 0.1, 0.7, 0.2, 0.6, 0.8, 0.4, 0.15, 0.55)
    """Each arm's mean reward."""
    spreads: Spreads | None = None
    """Standard deviations of Gaussian arms: one for all, or one each. Without, arms pay 0 or 1."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.spreads is None and not 0 <= min(self.means) <= max(self.means) <= 1:
            problem = "a Bernoulli arm's is from 0 to 1. For Gaussian arms, set spreads too."
            raise SettingError("means", problem)
        if self.spreads is not None and len(self.spreads) not in (1, len(self.means)):
            problem = f"give one, or one for each of the {len(self.means)} arms."
            raise SettingError("spreads", problem)
        return self

    @property
    def observation_space(self) -> gymnasium.spaces.Discrete:
        """0 before the pull, and 1 after it."""
        return gymnasium.spaces.Discrete(2)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(len(self.means))

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return (0, 1) if self.spreads is None else None

    def reward(self, arm: Any, noise: Any) -> Any:
        """What each arm pays, given standard normal `noise`. Takes NumPy or JAX arrays."""
        xp = arrays.namespace(arm, noise)
        mean = xp.asarray(self.means)[arm]
        if self.spreads is None:
            return 1.0 * (noise < arrays.special(mean).ndtri(mean))
        return mean + xp.asarray(self._spreads)[arm] * noise

    def risks(self, risk: RiskMeasure | str) -> np.ndarray:
        """The true `risk` of each arm's reward.

        >>> Bandit(means=(0, 1), spreads=(1, 2)).risks("cvar:0.1").round(3).tolist()
        [-1.755, -2.51]
        """
        risk, means = parse_risk(risk), np.array(self.means)
        if self.spreads is None:
            return risk([0, 1], np.column_stack([1 - means, means]))
        if risk == WorstCase() and any(self.spreads):
            raise InputError("a Gaussian arm has no worst case. Use a measure such as cvar:0.01.")
        scores = np.linspace(-36, 36, 14_401)  # as far out as float64 can hold the density
        density = np.exp(-(scores**2) / 2)
        masses = density / density.sum()
        spreads, places = np.unique(self._spreads, return_inverse=True)
        return means + np.array([risk.score_sorted(s * scores, masses) for s in spreads])[places]

    def begin(self, key: Array) -> State:
        return jnp.int32(UNPULLED)

    def move(self, state: State, action: Array, key: Array) -> Move:
        return Move(action, self.reward(action, jax.random.normal(key)), terminated=True)

    def see(self, state: State) -> Array:
        return state != UNPULLED

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        """A bar for each arm's mean."""
        arms, pulled = len(self.means), int(state.states[index])
        low, high = min(*self.means, 0), max(*self.means, 0)
        heights = (np.array([0, *self.means]) - low) / (high - low or 1)
        drawing = sketch.Sketch(-0.1 - 0.1j, 2.1 + 1.1j)
        for arm, height in enumerate(heights[1:]):
            across = (2 * arm + 1) / arms
            colour = sketch.BLUE if arm == pulled else sketch.FAINT
            drawing.bar(complex(across, heights[0]), complex(across, height), 1.6 / arms, colour)
        return drawing.picture()

    @property
    def _spreads(self) -> np.ndarray:
        return np.broadcast_to(np.array(self.spreads), len(self.means))
