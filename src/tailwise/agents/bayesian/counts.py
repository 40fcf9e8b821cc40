"""What an agent keeps of a tabular task, and the posterior over MDPs that follows from it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from tailwise.agents.bayesian.states import span, state_count, state_index
from tailwise.agents.protocol import Task, Transitions
from tailwise.beliefs import LogBelief, NormalGamma, TabularBelief
from tailwise.planning import MDP, Labels

DENSE_ENTRIES = 20_000
"""Up to this many probabilities, a model is quicker to draw and solve as a dense one."""
RewardPrior = tuple[float, float, float, float]
"""The mean, count, shape and rate of a Normal-Gamma."""


class Counts(NamedTuple):
    """Sufficient statistics. One more next state, the last, stands for the end of an episode."""

    transitions: Int[Array, "state action next_state"]
    rewards: Float[Array, "state action 3"]
    """Their count, their mean, and the sum of their squared deviations from it."""
    reward_range: Float[Array, " 2"]
    starts: Int[Array, " state"]
    allowed: Bool[Array, "state action"]
    """The latest mask of each state. In one that has not been seen, anything may be allowed."""

    @classmethod
    def empty(cls, task: Task) -> "Counts":
        shape = states, _ = state_count(task), task.actions.size
        return cls(
            transitions=jnp.zeros((*shape, states + 1), jnp.int32),
            rewards=jnp.zeros((*shape, 3), jnp.float32),
            reward_range=jnp.array([jnp.inf, -jnp.inf], jnp.float32),
            starts=jnp.zeros(states, jnp.int32),
            allowed=jnp.ones(shape, bool),
        )

    def after(self, task: Task, step: Transitions, key: Array) -> "Counts":
        """With one more transition."""
        state, reached = (state_index(task, seen) for seen in (step.observation, step.reached))
        pair, reward = (state, step.action), step.reward
        to = jnp.where(step.terminated, len(self.starts), reached)
        # Welford's update: in float32, sums of squares would lose a small spread of large rewards.
        count, mean, scatter = self.rewards[pair]
        moved = mean + (reward - mean) / (count + 1)
        summary = jnp.stack([count + 1, moved, scatter + (reward - mean) * (reward - moved)])
        low, high = self.reward_range
        allowed = self.allowed
        if task.masked:
            onward = jnp.where(step.terminated, allowed[reached], step.reached.allowed)
            allowed = allowed.at[reached].set(onward).at[state].set(step.observation.allowed)
        return Counts(
            transitions=_added(self.transitions, (*pair, to), 1),
            rewards=jax.lax.dynamic_update_slice(self.rewards, summary[None, None], (*pair, 0)),
            reward_range=jnp.stack([jnp.minimum(low, reward), jnp.maximum(high, reward)]),
            starts=_added(self.starts, (state,), step.first),
            allowed=allowed,
        )


def _added(table: Array, place: tuple[Array, ...], amount: Array | int) -> Array:
    entry = jax.lax.dynamic_slice(table, place, (1,) * table.ndim)
    return jax.lax.dynamic_update_slice(table, entry + amount, place)


class TabularPosterior:
    """Dirichlet transitions and Normal-Gamma rewards, independent for each state and action.

    Once an episode has ended, the models have one more state, which offers no action.
    """

    horizon = None
    basis = None

    def __init__(
        self,
        task: Task,
        memory: Counts,
        concentration: float | None = None,
        reward_prior: RewardPrior | None = None,
    ) -> None:
        counts, rewards, seen, starts, allowed = jax.device_get(memory)
        self._rows, self._ends = len(starts), int(counts[..., -1].any())
        self._allowed = self.spread_out(allowed)
        self._counts = self.spread_out(counts[..., : len(self._allowed)]) * self._allowed[..., None]
        self._visits = self._counts.sum(axis=-1)
        _, self._means, scatter = np.moveaxis(self.spread_out(rewards).astype(float), -1, 0)
        self.start = self.spread_out(starts / max(starts.sum(), 1))
        self.visits = self.stored(self._visits)

        low, high = task.reward_range or np.nan_to_num(seen, posinf=0, neginf=0).tolist()
        self._low, self.reward_span = float(low), span(low, high)
        earned = (self._visits * self._means).sum() / max(self._visits.sum(), 1)
        # Below what the agent earns anyway, the prior would keep it from trying anything else.
        centre = max((self._low + high) / 2, earned)
        prior = NormalGamma(*reward_prior or (centre, 1.0, 2.0, self.reward_span**2 / 8))
        self._rewards = prior.updated(self._visits, self._means, scatter)
        self._concentration = concentration

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        if self._concentration is None and self._counts.size > DENSE_ENTRIES:
            parts = self._sparse_counts, self._visits, self._rewards, self._labels
            return LogBelief(*parts, offered=self._allowed).sample(random, draws)
        prior = (self._concentration or 1 / len(self._allowed)) * self._allowed[..., None]
        return TabularBelief(prior + self._counts, self._rewards).sample(random, draws)

    def likeliest(self) -> MDP:
        """The frequencies seen. An untried action stays put, and pays the least or nothing."""
        untried = self._allowed & (self._visits == 0)
        shares = 1 / np.maximum(self._visits, 1)
        rewards = np.where(untried, min(self._low, 0), self._means) * self._allowed
        state, action = np.nonzero(untried)
        if self._counts.size <= DENSE_ENTRIES:
            transitions = self._counts * shares[..., None]
            transitions[state, action, state] = 1
        else:
            counts = self._sparse_counts
            stays = (np.ones(len(state)), (np.flatnonzero(untried), state))
            transitions = sparse.diags_array(shares.ravel()) @ counts
            transitions += sparse.csr_array(stays, counts.shape)
        return MDP(transitions, rewards, self._allowed, self._labels)

    def stored(self, table: np.ndarray) -> np.ndarray:
        """A table over the models' states, as an agent's model keeps it."""
        return table[: self._rows]

    def spread_out(self, stored: np.ndarray, basis: Any = None) -> np.ndarray:
        """The reverse of `stored`."""
        return np.concatenate([stored, np.zeros_like(stored[: self._ends])])

    @functools.cached_property
    def _sparse_counts(self) -> sparse.csr_array:
        states, places = len(self._counts), np.flatnonzero(self._counts > 0)
        entries = self._counts.take(places).astype(float), np.divmod(places, states)
        return sparse.csr_array(entries, (self._allowed.size, states))

    @property
    def _labels(self) -> Labels:
        return Labels.numbered(*self._allowed.shape)
