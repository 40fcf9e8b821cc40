"""Dirichlet transitions with Normal-Gamma rewards. Updates take NumPy or JAX arrays."""

from typing import NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning import MDP, Labels
from tailwise.risk.arrays import Array, namespace


class NormalGamma(NamedTuple):
    """A belief about the mean and precision of normal rewards, element by element."""

    mean: Array
    count: Array
    """How many observations the mean is worth."""
    shape: Array
    rate: Array

    def updated(self, count: Array, mean: Array, scatter: Array) -> "NormalGamma":
        """After `count` rewards with this mean and this sum of squared deviations from it.

        >>> NormalGamma(0.0, 1.0, 1.0, 1.0).updated(1, 4.0, 0.0)
        NormalGamma(mean=2.0, count=2.0, shape=1.5, rate=5.0)
        """
        total, surprise = self.count + count, mean - self.mean
        return NormalGamma(
            self.mean + count / total * surprise,
            total,
            self.shape + count / 2,
            self.rate + (scatter + self.count * count / total * surprise**2) / 2,
        )

    @property
    def scale(self) -> np.ndarray:
        """That of Student's t, which is the belief about the mean."""
        count, shape, rate = (np.asarray(part, float) for part in self[1:])
        return np.sqrt(rate / (shape * count))

    def sample(self, random: np.random.Generator, draws: int) -> np.ndarray:
        """Draws of the mean, along a new first axis."""
        mean, _, shape, _ = np.broadcast_arrays(*(np.asarray(x, float) for x in self))
        return mean + self.scale * random.standard_t(2 * shape, (draws, *mean.shape))


class TabularBelief(NamedTuple):
    """An independent belief about each state and action."""

    concentration: Array
    """(state, action, next state). A 0 rules a transition out, and an action with only zeros is
    not on offer. To model episodes, give them a last state that offers none."""
    rewards: NormalGamma

    @classmethod
    def prior(
        cls,
        states: int,
        actions: int,
        concentration: Array = 0.5,
        rewards: tuple[Array, Array, Array, Array] = (0.0, 1.0, 1.0, 1.0),
    ) -> "TabularBelief":
        """`concentration` and the four parts of `rewards` are broadcast over the table."""
        try:
            table = np.full((states, actions, states), concentration, float)
            parts = NormalGamma(*(np.full((states, actions), part, float) for part in rewards))
        except (TypeError, ValueError) as error:
            raise InputError(f"the prior does not fit the states and actions: {error}") from None
        finite = np.isfinite(table).all() and np.isfinite(parts).all()
        if not (finite and (table >= 0).all() and np.greater(parts[1:], 0).all()):
            raise InputError(
                "a prior must be finite, with concentrations at least 0, and with the rewards' "
                "count, shape and rate above 0."
            )
        return cls(table, parts)

    @property
    def entries(self) -> int:
        return self.concentration.size

    def updated(self, counts: Array, reward_sums: Array, reward_squares: Array) -> "TabularBelief":
        """After `counts[state, action, next_state]` transitions, whose rewards have these sums and
        sums of squares for each state and action."""
        xp, visits = namespace(counts, reward_sums), counts.sum(axis=-1)
        mean = reward_sums / xp.where(visits > 0, visits, 1)
        scatter = xp.maximum(reward_squares - mean * reward_sums, 0)
        rewards = self.rewards.updated(visits, mean, scatter)
        return TabularBelief(self.concentration + counts, rewards)

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        transitions = draw_dirichlet(random, self.concentration, draws)
        return self._mdp(transitions, self.rewards.sample(random, draws))

    def mean(self) -> MDP:
        table = np.asarray(self.concentration, float)
        totals = table.sum(axis=-1, keepdims=True)
        rewards = np.asarray(self.rewards.mean, float)
        return self._mdp(table / np.where(totals > 0, totals, 1), rewards)

    def _mdp(self, transitions: np.ndarray, rewards: np.ndarray) -> MDP:
        allowed = np.asarray(self.concentration).sum(axis=-1) > 0
        labels = Labels.numbered(*allowed.shape, *rewards.shape[:-2])
        return MDP(transitions, rewards * allowed, allowed, labels)


def draw_dirichlet(random: np.random.Generator, concentration: Array, draws: int) -> np.ndarray:
    """Probabilities over the last axis, along a new first one. Zeros stay zero."""
    concentration = np.asarray(concentration, float)
    shape = (draws, *concentration.shape)
    masses = random.standard_gamma(concentration, shape)
    totals = masses.sum(axis=-1)
    # Tiny concentrations underflow. A row is independent of its total, so it can be drawn again,
    # in logarithms.
    lost = (totals < 1e-200) & concentration.any(axis=-1)
    if lost.any():
        logs = draw_log_gamma(random, np.broadcast_to(concentration, shape)[lost])
        masses[lost] = np.exp(logs - logs.max(axis=-1, keepdims=True))
        totals[lost] = masses[lost].sum(axis=-1)
    masses /= np.where(totals > 0, totals, 1)[..., None]
    return masses


def draw_log_gamma(random: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    """The logarithm of a gamma draw for each shape. It never underflows."""
    raised = np.log(random.standard_gamma(shapes + 1))
    with np.errstate(divide="ignore"):
        return raised - random.exponential(size=shapes.shape) / shapes
