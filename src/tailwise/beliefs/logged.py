"""The belief that a log of transitions supports, in memory that follows the transitions seen."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tailwise.beliefs.tabular import NormalGamma
from tailwise.planning import MDP, Labels, Log
from tailwise.planning.limits import MOST_PAIRS, check_size

STICKS = 6
"""Pieces in which a draw places the prior's share of the probability. The variance of that share
is then right to within 1%."""
MOST_ENTRIES = 1_500_000


class LogBelief(NamedTuple):
    """A Dirichlet and Normal-Gamma posterior over the actions that were tried in each state.

    The prior is worth one observation of each: a next state that is equally likely to be any, and
    a reward with the mean and variance of the whole log's. Half of that variance is noise, and
    half is doubt about the action's mean.
    """

    counts: Any
    """A CSR array with a row for each `state * actions + action`, and a column for each state."""
    visits: np.ndarray
    rewards: NormalGamma
    labels: Labels
    offered: np.ndarray | None = None
    """Actions that the models offer though they were never tried. The prior alone draws them."""

    @classmethod
    def of(cls, log: Log) -> "LogBelief":
        shape = states, actions = len(log.labels.states), len(log.labels.actions)
        mend = "Group similar states or actions under one label."
        check_size("states × actions", states * actions, MOST_PAIRS // 100, mend)
        pair, size = log.state * actions + log.action, states * actions
        counts = sparse.csr_array((np.ones(len(pair)), (pair, log.next_state)), (size, states))
        visits = np.bincount(pair, minlength=size)
        mean = np.bincount(pair, log.reward, size) / np.maximum(visits, 1)
        scatter = np.bincount(pair, (log.reward - mean[pair]) ** 2, size)
        centre = log.reward.mean()
        variance = log.reward.var() if np.ptp(log.reward) else centre**2 or 1.0
        statistics = (part.reshape(shape) for part in (visits, mean, scatter))
        rewards = NormalGamma(centre, 1.0, 1.0, variance / 2).updated(*statistics)
        belief = cls(counts, visits.reshape(shape), rewards, log.labels)
        what = f"the count of different transitions, plus {STICKS} a state and action tried,"
        check_size(what, belief.entries, MOST_ENTRIES, mend)
        return belief

    @property
    def allowed(self) -> np.ndarray:
        tried = self.visits > 0
        return tried if self.offered is None else tried | self.offered

    @property
    def entries(self) -> int:
        return self.counts.nnz + STICKS * np.count_nonzero(self.allowed)

    def frequencies(self) -> MDP:
        """The model in which each action leads only where the log shows, and as often."""
        shares = sparse.diags_array(1 / np.maximum(self.visits.ravel(), 1))
        transitions, tried = sparse.csr_array(shares @ self.counts), self.visits > 0
        return MDP(transitions, self.rewards.mean * tried, tried, self.labels)

    def restricted(self, actions: np.ndarray) -> "LogBelief":
        """The belief about only the actions in a table of (step, state): less to draw."""
        used = np.zeros(self.visits.shape, bool)
        used[np.arange(len(used)), actions] = True
        counts = sparse.csr_array(sparse.diags_array(used.ravel().astype(float)) @ self.counts)
        return self._replace(counts=counts, visits=self.visits * used, offered=self.allowed & used)

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        """Sparse models. A Dirichlet draw is a sum of gamma draws: one for each transition seen,
        and one for the prior, which is split among random states by breaking a stick."""
        states, allowed = len(self.visits), self.allowed
        lengths = np.diff(self.counts.indptr) + STICKS * allowed.ravel()
        ends = np.cumsum(lengths)
        spare = ends[allowed.ravel(), None] - np.arange(STICKS, 0, -1)
        seen = np.delete(np.arange(self.entries), spare.ravel())
        sizes = lengths[allowed.ravel()]

        masses = np.empty((draws, self.entries))
        to = np.empty((draws, self.entries), np.int32)
        group = max(1, 100_000 // self.entries)  # small groups keep the temporaries in the cache
        for first in range(0, draws, group):
            mass, target = masses[first : first + group], to[first : first + group]
            left = random.random((len(mass), *spare.shape)).cumprod(axis=-1)
            left[..., -1] = 0
            pieces = -np.diff(left, prepend=1) * random.exponential(size=(*left.shape[:-1], 1))
            mass[:, spare] = pieces
            mass[:, seen] = random.standard_gamma(self.counts.data, (len(mass), len(seen)))
            mass /= np.add.reduceat(mass, np.cumsum(sizes) - sizes, axis=1).repeat(sizes, axis=1)
            target[:, spare] = random.integers(states, size=pieces.shape)
            target[:, seen] = self.counts.indices
        to += states * np.arange(draws, dtype=np.int32)[:, None]

        starts = np.append(0, np.cumsum(np.tile(lengths, draws))).astype(np.int32)
        transitions = sparse.csr_array(
            (masses.ravel(), to.ravel(), starts), shape=(draws * allowed.size, draws * states)
        )
        labels = self.labels._replace(models=Labels.numbered(0, 0, draws).models)
        return MDP(transitions, self.rewards.sample(random, draws) * allowed, allowed, labels)
