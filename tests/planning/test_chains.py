"""The values of many large, sparse chains at once."""

import numpy as np
import pytest
from scipy.sparse import linalg

from tailwise import InputError, planning
from tailwise.beliefs import LogBelief
from tailwise.planning import chains


def ring_draws(rows, states=400, draws=6):
    """From the posterior of a ring whose last state leads to an end. The more rows there are for
    each state, the fainter the prior's links across the ring."""
    state = np.arange(states).repeat(rows)
    labels = planning.Labels.numbered(states + 1, 1)
    log = planning.Log(state, 0 * state, np.sin(state / 50), state + 1, labels)
    return LogBelief.of(log).sample(np.random.default_rng(0), draws)


def dense_values(chain, discount):
    system = np.eye(chain.states) - discount * chain.to_dense()[:, :, 0]
    return np.linalg.solve(system, chain.rewards)[..., 0]


@pytest.mark.parametrize("tolerance", [0, 0.01])
def test_groups_of_models_are_each_solved_within_the_tolerance(monkeypatch, tolerance):
    monkeypatch.setattr(chains, "KRYLOV_ENTRIES", 9000)
    monkeypatch.setattr(linalg, "splu", None)
    chain = ring_draws(rows=2)
    chain.rewards[1] = 0  # solved from the start, beside others that are not
    found = chains.chain_values(chain, 0.95, tolerance)
    np.testing.assert_allclose(found, dense_values(chain, 0.95), rtol=0, atol=tolerance or 1e-10)


def test_faint_links_do_not_fill_in_the_factors_of_a_slow_chain(monkeypatch):
    made, factorise = [], linalg.splu
    monkeypatch.setattr(linalg, "splu", lambda matrix: made.append(factorise(matrix)) or made[-1])
    chain = ring_draws(rows=500)
    found = chains.chain_values(chain, 0.9999)
    np.testing.assert_allclose(found, dense_values(chain, 0.9999), rtol=0, atol=1e-8)
    assert 0 < sum(factors.nnz for factors in made) < 20 * found.size


def test_an_end_too_rare_for_float64_is_refused():
    mdp = planning.from_arrays([[[1, 1e-20]], [[0, 0]]], [[1], [0]])
    with pytest.raises(InputError, match="too small"):
        planning.evaluate_policy(mdp, [0, 0], 1)
