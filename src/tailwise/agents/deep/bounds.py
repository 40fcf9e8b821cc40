"""The range of a task's discounted returns, which sets the scale of a network's outputs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

OUTPUT_SPAN = 8
"""Outputs near ±4 reach the bounds, so that they are of the size of logits."""
WIDEST_FOCUS, NARROWEST_FOCUS = 32, 1e-4
"""In standard deviations of the targets, and as a share of the whole range."""
SPREAD_RATE = 0.02


class Bounds(NamedTuple):
    """The lowest and highest return: numbers if they are fixed, and arrays if they are tracked."""

    low: Any
    high: Any

    @property
    def width(self) -> Any:
        """It is 1 until some reward has been seen."""
        return self.high - self.low + (self.high == self.low)

    @property
    def unit(self) -> Any:
        """The return that an output of 1 adds."""
        return self.width / OUTPUT_SPAN

    @property
    def middle(self) -> Any:
        return (self.low + self.high) / 2

    def returns(self, outputs: Array) -> Array:
        return self.middle + outputs * self.unit

    def outputs(self, returns: Array) -> Array:
        return (returns - self.middle) * (1 / self.unit)

    def merged(self, other: "Bounds") -> "Bounds":
        return Bounds(jnp.minimum(self.low, other.low), jnp.maximum(self.high, other.high))

    def carried_to(self, wider: "Bounds") -> tuple[Array, Array]:
        """The factor and the shift after which outputs stand for the same returns as before."""
        seen = self.high > self.low
        factor = jnp.where(seen, self.unit / wider.unit, 1)
        return factor, jnp.where(seen, wider.outputs(self.middle), 0)


class Spread(NamedTuple):
    """The moving mean and variance of the targets.

    After one freak reward, or with a constant added to all, the range of returns is far wider than
    what the network has to tell apart. Outputs are then scaled to a part of it.
    """

    mean: Float[Array, ""]
    variance: Float[Array, ""]

    @classmethod
    def across(cls, bounds: Bounds) -> "Spread":
        return cls(bounds.middle, bounds.unit**2)

    def after(self, targets: Array) -> "Spread":
        mean = self.mean + SPREAD_RATE * (targets.mean() - self.mean)
        return Spread(
            mean, self.variance + SPREAD_RATE * (((targets - mean) ** 2).mean() - self.variance)
        )

    def focus(self, bounds: Bounds) -> Bounds:
        """
        >>> [float(x) for x in Spread(1000.0, 1.0).focus(Bounds(0.0, 2000.0))]
        [984.0, 1016.0]
        """
        whole = bounds.high - bounds.low
        width = jnp.clip(WIDEST_FOCUS * jnp.sqrt(self.variance), NARROWEST_FOCUS * whole, whole)
        low = jnp.clip(self.mean - width / 2, bounds.low, bounds.high - width)
        return Bounds(low, low + width)


class Streaks(NamedTuple):
    """Follows each environment's best run of gains and of losses, to bound all returns so far.

    If `streak ← max(reward + γ · streak, 0)` never passes M, no discounted return passes
    (1 + γ) M: write each reward as a difference of streaks, and sum.
    """

    current: Float[Array, "2 env"]
    """This and the next two hold losses, as positive numbers, and then gains."""
    longest: Float[Array, "2 env"]
    single: Float[Array, "2 env"]
    """The largest reward."""

    @classmethod
    def empty(cls, environments: int) -> "Streaks":
        return cls(*[jnp.zeros((2, environments), jnp.float32)] * 3)

    def after(
        self,
        rewards: Float[Array, "step env"],
        terminated: Bool[Array, "step env"],
        discount: float,
    ) -> "Streaks":
        def step(streaks: Streaks, outcome: tuple[Array, Array]) -> tuple[Streaks, None]:
            reward, ends = outcome
            signed = jnp.array([[-1.0], [1.0]], jnp.float32) * reward
            current = jnp.maximum(signed + discount * streaks.current, 0)
            longest = jnp.maximum(streaks.longest, current)
            # The future after a time limit still counts, and the next episode stands in for it.
            return Streaks(current * ~ends, longest, jnp.maximum(streaks.single, signed)), None

        return jax.lax.scan(step, self, (rewards, terminated))[0]

    def bounds(self, discount: float) -> Bounds:
        """
        >>> ends = jnp.array([[False], [True]])
        >>> streaks = Streaks.empty(1).after(jnp.array([[2.0], [-8.0]]), ends, 0.5)
        >>> [float(bound) for bound in streaks.bounds(0.5)]
        [-12.0, 3.0]
        """
        loss, gain = jnp.minimum((1 + discount) * self.longest, self.single / (1 - discount)).max(1)
        return Bounds(-loss, gain)
