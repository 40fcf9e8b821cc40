"""Mixtures of tabular models, held as one list of the transitions that any source allows."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from tailwise.errors import InputError
from tailwise.planning import MDP, Labels
from tailwise.planning.limits import MOST_PAIRS, check_size
from tailwise.planning.mdp import DENSE_ENTRIES
from tailwise.transfer.simplex import Multinomial
from tailwise.transfer.tallies import Tally

MOST_SOURCES, MOST_ENTRIES = 200, 10_000_000
SIMULATED = 4_000_000
"""The most counts that the test draws, as long as that leaves it 99 draws."""


class TabularHull:
    """All the mixtures of some sources. The last of the states is the end of an episode.

    With `ends`, every terminal state counts as that end, as it must beside a log that only says
    `terminated`. A source that is a log borrows one observation of each action from the others.
    """

    def __init__(self, sources: Sequence[Tally], labels: Labels, *, ends: bool = False) -> None:
        self.labels, self.names = labels, [source.name for source in sources]
        self.shape = self.states, _ = len(labels.states), len(labels.actions)
        pairs = self.states * len(labels.actions)
        check_size("the number of sources", len(sources), MOST_SOURCES, "Give fewer.")
        check_size("sources × states × actions", len(sources) * pairs, MOST_PAIRS, "Give fewer.")
        ends = ends or any((source.next_state < 0).any() for source in sources)
        self.ended = set().union(*(source.terminal for source in sources if ends))
        indexed = [source.indexed(labels, self.ended) for source in sources]
        places = [pair * self.states + to for pair, to in indexed]
        self.places = np.unique(np.concatenate(places))
        self.pair, self.next_state = np.divmod(self.places, self.states)
        size = len(self.places)
        check_size("sources × transitions", len(sources) * size, MOST_ENTRIES, "Give fewer.")

        masses, earned = np.zeros((2, size, len(sources)))
        for column, (source, own) in enumerate(zip(sources, places, strict=True)):
            entries = self.places.searchsorted(own)
            masses[:, column] = np.bincount(entries, source.mass, size)
            earned[:, column] = np.bincount(entries, source.mass * source.reward, size)
        totals = np.column_stack([np.bincount(self.pair, each, pairs) for each in masses.T])
        logged = np.array([source.logged for source in sources])
        self._check_offers(totals > 0, logged)
        self.allowed = totals.any(axis=1).reshape(self.shape)
        self.visits = np.where(logged, totals, np.inf)
        """How often each source saw each action: (pair, source). A model is exact."""
        seen = totals[self.pair]
        pooling = (seen > 0) / np.maximum(seen, 1) / (seen > 0).sum(axis=1, keepdims=True)
        self.probabilities, self.earnings = (
            (part + logged * (part * pooling).sum(axis=1, keepdims=True)) / (seen + logged)
            for part in (masses, earned)
        )

    def given(self, target: Tally) -> "TabularData":
        pair, to = target.indexed(self.labels, self.ended)
        places, which = np.unique(pair * self.states + to, return_inverse=True)
        earned = np.bincount(pair, target.mass * target.reward, self.allowed.size)
        return TabularData(self, places, np.bincount(which, target.mass), earned)

    def mdp(self, places: np.ndarray, probabilities: np.ndarray, rewards: np.ndarray) -> MDP:
        """The model with these chances of the transitions numbered `pair * states + next`."""
        pairs, (pair, to) = self.allowed.size, np.divmod(places, self.states)
        if pairs * self.states <= DENSE_ENTRIES:
            flat = np.bincount(places, probabilities, pairs * self.states)
            transitions = flat.reshape(*self.shape, self.states)
        else:
            transitions = sparse.csr_array((probabilities, (pair, to)), (pairs, self.states))
        allowed = np.bincount(pair, minlength=pairs).reshape(self.shape) > 0
        return MDP(transitions, rewards.reshape(self.shape) * allowed, allowed, self.labels)

    def _check_offers(self, offered: np.ndarray, logged: np.ndarray) -> None:
        lacking = np.argwhere(offered.any(axis=1, keepdims=True) & ~offered & ~logged)
        if len(lacking):
            (pair, source), (states, actions, _) = lacking[0], self.labels
            state, action = divmod(pair, len(actions))
            raise InputError(
                f"{self.names[offered[pair].argmax()]} has action {actions[action]!r} in state "
                f"{states[state]!r}, and {self.names[source]} has not. Sources must offer the same "
                "actions."
            )


class Impossible(NamedTuple):
    """A logged transition to which every source gives probability 0."""

    state: str
    action: str
    next_state: str
    times: int


class TabularData:
    """What a target's counts say of a hull.

    `places` number the transitions seen as `pair * states + next state`, and `earned` is the total
    reward of each pair. Transitions that are impossible are left out of `likelihood`.
    """

    def __init__(
        self, hull: TabularHull, places: np.ndarray, counts: np.ndarray, earned: np.ndarray
    ) -> None:
        self.hull, self.places, self.counts, self._earned = hull, places, counts, earned
        self.pair, self.count = places // hull.states, int(counts.sum())
        self.visits = self._by_pair(self.pair, counts)
        entries = hull.places.searchsorted(places).clip(max=len(hull.places) - 1)
        self._possible = hull.places[entries] == places
        self._entries = entries[self._possible]
        self.likelihood = Multinomial(hull.probabilities[self._entries], counts[self._possible])

    @functools.cached_property
    def impossible(self) -> list[Impossible]:
        states, actions, _ = self.hull.labels
        where = np.unravel_index(self.places[~self._possible], (*self.hull.shape, len(states)))
        found = zip(*where, self.counts[~self._possible], strict=True)
        return [Impossible(states[s], actions[a], states[to], int(n)) for s, a, to, n in found]

    def mixture(self, weights: np.ndarray) -> MDP:
        hull = self.hull
        rewards = self._by_pair(hull.pair, hull.earnings @ weights) + self.surprise(weights)
        return hull.mdp(hull.places, hull.probabilities @ weights, rewards)

    def surprise(self, weights: np.ndarray) -> np.ndarray:
        """The mean gap between each pair's logged rewards and those that the sources pay for the
        same transitions, under a Normal-Gamma prior that is worth one reward."""
        hull, counts = self.hull, self.likelihood.counts
        chances, earnings = hull.probabilities @ weights, hull.earnings @ weights
        rewards = self._by_pair(hull.pair, earnings)
        seen, pair = self._entries, hull.pair[self._entries]
        paid = np.divide(earnings[seen], chances[seen], out=rewards[pair], where=chances[seen] > 0)
        surprise = self._earned - self.visits * rewards
        surprise -= self._by_pair(pair, counts * (paid - rewards[pair]))
        return surprise / (self.visits + 1)

    def own_model(self, weights: np.ndarray) -> MDP:
        """The frequencies seen, with the mixture as one more observation of each action."""
        hull = self.hull
        shares = 1 / np.maximum(self.visits + hull.allowed.ravel(), 1)
        rewards = self._earned + self._by_pair(hull.pair, hull.earnings @ weights)
        places = np.concatenate([hull.places, self.places])
        masses = np.concatenate([hull.probabilities @ weights, self.counts])
        return hull.mdp(places, masses * shares[places // hull.states], rewards * shares)

    def log_odds(self, weights: np.ndarray) -> float:
        """How much better the mixtures have predicted each transition from those before it than a
        Dirichlet posterior has. Such products of predictions depend on the counts alone."""
        prior = 1 / self.hull.states
        own = (gammaln(self.counts + prior) - gammaln(prior)).sum() - gammaln(self.visits + 1).sum()
        mixed = self.likelihood(weights) - self.likelihood.price_of_fitting(weights)
        if not self._possible.all():  # a log may have missed it, but a model has not
            chances = prior / (self._fewest_visits() + 1)
            mixed += xlogy(self.counts[~self._possible], chances).sum()
        return float(mixed - own)

    def p_value(self, weights: np.ndarray, random: np.random.Generator) -> float:
        """Of the hypothesis that the target is a mixture, by the deviance of the likeliest one.

        Its distribution is simulated, since many counts are small. Simulated counts are not fitted
        again, which errs towards accepting.
        """
        hull, chances = self.hull, self.hull.probabilities @ weights
        counts = np.bincount(self._entries, self.likelihood.counts, len(chances))
        visits = self._by_pair(hull.pair, counts).astype(int)
        widths = self._by_pair(hull.pair, None) * (visits > 0)
        draws = int(np.clip(SIMULATED // max(widths.sum(), 1), 99, 1999))
        # Sources that are logs have errors of their own, which add to the target's.
        inflation = 1 + visits * (weights**2 / np.maximum(hull.visits, 0.1)).sum(axis=1)
        observed, simulated = 0.0, np.zeros(draws)
        for width in np.unique(widths[widths > 1]):
            rows = np.flatnonzero(widths == width)
            entries = hull.pair.searchsorted(rows)[:, None] + np.arange(width)
            shares = chances[entries] / chances[entries].sum(axis=1, keepdims=True)
            means = np.maximum(visits[rows, None] * shares, 1e-100)
            deviances = xlogy(counts[entries], counts[entries] / means).sum(axis=1)
            observed += (deviances / inflation[rows]).sum()
            for group in np.array_split(simulated, min(1 + draws * means.size // 10**6, draws)):
                drawn = random.multinomial(visits[rows], shares, (len(group), len(rows)))
                group += xlogy(drawn, drawn / means).sum(axis=(1, 2))
        fitting = (1 + np.sum(simulated >= observed - 1e-9)) / (1 + draws)
        # The chance that a transition which a source's log missed comes up only in the target's.
        own = self.visits[self.pair[~self._possible]]
        missed = (own / (own + self._fewest_visits())) ** self.counts[~self._possible]
        return float(min(fitting, np.count_nonzero(self.visits) * missed.min(initial=1)))

    def _fewest_visits(self) -> np.ndarray:
        return self.hull.visits[self.pair[~self._possible]].min(axis=1)

    def _by_pair(self, pair: np.ndarray, amounts: np.ndarray | None) -> np.ndarray:
        return np.bincount(pair, amounts, self.hull.allowed.size)
