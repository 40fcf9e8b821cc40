"""Policies that adapt to the history, and an episode of one in a user's own loop."""

import dataclasses
import functools
import math
import numbers
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from tailwise.errors import InputError
from tailwise.minimax.networks import RULED_OUT, SeesCounts, SeesPosterior, Weights
from tailwise.minimax.problem import Problem
from tailwise.planning import Labels
from tailwise.planning.limits import generator

SAME_REWARD = 1e-6
"""A reward within this share of a listed one is that one, so float32 rewards are recognised."""


class Frame(NamedTuple):
    """What an episode needs to know of the task."""

    labels: Labels
    terminal: np.ndarray
    horizon: int
    start: int | None
    """`None` if episodes may start anywhere."""


class AdaptivePolicy(ABC):
    """A policy with a memory. `begin` starts an episode; the other methods work on indices."""

    def begin(self, state: Any = None, *, seed: Any = None) -> "Episode":
        """An episode from the start. `seed`, a number or a NumPy generator, repeats its draws."""
        labels, _, _, start = self.frame
        index = start if state is None else labels.state_index(state)
        if index is None:
            raise InputError("this policy can start in any state, so give the state.")
        if start not in (None, index):
            raise InputError(
                f"this policy was made to start in state {labels.states[start or 0]!r}. "
                f"Solve again with the start {str(state)!r}."
            )
        return Episode(self, index, generator(seed))

    @property
    @abstractmethod
    def frame(self) -> Frame: ...

    @abstractmethod
    def first_memory(self, random: np.random.Generator) -> Any: ...

    @abstractmethod
    def probabilities(self, memory: Any, step: int, state: int) -> np.ndarray: ...

    @abstractmethod
    def remember(self, memory: Any, state: int, action: int, reward: float, to: int) -> Any: ...


class Episode:
    """Call `act` and `observe` in turn, until `act` gives `None`."""

    def __init__(self, policy: AdaptivePolicy, state: int, random: np.random.Generator) -> None:
        self._policy, self._frame, self._random = policy, policy.frame, random
        self._memory, self._state, self._step = policy.first_memory(random), state, 0
        self._action: int | None = None

    def act(self) -> str | None:
        """The label of this step's action, or `None` at the horizon or in a terminal state."""
        if self._step == self._frame.horizon or self._frame.terminal[self._state]:
            return None
        if self._action is None:
            shares = self._policy.probabilities(self._memory, self._step, self._state)
            self._action = int(self._random.choice(len(shares), p=shares))
        return self._frame.labels.actions[self._action]

    def observe(self, reward: float, next_state: Any) -> None:
        """Tell the policy what its action paid, and the label of the state that followed."""
        if self._action is None:
            raise InputError("there is no action to observe the result of. Call act first.")
        if not isinstance(reward, numbers.Real) or not math.isfinite(reward):
            raise InputError(f"observe takes a finite reward and then a state, got {reward!r}.")
        to = self._frame.labels.state_index(next_state)
        self._memory = self._policy.remember(self._memory, self._state, self._action, reward, to)
        self._state, self._step, self._action = to, self._step + 1, None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FinitePolicy(AdaptivePolicy):
    """A policy for a finite set, which tracks the history's log-likelihood in each model."""

    problem: Problem

    @property
    def frame(self) -> Frame:
        mdp = self.problem.mdp
        return Frame(mdp.labels, mdp.terminal, self.problem.horizon, self.problem.start)

    def weigh(
        self, evidence: np.ndarray, state: int, action: int, reward: float, to: int
    ) -> tuple[np.ndarray, int | None]:
        """The new evidence, and which of the action's events this is, if a model allows it."""
        events, listed = self.problem.events, self.problem.events_after(state, action)
        apart = np.where(
            events.next_state[listed] == to, abs(events.reward[listed] - reward), np.inf
        )
        place = int(apart.argmin())
        with np.errstate(divide="ignore"):
            weighed = evidence + np.log(events.likelihood[:, listed[place]])
        if apart[place] <= SAME_REWARD * abs(reward) + 1e-12 and weighed.max() > -np.inf:
            return weighed - weighed.max(), place
        states, actions, _ = self.problem.mdp.labels
        warnings.warn(
            f"no model that fits the episode so far pays {reward:g} and leads to {states[to]!r} "
            f"after {actions[action]!r} in {states[state]!r}. The policy learns nothing from this "
            "step, and its bound on regret no longer holds.",
            stacklevel=4,
        )
        return evidence, None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mixture(FinitePolicy):
    """Draws one of several deterministic policies at the start of an episode, and follows it.

    Each is a graph of nodes from one of `roots`. A node takes its entry of `actions`, and that
    action's `k`th event leads to the node `follows[first[node] + k]`, or to -1 for none.
    """

    weights: np.ndarray
    roots: np.ndarray
    actions: np.ndarray
    first: np.ndarray
    follows: np.ndarray

    def __repr__(self) -> str:
        return f"Mixture({len(self.roots)} policies, {len(self.actions):,} nodes)"

    def first_memory(self, random: np.random.Generator) -> tuple[int, np.ndarray]:
        return random.choice(self.roots, p=self.weights), np.zeros(self.problem.mdp.models)

    def probabilities(self, memory: Any, step: int, state: int) -> np.ndarray:
        (node, evidence), mdp = memory, self.problem.mdp
        if node >= 0:
            action = self.actions[node]
        else:  # the world is none of the models, so take the least expected loss
            expected = np.exp(evidence) @ self.problem.losses[step, :, state]
            action = (expected - mdp.barrier[state]).argmin()
        return (np.arange(mdp.actions) == action).astype(float)

    def remember(self, memory: Any, state: int, action: int, reward: float, to: int) -> Any:
        node, (evidence, place) = memory[0], self.weigh(memory[1], state, action, reward, to)
        if node < 0 or place is None or self.first[node] == self.first[node + 1]:
            return -1, evidence
        return self.follows[self.first[node] + place], evidence


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PosteriorPolicy(FinitePolicy):
    """A network that sees the posterior over a finite set."""

    weights: Weights

    @functools.cached_property
    def network(self) -> SeesPosterior:
        return SeesPosterior.of(self.problem)

    def first_memory(self, random: np.random.Generator) -> np.ndarray:
        return np.zeros(self.problem.mdp.models)

    def probabilities(self, memory: Any, step: int, state: int) -> np.ndarray:
        evidence = memory.clip(RULED_OUT)[None]
        return softmax(self.network.logits(self.weights, step, np.array([state]), evidence)[0])

    def remember(self, memory: Any, state: int, action: int, reward: float, to: int) -> Any:
        return self.weigh(memory, state, action, reward, to)[0]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CountingPolicy(AdaptivePolicy):
    """A network that sees the counts of transitions. States and actions are numbered from 0."""

    network: SeesCounts
    weights: Weights

    @property
    def frame(self) -> Frame:
        states, actions, horizon = self.network
        return Frame(Labels.numbered(states, actions), np.zeros(states, bool), horizon, None)

    def first_memory(self, random: np.random.Generator) -> np.ndarray:
        return np.zeros((self.network.states, self.network.actions, self.network.states))

    def probabilities(self, memory: Any, step: int, state: int) -> np.ndarray:
        return softmax(self.network.logits(self.weights, step, np.array([state]), memory[None])[0])

    def remember(self, memory: Any, state: int, action: int, reward: float, to: int) -> Any:
        counts = memory.copy()
        counts[state, action, to] += 1
        return counts
