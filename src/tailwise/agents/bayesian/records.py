"""What an agent keeps of a task with continuous states, and regression on it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from tailwise.agents.bayesian.states import dimensions, state_vector
from tailwise.agents.protocol import Task, Transitions
from tailwise.beliefs import LinearBelief

PRIOR_NOISE = 1e-3
"""As a share of an output's variance."""


class Records(NamedTuple):
    """A uniform sample of all the transitions, which holds every one until it is full.

    Sufficient statistics would fix the features before the states' scale is known.
    """

    state: Float[Array, "record dimension"]
    action: Shaped[Array, "record ..."]
    reward: Float[Array, " record"]
    reached: Float[Array, "record dimension"]
    terminated: Bool[Array, " record"]
    allowed: Bool[Array, "record action"]
    seen: Int[Array, ""]

    @classmethod
    def empty(cls, task: Task, size: int) -> "Records":
        states = jnp.zeros((size, dimensions(task)), jnp.float32)
        return cls(
            state=states,
            action=jnp.asarray(task.actions.zeros(size)),
            reward=jnp.zeros(size, jnp.float32),
            reached=states,
            terminated=jnp.zeros(size, bool),
            allowed=jnp.ones((size, task.actions.size), bool),
            seen=jnp.zeros((), jnp.int32),
        )

    def after(self, task: Task, step: Transitions, key: Array) -> "Records":
        """With one more transition, by reservoir sampling."""
        chance = jax.random.randint(key, (), 0, self.seen + 1, jnp.int32)
        place = jnp.where(self.seen < len(self.reward), self.seen, chance)
        state, reached = (state_vector(task, seen) for seen in (step.observation, step.reached))
        allowed = step.observation.allowed if task.masked else True
        new = state, step.action, step.reward, reached, step.terminated, allowed
        kept = (old.at[place].set(x, mode="drop") for old, x in zip(self[:-1], new, strict=True))
        return Records._make((*kept, self.seen + 1))

    def on_host(self) -> "Records":
        """Those that are filled, with float64 for float32."""
        *columns, seen = jax.device_get(self)
        filled = (x[:seen].astype(float if x.dtype.kind == "f" else x.dtype) for x in columns)
        return Records._make((*filled, seen))


class Regression:
    """A Bayesian linear regression whose weak prior has the centre and the scale of the outputs.
    The first feature must be the constant 1."""

    def __init__(
        self,
        features: np.ndarray,
        outputs: np.ndarray,
        precision: float,
        rows: np.ndarray | slice = slice(None),
    ) -> None:
        """It is fitted to the marked `rows`, and takes its centre and scale from them all."""
        self._centre, self._scale = outputs.mean(axis=0), spread(outputs)
        x, y = features[rows], (outputs[rows] - self._centre) / self._scale
        prior = LinearBelief.prior(x.shape[1], y.shape[1], precision, PRIOR_NOISE)
        self._belief = prior.updated(len(x), x.T @ x, x.T @ y, y.T @ y)

    def sample(self, random: np.random.Generator, draws: int) -> np.ndarray:
        """Coefficients, as (draw, feature, output)."""
        return self._in_units(self._belief.sample(random, draws).coefficients)

    def mean(self) -> np.ndarray:
        """Like one draw."""
        return self._in_units(self._belief.mean[None])

    def _in_units(self, coefficients: np.ndarray) -> np.ndarray:
        scaled = coefficients * self._scale
        scaled[:, 0] += self._centre
        return scaled


def spread(columns: np.ndarray) -> np.ndarray:
    """Each column's standard deviation; if it is constant its size, or else 1."""
    size = np.abs(columns).max(axis=0)
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.where(size > 0, size, 1))
