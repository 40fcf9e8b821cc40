"""The problems that the studies draw, which the tests and the benchmarks use too."""

import math

import numpy as np

from tailwise import planning
from tailwise.games import Game

SLIPS = [
    (0.1, 0.1, 0.9, 0.9, 0.1),
    (0.9, 0.1, 0.1, 0.9, 0.9),
    (0.1, 0.9, 0.9, 0.1, 0.9),
    (0.9, 0.9, 0.1, 0.1, 0.1),
]
"""Four chains whose slips differ by state, so that their best policies differ too."""


def random_game(
    seed: int,
    types: tuple[int, ...] = (3, 3),
    actions: tuple[int, ...] = (3, 3),
    states: int | None = None,
    common: bool = False,
    discount: float = 0.9,
) -> Game:
    """Uniform payoffs, and a prior and transitions that are uniform on the simplex."""
    random = np.random.default_rng(seed)
    prior = random.dirichlet(np.ones(math.prod(types))).reshape(types)
    rewards = random.random((len(types), *types, *([states] if states else []), *actions))
    if common:
        rewards[1:] = rewards[0]
    if not states:
        return Game(prior, rewards)
    return Game(prior, rewards, random.dirichlet(np.ones(states), (states, *actions)), 0, discount)


def random_models(seed: int, models: int) -> planning.MDP:
    """Those of Buening et al.: five states, three actions, and a reward for the first action in
    the last state."""
    transitions = np.random.RandomState(seed).exponential(1, (models, 5, 3, 5))
    rewards = np.zeros((5, 3))
    rewards[4, 0] = 1
    return planning.from_arrays(transitions / transitions.sum(axis=-1, keepdims=True), rewards)
