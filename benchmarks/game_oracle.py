"""Slow, plain answers about games, that share no code with the solvers."""

import itertools
import math

import numpy as np
from scipy.optimize import linprog


def utilities(game, policies):
    """(player, t1, .., tN), by summing over every joint action."""
    policies = [np.reshape(p, (len(p), game.states, -1)) for p in policies]
    rewards = game.rewards.reshape(game.players, *game.types, game.states, *game.actions)
    found = np.zeros((game.players, *game.types))
    for types in np.ndindex(game.types):
        paid, moves = np.zeros((game.states, game.players)), np.zeros((game.states, game.states))
        for state, *actions in np.ndindex(game.states, *game.actions):
            chance = math.prod(policies[i][types[i], state, a] for i, a in enumerate(actions))
            paid[state] += chance * rewards[:, *types, state, *actions]
            if game.transitions is not None:
                moves[state] += chance * game.transitions[state, *actions]
        bellman = np.eye(game.states) - game.discount * moves
        found[:, *types] = np.linalg.solve(bellman, paid)[game.start]
    return found


def cvar_gain(game, policies, player, level):
    """What a player of a one-shot game gains by deviating; a level of 1 is the mean.

    This is the dual of the solver's programme: an adversary picks the weights of the profiles,
    and each type then takes its best action.
    """
    types, prior = game.types[player], game.prior.ravel()
    own = np.indices(game.types)[player].ravel()
    rows = []
    for kind, pure in itertools.product(range(types), np.eye(game.actions[player])):
        deviated = [*policies[:player], np.tile(pure, (types, 1)), *policies[player + 1 :]]
        paid = utilities(game, deviated)[player].ravel()
        rows.append(np.r_[paid * (own == kind), -np.eye(types)[kind]])
    weights = [(0, mass / level) for mass in prior]
    choosing = np.r_[np.zeros(len(prior)), np.ones(types)]
    bounds = weights + [(None, None)] * types
    best = linprog(choosing, rows, np.zeros(len(rows)), [1 - choosing], [1], bounds)
    now = utilities(game, policies)[player].ravel()
    return best.fun - linprog(now, A_eq=[np.ones(len(prior))], b_eq=[1], bounds=weights).fun
