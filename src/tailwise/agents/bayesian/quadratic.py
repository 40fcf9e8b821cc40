"""Continuous actions: linear dynamics, quadratic rewards, and the linear policy that is best."""

import numpy as np

from tailwise.agents.bayesian.records import Records, Regression, spread

PRECISION = 1e-3
"""That of the prior."""
LEAST_CURVATURE = 1e-6
"""That of the reward, as a share of its spread, so that every drawn model has a best action."""
DOUBLINGS = 12
"""The plan looks 2 to this power steps ahead."""


class QuadraticPosterior:
    """Two regressions on z = (1, state, action): of the change of state on z, and of the reward on
    the products of z's entries. Policies are weights of (1, state), as (1 + dimension, action)."""

    def __init__(self, memory: Records) -> None:
        records = memory.on_host()
        states = np.asarray(records.state)
        self._centre, self._scale = states.mean(axis=0), spread(states)
        ones = np.ones(len(states))
        z = np.column_stack([ones, (states - self._centre) / self._scale, records.action])
        self._pairs = left, right = np.triu_indices(z.shape[1])
        rewards = np.asarray(records.reward)[:, None]
        self._dynamics = Regression(
            z, (np.asarray(records.reached) - states) / self._scale, PRECISION
        )
        self._rewards = Regression(z[:, left] * z[:, right], rewards / spread(rewards), PRECISION)

    def sampled_policy(self, discount: float, random: np.random.Generator) -> np.ndarray:
        dynamics, rewards = (each.sample(random, 1)[0] for each in (self._dynamics, self._rewards))
        return self._policy(dynamics, rewards, discount)

    def likeliest_policy(self, discount: float) -> np.ndarray:
        return self._policy(self._dynamics.mean()[0], self._rewards.mean()[0], discount)

    def _policy(self, dynamics: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
        size, known = len(dynamics), 1 + len(self._centre)
        onward = np.eye(known, size)
        onward[1:] += dynamics.T
        cost = np.zeros((size, size))
        cost[self._pairs] = -rewards[:, 0] / 2
        cost += cost.T
        curvatures, axes = np.linalg.eigh(cost[1:, 1:])
        cost[1:, 1:] = axes * np.maximum(curvatures, LEAST_CURVATURE) @ axes.T
        policy = riccati_gain(np.sqrt(discount) * onward, cost).T
        slopes = policy[1:] / self._scale[:, None]
        return np.vstack([policy[0] - self._centre @ slopes, slopes])


def riccati_gain(onward: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The K of u = Kx that minimises the sum of zᵀ cost z, where z = (x, u) and x' = onward z.

    A drawn model often cannot be stabilised, which the algebraic equation's solvers refuse. So
    this doubles a finite horizon (Anderson 1978), for as long as the cost stays moderate.

    >>> riccati_gain(np.array([[1.0, 1.0]]), np.eye(2)).round(3).tolist()
    [[-0.618]]
    """
    n = len(onward)
    a, b, cross, effort = onward[:, :n], onward[:, n:], cost[n:, :n], cost[n:, n:]
    myopic = np.linalg.solve(effort, cross)
    drift, reach = a - b @ myopic, b @ np.linalg.solve(effort, b.T)
    to_go = cost[:n, :n] - cross.T @ myopic
    for _ in range(DOUBLINGS):
        if np.abs(drift).max() > 1e4:
            break
        damping = np.linalg.pinv(np.eye(n) + reach @ to_go, rcond=0)
        drift, reach, to_go = (
            drift @ damping @ drift,
            reach + drift @ damping @ reach @ drift.T,
            to_go + drift.T @ to_go @ damping @ drift,
        )
    return -np.linalg.lstsq(effort + b.T @ to_go @ b, cross + b.T @ to_go @ a)[0]
