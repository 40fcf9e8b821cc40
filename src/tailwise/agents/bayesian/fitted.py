"""Continuous states: linear models on features, as MDPs for fitted value iteration."""

from typing import Any, NamedTuple

import numpy as np

from tailwise.agents.bayesian.counts import span
from tailwise.agents.bayesian.records import Records, Regression, spread
from tailwise.agents.bayesian.states import dimensions
from tailwise.agents.protocol import Task
from tailwise.planning import MDP, Labels
from tailwise.risk.arrays import Array, namespace

RIDGE = 0.01
PRECISION = 0.1
"""That of the prior. A weaker one lets overlapping bumps swing where an action was not tried."""
ANCHORS_PER_CENTRE, CANDIDATES = 6, 2000


class Basis(NamedTuple):
    """Features: a constant, the state scaled to a range of -1 to 1, and Gaussian bumps."""

    middle: Array
    radius: Array
    centres: Array
    width: Array

    @classmethod
    def blank(cls, task: Task, centres: int) -> "Basis":
        ones = np.ones(dimensions(task), np.float32)
        return cls(0 * ones, ones, np.zeros((centres, len(ones)), np.float32), np.float32(1))

    @property
    def size(self) -> int:
        return 1 + len(self.middle) + len(self.centres)

    def __call__(self, states: Array) -> Array:
        """Takes NumPy or JAX arrays. A state beyond the range seen counts as one on its edge."""
        xp = namespace(states, self.middle)
        x = xp.clip((states - self.middle) / self.radius, -1, 1)
        squares = (x**2).sum(-1)[..., None] - 2 * x @ self.centres.T + (self.centres**2).sum(-1)
        bumps = xp.exp(-squares / (2 * self.width**2))
        return xp.concatenate([xp.ones_like(x[..., :1]), x, bumps], axis=-1)


def spread_apart(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of points that are each the farthest from those before, and those distances.

    >>> spread_apart(np.array([[0.0], [1], [9], [10]]), 3)[0].tolist()
    [0, 3, 1]
    """
    chosen, gaps, nearest = [0], [np.inf], np.full(len(points), np.inf)
    columns = np.ascontiguousarray(points.T)
    while len(chosen) < count:
        np.minimum(nearest, ((columns - columns[:, chosen[-1], None]) ** 2).sum(0), out=nearest)
        chosen.append(int(nearest.argmax()))
        gaps.append(nearest[chosen[-1]])
    return np.array(chosen), np.sqrt(gaps)


class LinearPosterior:
    """For each action, a regression of the change of state, the reward and the episode's end.

    A model becomes an MDP over some of the states seen, the anchors. Its row for an anchor holds
    the weights that give the ridge fit of the anchors' values at the predicted next state. Those
    can be negative, so it is planned in for a short `horizon` only.
    """

    visits = None

    def __init__(
        self, task: Task, memory: Records, centres: int, horizon: int, random: np.random.Generator
    ) -> None:
        records, self.horizon = memory.on_host(), horizon
        states = np.asarray(records.state)
        low, high = states.min(axis=0), states.max(axis=0)
        middle, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, spread(states))
        candidates = random.permutation(len(states))[:CANDIDATES]
        points = (states[candidates] - middle) / radius
        chosen, gaps = spread_apart(points, ANCHORS_PER_CENTRE * centres)
        self.basis = Basis(middle, radius, points[chosen[:centres]], max(gaps[centres], 0.1))

        anchors = candidates[chosen[gaps > 0]]
        self._anchors, self._allowed = states[anchors], np.asarray(records.allowed)[anchors]
        self._features = at = self.basis(self._anchors)
        self._fit = np.linalg.solve(at.T @ at + RIDGE * np.eye(self.basis.size), at.T)
        self.start = np.full(len(anchors), 1 / len(anchors))

        outputs = np.column_stack([records.reached - states, records.reward, records.terminated])
        features = self.basis(states)
        self._regressions = [
            Regression(features, outputs, PRECISION, np.asarray(records.action) == action)
            for action in range(task.actions.size)
        ]
        self._range = task.reward_range or (-np.inf, np.inf)
        self.reward_span = span(*task.reward_range or (records.reward.min(), records.reward.max()))

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        return self._models([each.sample(random, draws) for each in self._regressions])

    def likeliest(self) -> MDP:
        return self._models([each.mean() for each in self._regressions])[0]

    def stored(self, table: np.ndarray) -> np.ndarray:
        """A table over the anchors, as weights of the features."""
        # The ridge would pull on a level that all the actions share, by a different amount in each.
        weights = self._fit @ (table - table.mean())
        weights[0] += table.mean()
        return weights

    def spread_out(self, stored: np.ndarray, basis: Any) -> np.ndarray:
        """The reverse of `stored`, for weights of any basis."""
        return Basis(*map(np.asarray, basis))(self._anchors) @ stored

    def _models(self, coefficients: list[np.ndarray]) -> MDP:
        predicted = np.stack([self._features @ each for each in coefficients], axis=2)
        reached = self._anchors[:, None] + predicted[..., :-2]
        rewards, ends = predicted[..., -2].clip(*self._range), predicted[..., -1].clip(0, 1)
        ahead = self.basis(reached) * ((1 - ends) * self._allowed)[..., None]
        transitions = (ahead.reshape(-1, self.basis.size) @ self._fit).reshape(*ends.shape, -1)
        labels = Labels.numbered(len(self._anchors), len(coefficients), len(predicted))
        return MDP(transitions, rewards * self._allowed, self._allowed, labels)
