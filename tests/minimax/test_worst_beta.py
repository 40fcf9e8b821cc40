import functools

import numpy as np
import pytest
from scipy import integrate, stats

from tailwise import InputError, minimax


def regret_by_joint_induction(priors, discount, depth):
    @functools.cache
    def value(beliefs, left):
        best = 0.0
        for arm, (wins, losses) in enumerate(beliefs):
            chance = wins / (wins + losses)
            if left:
                won, lost = (
                    value((*beliefs[:arm], after, *beliefs[arm + 1 :]), left - 1)
                    for after in ((wins + 1, losses), (wins, losses + 1))
                )
                best = max(best, chance + discount * (chance * won + (1 - chance) * lost))
            else:
                best = max(best, chance / (1 - discount))
        return best

    above, _ = integrate.quad(lambda x: 1 - stats.beta.cdf(x, *np.transpose(priors)).prod(), 0, 1)
    return above / (1 - discount) - value(tuple(priors), depth)


@pytest.mark.parametrize(
    ("priors", "discount", "depth"),
    [([(0.75, 0.75)] * 2, 0.75, 24), ([(1, 1), (2, 4)], 0.7, 20), ([(0.5, 1)] * 3, 0.4, 9)],
)
def test_regret_matches_induction_over_all_the_arms_at_once(priors, discount, depth):
    truth = regret_by_joint_induction(priors, discount, depth)
    assert minimax.bandit_regret(priors, discount) == pytest.approx(truth, abs=3e-4)


def test_no_prior_on_a_grid_is_worse_than_the_worst():
    worst = minimax.worst_beta_prior(2, 0.7)
    sizes = (0.1, 0.4, 0.8, 2)
    grid = [minimax.bandit_regret([(a, b)] * 2, 0.7) for a in sizes for b in sizes]
    assert max(grid) <= worst.regret < max(grid) + 0.01


@pytest.mark.parametrize(
    ("priors", "discount", "message"),
    [
        ([1, 1], 0.9, "for each arm"),
        ([(0, 1)], 0.9, "positive"),
        ([(1, 1)], 1, "discount"),
        ([(1, 1)], None, "discount"),
    ],
)
def test_bad_priors_are_refused(priors, discount, message):
    with pytest.raises(InputError, match=message):
        minimax.bandit_regret(priors, discount)
