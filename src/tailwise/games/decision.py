"""What one player faces while the others keep their policies, and its exact utilities.

The last axis of every array is a batch: of games, of starting points or of directions. A policy
is (type, state, action, batch), with one state in a one-shot game.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailwise.games.complex_step import at_point
from tailwise.games.game import Game

Policies = list[np.ndarray]
PLAN_PRODUCTS_FROM = 100_000
"""Above about this many multiplications, `einsum` repays the time spent planning a call of BLAS."""


class Outcome(NamedTuple):
    """A policy's results for each of the player's own types and each profile of the others'."""

    utilities: np.ndarray
    """(own, others, batch)"""
    visits: np.ndarray
    """(own, others, state, batch), discounted"""
    advantages: np.ndarray
    """(own, others, state, action, batch)"""

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """The advantages, summed over the others' types by `weights` (own, others, state)."""
        return (weights[:, :, :, None] * self.advantages).sum(1)


@dataclasses.dataclass(frozen=True)
class Decision:
    """An MDP for each profile of types. The player knows only their own part of the profile."""

    prior: np.ndarray
    """(own, others, batch)"""
    rewards: np.ndarray
    """(own, others, state, action, batch)"""
    transitions: np.ndarray | None
    """(others, state, action, next state, batch)"""
    start: np.ndarray
    """(state, batch)"""
    discount: np.ndarray

    @property
    def masses(self) -> np.ndarray:
        return by_profile(self.prior)

    @property
    def beliefs(self) -> np.ndarray:
        """The prior, but a type that never occurs expects the others' types at their own rates."""
        return np.where(self.prior.any(1, keepdims=True), self.prior, self.prior.sum(0))

    def play(self, policy: np.ndarray) -> Outcome:
        rewards = (self.rewards * policy[:, None]).sum(3)
        if self.transitions is None:
            advantages = self.rewards - rewards[:, :, :, None]
            return Outcome(rewards[:, :, 0], np.ones((1, 1, 1, 1)), advantages)

        moves = np.einsum("osanb,tsab->tosnb", self.transitions, self.discount * policy)
        stacked = np.moveaxis(at_point(moves), -1, 0)
        inverse = np.moveaxis(np.linalg.inv(np.eye(len(self.start)) - stacked), 0, -1)
        values = _solve("tosnb,tonb->tosb", inverse, moves, rewards)
        start = np.broadcast_to(self.start, values.shape)
        visits = _solve("tosnb,tosb->tonb", inverse, moves, start)
        to_come = np.einsum("osanb,tonb->tosab", self.transitions, self.discount * values)
        advantages = self.rewards + to_come - values[:, :, :, None]
        return Outcome((start * values).sum(2), visits, advantages)


def _solve(product: str, inverse: np.ndarray, moves: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The `x` for which `x = given + moves x`, where `product` says on which side `x` stands."""
    found = np.einsum(product, inverse, given)
    if np.iscomplexobj(moves):
        error = given + np.einsum(product, moves, found) - found
        return found + np.einsum(product, inverse, error)
    return found


def by_profile(array: np.ndarray) -> np.ndarray:
    """(own, others, batch) as (profile, batch), which is how risk measures take outcomes."""
    return array.reshape(-1, array.shape[-1])


class Batch:
    """Games of one shape, side by side."""

    def __init__(self, games: Sequence[Game]) -> None:
        first = games[0]
        self.size, self.players = len(games), first.players
        self.shapes = [
            (first.types[i], first.states, first.actions[i]) for i in range(self.players)
        ]
        self.prior = np.stack([game.prior for game in games], -1)
        self.rewards = np.stack([game.rewards for game in games], -1).reshape(
            self.players, *first.types, first.states, *first.actions, -1
        )
        self.start = 1.0 * np.equal.outer(range(first.states), [game.start for game in games])
        self.discount = np.array([game.discount for game in games])
        moves = [game.transitions for game in games if game.transitions is not None]
        self.transitions = np.stack(moves, -1) if moves else None

    def uniform(self) -> Policies:
        return [np.full((*shape, self.size), 1 / shape[-1]) for shape in self.shapes]

    def in_order(self, player: int, utilities: np.ndarray) -> np.ndarray:
        """A player's (own, others, batch) as (t1, .., tN, batch)."""
        types = [shape[0] for shape in self.shapes]
        return np.moveaxis(utilities.reshape(types.pop(player), *types, -1), 0, player)

    def decision(self, player: int, policies: Policies, payee: int | None = None) -> Decision:
        """What `player` faces, paid in their own rewards or else in those of `payee`."""
        count, (own, states, choices) = self.players, self.shapes[player]
        types, actions = list(range(count)), list(range(count, 2 * count))
        state, after, batch = range(2 * count, 2 * count + 3)
        others = [other for other in types if other != player]

        def averaged(table: np.ndarray, axes: list[int], wanted: list[int]) -> np.ndarray:
            for other in others:
                policy, its_axes = policies[other], [other, state, actions[other], batch]
                left = sorted({*axes, other} - {actions[other]})
                large = table.size // table.shape[-1] * policy.shape[-1] > PLAN_PRODUCTS_FROM
                table, axes = np.einsum(table, axes, policy, its_axes, left, optimize=large), left
            return table.transpose([axes.index(axis) for axis in wanted])

        table, kept = self.rewards[player if payee is None else payee], [state, actions[player]]
        rewards = averaged(table, [*types, state, *actions, batch], [player, *others, *kept, batch])
        prior = self.prior.transpose(player, *others, count).reshape(own, -1, self.size)
        profiles, moves = prior.shape[1], self.transitions
        if moves is not None:
            moves = averaged(moves, [state, *actions, after, batch], [*others, *kept, after, batch])
            moves = moves.reshape(profiles, states, choices, states, -1)
        rewards = rewards.reshape(own, profiles, states, choices, -1)
        return Decision(prior, rewards, moves, self.start, self.discount)


def batch_of_one(policy: np.ndarray) -> np.ndarray:
    """A user's policy, (type, [state,] action), with the axes that it has here."""
    return policy.reshape(len(policy), -1, policy.shape[-1], 1)


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.real.max(2, keepdims=True))
    return odds / odds.sum(2, keepdims=True)


def greedy(scores: np.ndarray) -> np.ndarray:
    """The pure policy that takes the first of the best actions."""
    return 1.0 * (scores.argmax(2, keepdims=True) == np.arange(scores.shape[2])[:, None])
