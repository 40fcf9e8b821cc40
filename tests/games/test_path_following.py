"""The default method finds equilibria."""

import dataclasses

import numpy as np
import pytest
from game_oracle import cvar_gain, utilities

from tailwise import solve_game
from tailwise.games import Game
from tailwise.games.complex_step import linearise
from tailwise.games.path import Homotopy
from tailwise.games.weights import blurred, weights
from tailwise.risk import RiskMeasure, parse_risk
from tailwise.studies.instances import random_game

GO, YIELD = [1, 0], [0, 1]
CONCAVE = ["worst", "evar:0.6", "wang:0.2", "entropic:5", "mean-std:3", "distortion:0,0.7,0.9,1"]


@dataclasses.dataclass(frozen=True)
class MeanVariance(RiskMeasure):
    name = "mean-variance"

    def score(self, values, masses):
        centre = (masses * values).sum(0)
        return centre - (masses * (values - centre) ** 2).sum(0)


MEASURES = [
    *map(parse_risk, [*CONCAVE, "cvar:0.3", "optimistic-cvar:0.3", "var:0.4"]),
    MeanVariance(),
]


@pytest.mark.parametrize("level", [1, 0.25])
@pytest.mark.parametrize("seed", range(6))
def test_random_games_are_solved_by_an_independent_measure(seed, level):
    game = random_game(seed)
    found = solve_game(game, f"cvar:{level}")
    assert (found.status, found.exact) == ("converged", True)
    assert max(cvar_gain(game, found.policies, player, level) for player in range(2)) < 1e-4


def test_three_players_each_with_their_own_risk_and_unit():
    base, levels, units = random_game(3, (2, 3, 2), (3, 2, 3)), (0.1, 1, 0.5), [1e6, 1, 1e-6]
    game = Game(base.prior, [unit * (r - 7) for unit, r in zip(units, base.rewards, strict=True)])
    found = solve_game(game, [f"cvar:{level}" for level in levels])
    assert max(cvar_gain(base, found.policies, *pair) for pair in enumerate(levels)) < 1e-4
    assert found.status == "converged"


@pytest.mark.parametrize("risk", [*CONCAVE, "var:0.3", MeanVariance()], ids=str)
def test_other_measures(risk):
    found = solve_game(random_game(1, (2, 2), (3, 3)), risk)
    assert found.relative_exploitability < 1e-4
    assert found.exact == isinstance(risk, str)


@pytest.mark.parametrize("risk", MEASURES, ids=str)
def test_weights_are_the_gradient_of_the_measure(risk):
    values, masses = np.array([0.3, 0.9, -5, 0.1, 0.6]), np.array([0.2, 0.35, 0, 0.15, 0.3])
    truth = (risk(values + 1e-7 * np.eye(5), masses) - risk(values, masses)) / 1e-7
    values, masses = values[:, None], masses[:, None]
    np.testing.assert_allclose(weights(risk, values, masses)[:, 0], truth, atol=1e-4)
    smooth = blurred(risk, masses)(values, np.array([1e-4]))
    np.testing.assert_allclose(smooth[:, 0], truth, atol=1e-3)


@pytest.mark.parametrize("risk", MEASURES, ids=str)
def test_the_jacobian_matches_differences(risk):
    point = np.random.default_rng(0).normal(size=17)
    homotopy = Homotopy(random_game(0, (2, 2), (2, 2), states=2), [risk] * 2, np.ones(16))
    above, below = (
        np.array(
            [linearise(homotopy.errors, point + move, 17)[0] for move in step * np.eye(17)[::4]]
        )
        for step in (1e-4, -1e-4)
    )
    jacobian = linearise(homotopy.errors, point, at_once=5)[1]
    np.testing.assert_allclose(jacobian[:, ::4], (above - below).T / 2e-4, atol=1e-4)


def test_a_zero_sum_game_has_its_known_value():
    table = np.array([[2, -1], [-1, 1]])
    found = solve_game(Game.from_payoffs(table, -table))
    np.testing.assert_allclose(found.policies, [[[0.4, 0.6]]] * 2, atol=1e-4)
    assert found.values == pytest.approx([0.2, -0.2], abs=1e-6)


@pytest.mark.parametrize("discount", [0, 0.9, 0.99])
def test_a_stochastic_game_has_no_profitable_pure_deviation(discount):
    game = random_game(5, (1, 1), (2, 2), states=3, discount=discount)
    found = solve_game(game)
    assert (found.status, found.exact) == ("converged", True)
    for player, *actions in np.ndindex(2, 2, 2, 2):
        policies = list(found.policies)
        policies[player] = np.eye(2)[None, actions]
        assert utilities(game, policies)[player].item() < found.values[player] + 1e-4


def test_with_states_and_hidden_types_the_verdict_admits_a_lower_bound():
    found = solve_game(random_game(1, (2, 2), (2, 2), states=2), "cvar:0.25")
    assert (found.status, found.exact) == ("converged", False)
    assert "only a lower bound" in found.verdict


def test_a_game_with_no_equilibrium_is_reported():
    # Each of the optimist's actions pays against one type only, so mixing is strictly worse than
    # the better of them. Yet the other player's answer to either one makes it the worse.
    optimist = [[[2, 1], [0, 0]], [[0, 0], [1, 2]]]
    other = [[[0, 1], [1, 0]]] * 2
    game = Game([[0.5, 0.5]], [[optimist], [other]])
    found = solve_game(game, ["optimistic-cvar:0.5", "mean"])
    assert found.status == "stopped-short"
    assert "there may be none" in found.verdict


def test_too_few_iterations_are_reported():
    found = solve_game(random_game(0), iterations=2)
    assert "path-following stopped short after 2 iterations" in found.verdict


@pytest.mark.parametrize(
    ("risk", "merging_car", "aggressive"),
    [("mean", GO, YIELD), ("cvar:0.25", GO, YIELD), ("cvar:0.1", YIELD, GO)],
)
def test_risk_aversion_changes_who_yields(risk, merging_car, aggressive):
    found = solve_game("merging", [risk, "mean"])
    np.testing.assert_allclose(found.policies[0], [merging_car], atol=1e-3)
    np.testing.assert_allclose(found.policies[1], [YIELD, GO, aggressive], atol=1e-3)


def with_a_crash(penalty):
    """The zero-sum game above, with a third action that ruins both players."""
    table, crash = np.array([[2, -1], [-1, 1]]), [[-penalty] * 2]
    return Game.from_payoffs(np.vstack([table, crash]), np.vstack([-table, crash]))


@pytest.mark.parametrize("penalty", [1e3, 1e6, 1e9])
def test_a_large_penalty_does_not_hide_the_other_choices(penalty):
    found = solve_game(with_a_crash(penalty))
    np.testing.assert_allclose(found.policies[0], [[0.4, 0.6, 0]], atol=1e-3)
    assert found.status == "converged"
    assert solve_game(with_a_crash(penalty), method="best-response").status == "cycled"


def test_the_rewards_of_a_type_that_never_occurs_change_nothing():
    table = np.array([[2, -1], [-1, 1]])
    never = 1e7 * np.random.default_rng(0).random((4, 2, 2))
    rewards = np.concatenate([[table], never])[:, None]
    found = solve_game(Game(np.eye(5)[:, :1], [rewards, -rewards]), "cvar:0.5")
    assert found.game.stakes.tolist() == [3, 3]
    np.testing.assert_allclose(found.policies[1], [[0.4, 0.6]], atol=1e-4)
