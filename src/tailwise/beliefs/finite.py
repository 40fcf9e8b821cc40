"""A belief over a finite set of MDPs."""

from typing import NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning import MDP, Labels
from tailwise.risk.arrays import Array


class FiniteBelief(NamedTuple):
    """Dense models, with the logarithms of their probabilities."""

    transitions: Array
    rewards: Array
    log_weights: Array

    @classmethod
    def prior(cls, models: MDP) -> "FiniteBelief":
        models.check_is_set("a finite belief")
        with np.errstate(divide="ignore"):
            return cls(models.to_dense(), models.rewards, np.log(models.masses))

    @property
    def entries(self) -> int:
        return self.transitions[0].size

    @property
    def weights(self) -> np.ndarray:
        weights = np.exp(np.asarray(self.log_weights, float))
        return weights / weights.sum()

    def updated(
        self, counts: Array, reward_sums: Array | None = None, reward_variance: Array = 1.0
    ) -> "FiniteBelief":
        """After `counts[state, action, next_state]` transitions.

        With the sum of each state and action's rewards, those count as evidence too, as normal
        around each model's mean, with one variance or one for each state and action.
        """
        from scipy.special import log_softmax, xlogy

        counts, rewards = np.asarray(counts, float), np.asarray(self.rewards, float)
        logs = xlogy(counts, self.transitions).sum(axis=(1, 2, 3)) + np.asarray(self.log_weights)
        if reward_sums is not None:
            fit = rewards * (np.asarray(reward_sums) - counts.sum(axis=-1) * rewards / 2)
            logs += (fit / reward_variance).sum(axis=(1, 2))
        if not np.isfinite(logs).any():
            raise InputError(
                "every model calls some of these transitions impossible. Add one that allows them."
            )
        return self._replace(log_weights=log_softmax(logs))

    def models(self) -> MDP:
        """The whole set, weighted."""
        return self._mdp(np.arange(len(self.log_weights)), self.weights)

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        return self._mdp(random.choice(len(self.log_weights), draws, p=self.weights), None)

    def mean(self) -> MDP:
        return self.models().averaged()

    def _mdp(self, chosen: np.ndarray, weights: np.ndarray | None) -> MDP:
        transitions, rewards = (np.asarray(part, float)[chosen] for part in self[:2])
        allowed = transitions[0].any(axis=-1)
        labels = Labels.numbered(len(allowed), allowed.shape[1], len(chosen))
        return MDP(transitions, rewards, allowed, labels, weights=weights)
