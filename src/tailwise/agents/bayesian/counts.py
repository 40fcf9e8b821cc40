"""What an agent keeps of a tabular task, and the posterior over MDPs that follows from it."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from tailwise.agents.bayesian.folding import put
from tailwise.agents.bayesian.states import state_count, state_index
from tailwise.agents.protocol import Task, Transitions
from tailwise.beliefs import LogBelief, NormalGamma, TabularBelief
from tailwise.planning import MDP, Labels
from tailwise.planning.mdp import DENSE_ENTRIES

PRIOR_COUNT = 0.25
"""The rewards that the default prior is worth."""
RewardPrior = tuple[float, float, float, float]
"""The mean, count, shape and rate of a Normal-Gamma."""


class Counts(NamedTuple):
    """Sufficient statistics. One more next state, the last, stands for the end of an episode."""

    transitions: Int[Array, "state action next_state"]
    rewards: Float[Array, "2 state action 3"]
    """For the steps that go on, then for those that end an episode: the rewards' count, their mean,
    and the sum of their squared deviations from it."""
    reward_ranges: Float[Array, "2 2"]
    """For the same two kinds of step, the least reward and the most."""
    starts: Int[Array, " state"]
    allowed: Bool[Array, "state action"]
    """The latest mask of each state. In one that has not been seen, anything may be allowed."""

    @classmethod
    def empty(cls, task: Task) -> "Counts":
        shape = states, _ = state_count(task), task.actions.size
        return cls(
            transitions=jnp.zeros((*shape, states + 1), jnp.int32),
            rewards=jnp.zeros((2, *shape, 3), jnp.float32),
            reward_ranges=jnp.array([[jnp.inf, -jnp.inf]] * 2, jnp.float32),
            starts=jnp.zeros(states, jnp.int32),
            allowed=jnp.ones(shape, bool),
        )

    def after(self, task: Task, step: Transitions, key: Array) -> "Counts":
        """With one more transition."""
        state, reached = (state_index(task, seen) for seen in (step.observation, step.reached))
        pair, reward, kind = (state, step.action), step.reward, step.terminated.astype(jnp.int32)
        to = jnp.where(step.terminated, len(self.starts), reached)
        # Welford's update: in float32, sums of squares would lose a small spread of large rewards.
        count, mean, scatter = self.rewards[kind, *pair]
        moved = mean + (reward - mean) / (count + 1)
        summary = jnp.stack([count + 1, moved, scatter + (reward - mean) * (reward - moved)])
        low, high = self.reward_ranges[kind]
        widened = jnp.stack([jnp.minimum(low, reward), jnp.maximum(high, reward)])
        allowed = self.allowed
        if task.masked:
            onward = jnp.where(step.terminated, allowed[reached], step.reached.allowed)
            allowed = allowed.at[reached].set(onward).at[state].set(step.observation.allowed)
        return Counts(
            transitions=put(self.transitions, (*pair, to), self.transitions[*pair, to] + 1),
            rewards=put(self.rewards, (kind, *pair), summary),
            reward_ranges=put(self.reward_ranges, (kind,), widened),
            starts=put(self.starts, (state,), self.starts[state] + step.first),
            allowed=allowed,
        )


def reward_priors(
    summaries: np.ndarray, seen: np.ndarray, declared: tuple[float, float] | None, discount: float
) -> list[NormalGamma]:
    """Priors for the steps that go on and for those that end an episode. Each is a Student's t
    whose scale is a quarter of such rewards' range.

    They are apart because a crash or a goal pays once. A prior under which every step might pay as
    much makes a cautious agent prefer a known crash to an unknown road.
    """
    whole = declared or _bounds(seen)
    # A declared bound that no last step has paid may yet be paid on the way.
    unexplained = [
        bound for bound in declared or () if not np.isclose(bound, seen[1], atol=0).any()
    ]
    onward = _bounds([*seen[0], *unexplained])
    spans = [span(*whole)] * 2
    if summaries[1, ..., 0].any():
        spans[0] = max(onward[1] - onward[0], (1 - discount) * spans[1])
    priors = []
    for (low, high), size, (counts, means, _) in zip(
        (onward, whole), spans, np.moveaxis(summaries, -1, 1), strict=True
    ):
        # Below what the agent earns anyway, a prior would keep it from trying anything else.
        earned = np.average(means, weights=counts) if counts.any() else low
        centre = max((low + high) / 2, earned)
        priors.append(NormalGamma(centre, PRIOR_COUNT, 2.0, PRIOR_COUNT * size**2 / 8))
    return priors


def span(low: Any, high: Any) -> float:
    """The scale of rewards in this range. Only rewards that are all 0 have none of their own."""
    return float(high - low or abs(high) or 1)


def _bounds(rewards: Any) -> tuple[float, float]:
    known = [float(reward) for reward in np.ravel(rewards) if np.isfinite(reward)] or [0.0]
    return min(known), max(known)


class CountPosterior:
    """What a posterior takes from the counts. Its models may have a last state for the end."""

    horizon = None
    basis = None

    def __init__(self, memory: Counts, states: int) -> None:
        counts, summaries, _, starts, _ = jax.device_get(memory)
        self._rows, self._ends = len(starts), states - len(starts)
        self.start = self.spread_out(starts / max(starts.sum(), 1))
        self._counts = self.spread_out(counts[..., :states])
        self._summaries = np.array([self.spread_out(kind) for kind in summaries], float)
        self._visits = self._counts.sum(axis=-1)
        self._earned = (self._summaries[..., 0] * self._summaries[..., 1]).sum(axis=0)
        self.visits = self.stored(self._visits)

    def stored(self, table: np.ndarray) -> np.ndarray:
        """A table over the models' states, as an agent's model keeps it."""
        return table[: self._rows]

    def spread_out(self, stored: np.ndarray, basis: Any = None) -> np.ndarray:
        """The reverse of `stored`."""
        return np.concatenate([stored, np.zeros_like(stored[: self._ends])])


class TabularPosterior(CountPosterior):
    """Dirichlet transitions and Normal-Gamma rewards, independent for each state and action."""

    def __init__(
        self,
        task: Task,
        memory: Counts,
        discount: float,
        concentration: float | None = None,
        reward_prior: RewardPrior | None = None,
    ) -> None:
        _, rewards, seen, starts, allowed = jax.device_get(memory)
        super().__init__(memory, len(starts) + bool(rewards[1, ..., 0].any()))
        self._allowed, self._concentration = self.spread_out(allowed), concentration
        barred = ~self._allowed  # tried under an earlier mask, perhaps
        self._counts[barred], self._visits = 0, self._visits * self._allowed
        self._lowest, highest = task.reward_range or _bounds(seen)
        self.reward_span = span(self._lowest, highest)
        priors = reward_priors(self._summaries, seen, task.reward_range, discount)
        self._onward, self._final = (
            NormalGamma(*reward_prior or prior).updated(*np.moveaxis(kind, -1, 0))
            for prior, kind in zip(priors, self._summaries, strict=True)
        )

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        if self._concentration is None and self._counts.size > DENSE_ENTRIES:
            parts = self._sparse_counts, self._visits, self._onward, self._labels
            models = LogBelief(*parts, offered=self._allowed).sample(random, draws)
        else:
            prior = (self._concentration or 1 / len(self._allowed)) * self._allowed[..., None]
            models = TabularBelief(prior + self._counts, self._onward).sample(random, draws)
        if not self._ends:
            return models
        is_end = np.tile(np.arange(models.states) == self._rows, (draws, 1))
        unpaid = dataclasses.replace(models, rewards=np.zeros_like(models.rewards))
        change = unpaid.backup(is_end, 1.0) * (self._final.sample(random, draws) - models.rewards)
        return dataclasses.replace(models, rewards=models.rewards + change)

    def likeliest(self) -> MDP:
        """The frequencies seen. An untried action stays put, and pays the least or nothing."""
        untried = self._allowed & (self._visits == 0)
        shares = 1 / np.maximum(self._visits, 1)
        rewards = np.where(untried, min(self._lowest, 0), self._earned * shares) * self._allowed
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

    @functools.cached_property
    def _sparse_counts(self) -> sparse.csr_array:
        states, places = len(self._counts), np.flatnonzero(self._counts > 0)
        entries = self._counts.take(places).astype(float), np.divmod(places, states)
        return sparse.csr_array(entries, (self._allowed.size, states))

    @property
    def _labels(self) -> Labels:
        return Labels.numbered(*self._allowed.shape)
