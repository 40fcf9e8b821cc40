"""Best response, fictitious play and dual ascent; and awkward games under every method."""

import numpy as np
import pytest

from tailwise import solve_game
from tailwise.games import Game, solve_games
from tailwise.games.solving import ITERATIONS, LEARNERS
from tailwise.studies.instances import random_game

PENNIES = Game.from_payoffs([[1, -1], [-1, 1]], [[-1, 1], [1, -1]])
DILEMMA = Game.from_payoffs([[3, 0], [5, 1]], [[3, 5], [0, 1]])
SHAPLEY = Game.from_payoffs(np.eye(3), np.roll(np.eye(3), 1, axis=1))
AWKWARD = {
    "all zeros": Game(np.full((2, 2), 0.25), np.zeros((2, 2, 2, 2, 2))),
    "a type of probability 0": Game([[1], [0]], np.repeat(DILEMMA.rewards, 2, axis=1)),
    "duplicated and dominated actions": Game(
        [[0.5], [0.5]], np.repeat(DILEMMA.rewards, 2, axis=1)[..., [0, 1, 1], :]
    ),
}


def test_best_response_cycles_in_matching_pennies_and_says_so():
    found = solve_game(PENNIES, method="best-response")
    assert (found.status, found.exploitability) == ("cycled", 2)
    assert "best-response cycled" in found.verdict


def test_fictitious_play_averages_behaviour_towards_the_mixed_equilibrium():
    found = solve_game(PENNIES, method="fictitious-play", iterations=2000)
    np.testing.assert_allclose(found.policies, 0.5, atol=0.03)
    assert found.status == "stopped-short"


def test_fictitious_play_cycles_in_shapleys_game():
    assert solve_game(SHAPLEY, method="fictitious-play", iterations=3000).status == "cycled"


def test_dual_ascent_finds_welfare_and_admits_that_it_is_no_equilibrium():
    found = solve_game(DILEMMA, method="dual-ascent", iterations=100)
    assert (found.welfare, found.exploitability) == pytest.approx((6, 2), abs=1e-3)
    assert "seeks welfare" in found.verdict


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize(("risk", "chance"), [("mean", 1), ("cvar:0.5", 0.25)])
def test_a_risk_averse_player_hedges(method, risk, chance):
    bets = [[[3], [0]], [[0], [1]]]
    game = Game([[0.5, 0.5]], [[bets], np.zeros((1, 2, 2, 1))])
    found = solve_game(game, risk, method=method, iterations=60)
    assert found.policies[0][0, 0] == pytest.approx(chance, abs=0.01)


@pytest.mark.parametrize("method", LEARNERS)
def test_games_solved_together_come_out_as_they_do_alone(method):
    games = [random_game(0, (2, 1), (2, 3), 2, discount=0.5), random_game(1, (2, 1), (2, 3), 2)]
    together = solve_games(games, "cvar:0.5", method=method, iterations=4)[1]
    alone = solve_game(games[1], "cvar:0.5", method=method, iterations=4)
    np.testing.assert_allclose(together.utilities, alone.utilities, atol=1e-6)


@pytest.mark.parametrize("method", ITERATIONS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_games_give_valid_policies(name, method):
    few = 20 if method in LEARNERS else None
    found = solve_game(AWKWARD[name], ["cvar:0.25", "evar:0.7"], method=method, iterations=few)
    for policy in found.policies:
        np.testing.assert_allclose(policy.clip(0).sum(-1), 1)
    assert found.status == "converged" or (method == "dual-ascent" and found.welfare > 2)
