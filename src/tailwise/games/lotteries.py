"""Equilibria in which each type privately draws a stationary policy before play.

Against hidden types, utility is not concave in a stationary policy, so a game with states may have
no stationary equilibrium. It is linear in the chances of a draw, so under concave measures one of
those always exists. It is found by double oracle: solve the one-shot game whose actions are a pool
of policies, and add each player's best answer to the pool.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from tailwise.games.assessing import Assessment, assess
from tailwise.games.decision import Batch, Decision, Policies, batch_of_one, by_profile
from tailwise.games.game import Game
from tailwise.games.path import FAINT_TILT, follow_path
from tailwise.games.responses import best_response
from tailwise.games.weights import blurred
from tailwise.risk import Mean

MOST_ROUNDS, MOST_STEPS = 30, 1000
MOST_NUMBERS = 10_000_000
DIGITS = 7
NEGLIGIBLE = 10.0**-DIGITS


class Draw(NamedTuple):
    chance: float
    policy: np.ndarray
    """(state, action)"""


class Lottery(NamedTuple):
    draws: list[list[list[Draw]]]
    """For each player and type."""
    values: np.ndarray
    exploitability: float
    """A lower bound, over other lotteries of stationary policies."""

    def summary(self) -> dict[str, Any]:
        draws = [
            [[{"chance": c, "policy": p.tolist()} for c, p in of_type] for of_type in of_player]
            for of_player in self.draws
        ]
        return self._asdict() | {"draws": draws, "values": self.values.tolist()}


def find_lottery(start: Assessment, tolerance: float, coldest: float) -> Lottery | None:
    """None if no equilibrium is found before the pools grow too large."""
    game, risks, batch = start.game, start.risks, Batch([start.game])
    allowed, random = tolerance * game.stakes, np.random.default_rng(0)
    pairs = zip(start.policies, start.deviations, strict=True)
    pools = [np.concatenate([batch_of_one(policy) for policy in pair], -1) for pair in pairs]
    for size in range(2, MOST_ROUNDS):
        each = game.rewards[0].size + game.prior.size * game.states**2 * max(game.actions)
        if (size + 1) ** game.players * each > MOST_NUMBERS:
            break
        pooled = _pooled_game(game, batch, pools)
        tilt = random.normal(0, FAINT_TILT, size * sum(game.types))
        chances, temperature, _ = follow_path(pooled, risks, tilt, coldest, MOST_STEPS)
        answers, gains = [], []
        for player, risk in enumerate(risks):
            decision = Batch([pooled]).decision(player, chances)
            utilities = by_profile(decision.play(chances[player]).utilities)
            blur = temperature * pooled.payoff_ranges[[player]]
            tail = blurred(risk, decision.masses)(utilities, blur).clip(0)
            tail = (tail + temperature * decision.masses) / (tail.sum() + temperature)
            facing = _against_draws(batch, player, pools, chances, tail)
            answer = best_response(facing, Mean(), pools[player][..., -1:], game.stakes[player])
            answers.append(answer.policy)
            gains.append(answer.value - (tail * utilities).sum())
        pools = [np.concatenate(pair, -1) for pair in zip(pools, answers, strict=True)]
        if np.all(gains <= allowed):
            padded = [np.pad(chance[:, 0, :, 0], [(0, 0), (0, 1)]) for chance in chances]
            found = assess(_pooled_game(game, batch, pools), padded, risks)
            if np.any(found.gains > allowed):
                break
            draws = [_draws(*pair) for pair in zip(pools, padded, strict=True)]
            return Lottery(draws, found.values, found.exploitability)
    return None


def _combinations(pools: Policies) -> Policies:
    """Every way to take a policy from each pool, as a batch."""
    picks = np.indices([pool.shape[-1] for pool in pools]).reshape(len(pools), -1)
    return [pool[..., pick] for pool, pick in zip(pools, picks, strict=True)]


def _pooled_game(game: Game, batch: Batch, pools: Policies) -> Game:
    policies, sizes = _combinations(pools), [pool.shape[-1] for pool in pools]
    tables = [
        batch.in_order(player, batch.decision(player, policies).play(policy).utilities)
        for player, policy in enumerate(policies)
    ]
    pooled = Game(game.prior, np.reshape(tables, (game.players, *game.types, *sizes)))
    pooled.stakes = game.stakes / (1 - game.discount)  # gaps between like policies say nothing
    return pooled


def _against_draws(
    batch: Batch, player: int, pools: Policies, chances: Policies, tail: np.ndarray
) -> Decision:
    """The others' draws are as hidden as their types, so they join them on one axis."""
    only_theirs = [pool[..., :1] if i == player else pool for i, pool in enumerate(pools)]
    decision = batch.decision(player, _combinations(only_theirs))
    assert decision.transitions is not None
    theirs: np.ndarray = np.ones((1, 1))
    for chance in chances[:player] + chances[player + 1 :]:
        theirs = np.kron(theirs, chance[:, 0, :, 0])
    prior = tail.reshape(decision.prior.shape) * theirs
    others, draws = np.nonzero(prior.max(0) > NEGLIGIBLE * prior.max())
    return dataclasses.replace(
        decision,
        prior=prior[:, others, draws, None],
        rewards=decision.rewards[:, others, :, :, draws].swapaxes(0, 1)[..., None],
        transitions=decision.transitions[others, :, :, :, draws][..., None],
    )


def _draws(pool: np.ndarray, chances: np.ndarray) -> list[list[Draw]]:
    """Each type's distinct policies that are ever drawn."""
    found = []
    for policies, its_chances in zip(np.moveaxis(pool, -1, 1), chances, strict=True):
        rounded = policies.round(DIGITS)
        _, firsts, groups = np.unique(rounded, return_index=True, return_inverse=True, axis=0)
        merged = map(Draw, np.bincount(groups, its_chances).tolist(), policies[firsts])
        found.append([draw for draw in merged if draw.chance > NEGLIGIBLE])
    return found
