"""Linear-quadratic tasks, and the chain of masses on springs that model transfer is tried on."""

import functools
from abc import abstractmethod
from typing import Annotated, Any, NamedTuple, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, PositiveInt, model_validator

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.planning.linear import LinearSystem
from tailwise.settings import NonNegative, Positive, SettingError

STEP_SECONDS, FORCE_COST = 0.03, 0.05
FURTHEST = 100.0
"""Positions and speeds are held within this, far beyond where any useful policy goes."""
Count = Annotated[int, Field(ge=1, le=16)]


class Matrices(NamedTuple):
    """A `LinearSystem` as arrays that can be traced."""

    coefficients: Any
    noise_root: Any
    cost: Any

    @classmethod
    def of(cls, system: LinearSystem) -> "Matrices":
        variances, axes = np.linalg.eigh(system.noise)
        parts = system.coefficients, axes * np.sqrt(variances.clip(0)), system.cost
        return cls(*(np.asarray(part, np.float32) for part in parts))


class LinearEnvironment(EpisodicEnvironment):
    """Plays `system`, which `best_linear_policy` solves as it is. States stay within the
    observation space, and the most that a step pays is 1."""

    @abstractmethod
    def build(self) -> LinearSystem: ...

    @functools.cached_property
    def system(self) -> LinearSystem:
        return self.build()

    @property
    @abstractmethod
    def observation_space(self) -> gymnasium.spaces.Box: ...

    @property
    @abstractmethod
    def action_space(self) -> gymnasium.spaces.Box: ...

    @property
    @abstractmethod
    def start_variances(self) -> np.ndarray:
        """Those of the first state's entries, which have mean 0 and are uncorrelated."""

    @property
    def reward_range(self) -> tuple[float, float]:
        furthest = np.concatenate([[0], self.observation_space.high, self.action_space.high])
        return 1 - float(furthest @ Matrices.of(self.system).cost @ furthest), 1.0

    def has_failed(self, state: Array) -> Array | bool:
        return False

    def move(self, state: Array, action: Array, key: Array) -> Move:
        return self.move_in(Matrices.of(self.system), state, action, key)

    def move_in(self, system: Matrices, state: Array, action: Array, key: Array) -> Move:
        """`move` under other dynamics, so that one compiled program can play many systems."""
        force, furthest = self.action_space.high, self.observation_space.high
        z = jnp.concatenate([jnp.ones(1, jnp.float32), state, jnp.clip(action, -force, force)])
        noise = system.noise_root @ jax.random.normal(key, state.shape, jnp.float32)
        state = jnp.clip(state + z @ system.coefficients + noise, -furthest, furthest)
        failed = self.has_failed(state)
        return Move(state, -z @ system.cost @ z, terminated=failed, failure=failed)


class LQR(LinearEnvironment):
    """Masses in a row, each on a spring from the one before. Motors at the first springs must
    bring them all to rest. The state is each spring's stretch, then each one's rate.

    >>> LQR(masses=6, motors=2).system.coefficients.shape
    (15, 12)
    """

    horizon: PositiveInt = 200
    masses: Count = 2
    motors: Count = 1
    mass: Annotated[float, Field(ge=0.1)] = 4.19
    stiffness: NonNegative | tuple[NonNegative, ...] = 20.0
    """One for all the springs, or one for each."""
    max_force: Positive = 20.0
    noise: NonNegative = 0.01
    """The standard deviation of a random change in each rate, at each step."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.motors > self.masses:
            raise SettingError("motors", f"there can be at most one for each of {self.masses}.")
        if isinstance(self.stiffness, tuple) and len(self.stiffness) != self.masses:
            raise SettingError("stiffness", f"give one number, or {self.masses}: one a spring.")
        return self

    def build(self) -> LinearSystem:
        """Semi-implicit Euler: the stretches change by the new rates."""
        n, index = self.masses, np.arange(self.masses)
        yielding = STEP_SECONDS * np.linalg.inv(self.mass * (n - np.maximum.outer(index, index)))
        carried = np.vstack([STEP_SECONDS * np.eye(n), np.eye(n)])
        springs = -carried @ yielding * np.asarray(self.stiffness)
        return LinearSystem.of(
            np.hstack([springs, STEP_SECONDS * np.eye(2 * n, n)]),
            carried @ yielding[:, : self.motors],
            np.diag(np.repeat([0.5, 0], n)),
            FORCE_COST * np.eye(self.motors),
            noise=np.repeat([STEP_SECONDS * self.noise, self.noise], n),
            reward=1,
        )

    @property
    def observation_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-FURTHEST, FURTHEST, (2 * self.masses,))

    @property
    def action_space(self) -> gymnasium.spaces.Box:
        return gymnasium.spaces.Box(-self.max_force, self.max_force, (self.motors,))

    @property
    def start_variances(self) -> np.ndarray:
        return np.repeat([2 / self.masses, 0], self.masses)

    @property
    def steps_per_second(self) -> int:
        return round(1 / STEP_SECONDS)

    def begin(self, key: Array) -> Array:
        way = jax.random.normal(key, (self.masses,), jnp.float32)
        return jnp.concatenate([way * jnp.sqrt(2 / (way @ way)), jnp.zeros_like(way)])

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        places = np.cumsum(3 + np.asarray(state.states[index, : self.masses])).tolist()
        length = 3 * self.masses + 4
        drawing = sketch.Sketch(-1 - length / 8 * 1j, length + length / 8 * 1j)
        drawing.bar(-0.8j, 0.8j, 0.2, sketch.INK)
        drawing.bar(0, places[-1], 0.1, sketch.FAINT)
        for mass, place in enumerate(places):
            drawing.disc(place, 0.5, sketch.AMBER if mass < self.motors else sketch.BLUE)
        return drawing.picture()
