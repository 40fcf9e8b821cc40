"""Opponents who do not adapt, as a set of MDPs for the planners (the thesis's §4.1)."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailwise.errors import InputError, check_whole
from tailwise.games.decision import Batch, batch_of_one
from tailwise.games.game import Game
from tailwise.planning import MDP, from_arrays


def opponents_as_mdps(game: Game, policies: Sequence[Any], player: int, own_type: int = 0) -> MDP:
    """An MDP for each profile of the others' types, weighted by its chance given `own_type`.

    The player's own entry in `policies` is ignored. Plan with `game.start` and `game.discount`;
    a one-shot game has one state and a discount of 0.
    """
    check_whole("player", player, 0, game.players - 1)
    check_whole("own_type", own_type, 0, game.types[int(player)] - 1)
    player, own_type = int(player), int(own_type)
    if len(policies) != game.players:
        raise InputError(f"got {len(policies)} policies. Give {game.players}, None for your own.")
    batch, names = Batch([game]), game.names
    others, fixed = [other for other in range(game.players) if other != player], batch.uniform()
    for other in others:
        fixed[other] = batch_of_one(game.checked_policy(other, policies[other]))
    decision = batch.decision(player, fixed)
    rewards = decision.rewards[own_type]
    moves = np.ones((*rewards.shape, 1)) if decision.transitions is None else decision.transitions
    models = from_arrays(
        moves[..., 0],
        rewards[..., 0],
        states=names.states,
        actions=names.actions[player],
        weights=decision.beliefs[own_type, :, 0],
    )
    profiles = tuple(map(", ".join, itertools.product(*(names.types[other] for other in others))))
    return dataclasses.replace(models, labels=models.labels._replace(models=profiles))
