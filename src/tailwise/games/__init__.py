"""Bayesian games whose players are sensitive to risk over types, and their solvers."""

from tailwise.games.assessing import Assessment, assess
from tailwise.games.game import Game
from tailwise.games.lotteries import Lottery
from tailwise.games.mdps import opponents_as_mdps
from tailwise.games.merging import merging
from tailwise.games.reading import read_game
from tailwise.games.solving import Solution, solve_games

__all__ = [
    "Assessment",
    "Game",
    "Lottery",
    "Solution",
    "assess",
    "merging",
    "opponents_as_mdps",
    "read_game",
    "solve_games",
]
