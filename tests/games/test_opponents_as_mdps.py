"""Stationary opponents reduce to a weighted set of MDPs."""

import numpy as np
import pytest
from game_oracle import utilities

from tailwise.games import merging, opponents_as_mdps
from tailwise.planning import best_policy, evaluate_policy
from tailwise.studies.instances import random_game


def test_each_mdp_gives_the_utility_of_its_profile():
    game, random = random_game(0, (2, 2, 3), (2, 3, 2), states=4), np.random.default_rng(0)
    shapes = map(game.policy_shape, range(3))
    policies = [random.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]
    models = opponents_as_mdps(game, policies, player=1, own_type=1)
    values = evaluate_policy(models, policies[1][1], game.discount)[:, game.start]
    np.testing.assert_allclose(values, utilities(game, policies)[1, :, 1].ravel())
    np.testing.assert_allclose(models.masses, game.prior[:, 1].ravel() / game.prior[:, 1].sum())


@pytest.mark.parametrize(("risk", "value"), [("mean", -0.8), ("cvar:0.1", -4)])
def test_the_planners_answer_the_other_driver(risk, value):
    models = opponents_as_mdps(merging(), [None, [[0, 1], [1, 0], [0, 1]]], player=0)
    assert models.labels.models == ("courteous", "distracted", "aggressive")
    assert best_policy(models, 0.0, epistemic_risk=risk).value == pytest.approx(value)
