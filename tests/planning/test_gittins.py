import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from tailwise import InputError
from tailwise.planning.gittins import gittins_index, gittins_table

WORTH = st.floats(-2, 3).map(lambda power: 10**power)


def fair_retirement(successes, failures, discount, depth=30):
    """The safe rate at which pulling and retiring are worth the same, by plain recursion."""

    def advantage(rate):
        @functools.cache
        def pull(wins, losses):
            chance = (successes + wins) / (successes + failures + wins + losses)
            if wins + losses == depth:
                return chance / (1 - discount)
            won, lost = (
                max(rate / (1 - discount), pull(*after))
                for after in ((wins + 1, losses), (wins, losses + 1))
            )
            return chance * (1 + discount * won) + (1 - chance) * discount * lost

        return pull(0, 0) - rate / (1 - discount)

    return brentq(advantage, 0, 1, xtol=1e-10)


@settings(max_examples=10)
@given(WORTH, WORTH, st.floats(0, 0.6))
def test_the_index_is_the_fair_rate_of_retirement(successes, failures, discount):
    truth = fair_retirement(successes, failures, discount)
    assert gittins_index(successes, failures, discount) == pytest.approx(truth, abs=1e-6)


def test_arms_broadcast_and_less_evidence_is_worth_more():
    worth, chance = np.geomspace(0.1, 1000, 20)[:, None], np.linspace(0.05, 0.95, 15)
    index = gittins_index(worth * chance, worth * (1 - chance), 0.8)
    assert (np.diff(index, axis=0) < 0).all()
    assert (np.diff(index, axis=1) > 0).all()
    assert ((chance < index) & (index < 1)).all()
    assert gittins_index([], 1, 0.8).shape == (0,)


@settings(max_examples=10)
@given(WORTH, WORTH)
def test_the_table_agrees_with_single_indices(successes, failures):
    table = gittins_table(successes, failures, 0.8, pulls=6)
    wins, losses = np.nonzero(np.isfinite(table))
    shortfall = gittins_index(successes + wins, failures + losses, 0.8) - table[wins, losses]
    assert len(wins) == 28
    assert -1e-6 < shortfall.min() <= shortfall.max() < 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 1, 0.9), "add 1 to each count"),
        ((1, np.nan, 0.9), "positive and finite"),
        (([1, 2], [1, 2, 3], 0.9), "one shape"),
        ((1, 1, 1), "discount must be"),
        ((1, 1, "high"), "discount must be"),
        ((np.ones(1000), 1, 0.999), "Lower the discount"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        gittins_index(*arguments)
