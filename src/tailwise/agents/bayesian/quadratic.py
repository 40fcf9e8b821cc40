"""Continuous actions: linear dynamics, quadratic rewards, and the linear policy that is best."""

import numpy as np

from tailwise.agents.bayesian.records import Records, Regression, spread
from tailwise.planning.linear import LinearSystem, convex_cost, long_horizon_policy

PRECISION = 1e-3
"""That of the prior."""
LEAST_CURVATURE = 1e-6
"""That of the reward, as a share of its spread, so that every drawn model has a best action."""


class QuadraticPosterior:
    """Two regressions on z = (1, state, action): of the change of state on z, and of the reward on
    the products of z's entries. Policies are weights of (1, state), as (1 + dimension, action)."""

    def __init__(self, memory: Records) -> None:
        records = memory.on_host()
        states = np.asarray(records.state)
        self._centre, self._scale = states.mean(axis=0), spread(states)
        ones = np.ones(len(states))
        z = np.column_stack([ones, (states - self._centre) / self._scale, records.action])
        left, right = np.triu_indices(z.shape[1])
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
        cost = convex_cost(-rewards[:, 0], len(dynamics), LEAST_CURVATURE)
        noise = np.zeros((len(self._centre),) * 2)  # it has no bearing on the best policy
        policy = long_horizon_policy(LinearSystem(dynamics, noise, cost), discount)
        slopes = policy[1:] / self._scale[:, None]
        return np.vstack([policy[0] - self._centre @ slopes, slopes])
