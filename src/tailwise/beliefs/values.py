"""The distribution of a policy's value under a belief (thesis eq. 3.1), by Monte Carlo."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from tailwise.errors import InputError, check_whole
from tailwise.planning import MDP, TabularPolicy, evaluate_policy
from tailwise.planning.limits import generator
from tailwise.planning.policy import values_from

ENTRIES_AT_ONCE = 500_000
MOST_THREADS = 4
"""Each holds a group of models in memory. The results do not depend on how many there are."""


class Belief(Protocol):
    """Any belief over tabular MDPs."""

    @property
    def entries(self) -> int:
        """The probabilities in one model."""

    def sample(self, random: np.random.Generator, draws: int) -> MDP: ...


def value_distribution(
    belief: Belief,
    policy: Any,
    discount: float,
    horizon: int | None = None,
    *,
    draws: int = 1000,
    seed: int | np.random.Generator = 0,
) -> np.ndarray:
    """A policy's exact expected return in each of many models drawn, as (draw, state).

    `policy` is an array, as for `evaluate_policy`, or a `TabularPolicy` that has no budget.
    """
    check_whole("draws", draws, 1, 10_000_000)
    staged = isinstance(policy, TabularPolicy)
    if staged and (policy.budget or (policy.discount, policy.horizon) != (discount, horizon)):
        raise InputError("the policy must have this discount and horizon, and no budget.")

    def values(random: np.random.Generator, size: int) -> np.ndarray:
        models = belief.sample(random, size)
        if staged:
            return values_from(models, policy)
        return evaluate_policy(models, policy, discount, horizon)

    size = max(1, ENTRIES_AT_ONCE // belief.entries)
    sizes = [min(size, int(draws) - done) for done in range(0, int(draws), size)]
    streams = generator(seed).spawn(len(sizes))
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
        return np.concatenate(list(pool.map(values, streams, sizes)))
