"""Tiny tasks whose right answers are known, and an agent small enough to learn them in a moment."""

from typing import ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from tailwise import EpisodicEnvironment, EpsilonGreedy, Move, Network, Sentinel

SAFE, GAMBLE = 0, 1

SMALL = Sentinel(
    members=2,
    network=Network(shared_layers=(), member_layers=(32,)),
    exploration=EpsilonGreedy(start=1.0, end=0.5),
    failure_penalty=0,
    environments=32,
    round_length=4,
    replay_size=8192,
    batch_size=128,
    updates=2,
    learning_rate=0.01,
)


class Probe(EpisodicEnvironment):
    """Two actions, a constant observation, and rewards between 0 and 1."""

    @property
    def observation_space(self):
        return gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    @property
    def action_space(self):
        return gymnasium.spaces.Discrete(2)

    @property
    def reward_range(self):
        return 0.0, 1.0

    def begin(self, key):
        return jnp.zeros(1)


class SafeOrGamble(Probe):
    """One choice: 0.5 for sure, or 1 with probability `odds` and otherwise a failure."""

    can_fail: ClassVar[bool] = True
    odds: float = 0.7

    def move(self, state, action, key):
        lost = (action == GAMBLE) & (jax.random.uniform(key) > self.odds)
        return Move(state, jnp.where(action == SAFE, 0.5, ~lost), terminated=True, failure=lost)


class Forever(Probe):
    """Pays 1 at every step, and is only ever cut off by the clock."""

    horizon: int = 5

    def move(self, state, action, key):
        return Move(state, 1.0)


class Match(Probe):
    """Shows one of three numbers near 1,000, and pays for the action -1, 0 or 1 that matches."""

    @property
    def action_space(self):
        return gymnasium.spaces.Discrete(3, start=-1)

    def begin(self, key):
        return 1000.0 + jax.random.randint(key, (1,), -1, 2)

    def move(self, state, action, key):
        return Move(state, action == state[0] - 1000, terminated=True)


class Breaks(Probe):
    """Goes wrong, in one way, at the 40th step of an episode."""

    fault: str = "reward"

    def move(self, state, action, key):
        broken = state[0] == 39
        reward = jnp.where(broken, {"reward": jnp.nan, "range": 7.0}.get(self.fault, 0.0), 0.0)
        state = jnp.where(broken & (self.fault == "observation"), jnp.nan, state + 1)
        return Move(state, reward, failure=broken & (self.fault == "failure"))


class SuddenOrLong(Probe):
    """Half of the episodes fail at their first step, and the others last 100."""

    can_fail: ClassVar[bool] = True
    horizon: int = 100

    def begin(self, key):
        return jax.random.bernoulli(key, shape=(1,)).astype(float)

    def move(self, state, action, key):
        return Move(state, 1.0, terminated=state[0] > 0, failure=state[0] > 0)
