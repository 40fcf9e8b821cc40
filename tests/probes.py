"""Tiny tasks whose right answers are known, and an agent small enough to learn them in a moment."""

from typing import ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from tailwise import EpisodicEnvironment, EpsilonGreedy, Move, Network, Policy, Sentinel
from tailwise.agents.protocol import Task
from tailwise.runs.native_loop import NativeLoop

SAFE, GAMBLE = 0, 1

BRISK = {
    "network": Network(shared_layers=(), member_layers=(32,)),
    "environments": 32,
    "round_length": 4,
    "updates": 2,
    "learning_rate": 0.01,
}
SMALL = Sentinel(
    **BRISK,
    members=2,
    exploration=EpsilonGreedy(start=1.0, end=0.5, persistence=1),
    replay_size=8192,
    warm_up=0,
    target_rate=0.3,
)


def trained(env, agent, steps=40_960, seed=0):
    """The policy and the final state, without the run folder and closing evaluation."""
    task = Task.of(env, steps)
    loop = NativeLoop(env, agent.suited_to(task), task, two_cores=False)
    with loop.running():
        state = loop.advance(loop.start(jax.random.key(seed)), steps // agent.round_steps)
    return Policy(loop.agent, task, state.model), state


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


class Stake(Probe):
    """The same choice by degrees: the action is the share that is staked on the gamble."""

    action_space = property(lambda self: gymnasium.spaces.Box(0, 1, (1,)))

    def move(self, state, action, key):
        won = jax.random.uniform(key) < 0.7
        return Move(state, 0.5 * (1 - action[0]) + won * action[0], terminated=True)


class Aim(Probe):
    """Shows -1 or 1. The first control should match it, and the second go to 10 or to 6."""

    action_space = property(lambda self: gymnasium.spaces.Box(*np.float32([[-1, 2], [1, 10]])))
    reward_range = property(lambda self: None)

    def begin(self, key):
        return jax.random.rademacher(key, (1,), jnp.float32)

    def move(self, state, action, key):
        misses = (action[1] - jnp.where(state[0] > 0, 10, 6)) / 4
        return Move(state, 1000 * (state[0] * action[0] - misses**2), terminated=True)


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
