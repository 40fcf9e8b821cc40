"""A count or a seed may be written as a float, such as 1e3, wherever it is checked."""

import numpy as np
import pytest
from small_mdps import as_sparse, random_arrays

import tailwise
from tailwise import InputError, beliefs, games, minimax, planning

MDP = as_sparse(*random_arrays(0))
POLICY = planning.stationary_policy(MDP, [0, 1, 0], 0.5, horizon=3)
BELIEF = beliefs.TabularBelief.prior(3, 2)
LOG = planning.Log(*np.array([[0, 1], [0, 0], [1, 2], [1, 0]]), planning.Labels.numbered(2, 1))


def first_action(seed):
    problem = minimax.Problem.of(as_sparse(*random_arrays(0, models=(2,))), horizon=1)
    return minimax.bayes_optimal(problem)[0].begin(seed=seed).act()


CALLS = {
    "episodes": lambda n: planning.simulate(MDP, POLICY, n),
    "simulation's seed": lambda n: planning.simulate(MDP, POLICY, 5, seed=n),
    "bins": lambda n: planning.return_distribution(MDP, POLICY, bins=n),
    "horizon": lambda n: planning.best_policy(MDP, 1, n, risk="cvar:0.5").value,
    "draws": lambda n: beliefs.value_distribution(BELIEF, [0, 1, 0], 0.5, draws=n),
    "draws' seed": lambda n: beliefs.value_distribution(BELIEF, [0, 1, 0], 0.5, draws=2, seed=n),
    "plan's seed": lambda n: tailwise.plan(LOG, 0.5, seed=n).value,
    "episode's seed": first_action,
    "player": lambda n: games.opponents_as_mdps(games.merging(), [[[1, 0]], None], n, n).rewards,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_whole_float_is_that_number_and_any_other_is_refused(call):
    np.testing.assert_array_equal(call(1.0), call(1))
    for wrong in (-1, 1.5):
        with pytest.raises(InputError, match="whole number"):
            call(wrong)
