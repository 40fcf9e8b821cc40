import tracemalloc

import gymnasium
import numpy as np
import pytest
from scipy import sparse
from small_mdps import as_sparse, from_rows, random_arrays

from tailwise import InputError, planning

P, R = random_arrays(0)


def test_every_way_to_build_gives_the_same_mdp():
    expected = (P * R).sum(axis=-1)
    for mdp in (
        planning.from_arrays(P, R),
        planning.from_arrays(np.asfortranarray(P), expected.tolist()),
        planning.from_arrays(sparse.coo_matrix(P.reshape(6, 3)), expected),
        as_sparse(P, R),
        planning.stack([as_sparse(*random_arrays(1)), planning.from_arrays(P, R)])[-1],
    ):
        np.testing.assert_allclose(mdp.to_dense(), P)
        np.testing.assert_allclose(mdp.rewards, expected)


@pytest.mark.parametrize("build", [planning.from_arrays, as_sparse])
def test_the_mean_mdp_uses_the_weights(build):
    transitions, rewards = random_arrays(0, models=(2,))
    mean = planning.weighted(build(transitions, rewards), {1: 3, 0: 1}).averaged()
    np.testing.assert_allclose(mean.to_dense(), (transitions[0] + 3 * transitions[1]) / 4)


def test_a_listing_rebuilds_the_set_without_the_actions_that_are_not_offered():
    allowed = [[1, 0], [0, 0], [1, 1]]
    models = planning.from_arrays(*random_arrays(0, models=(2,)), allowed=allowed)
    rebuilt = planning.from_outcomes(**models.listing()._asdict())
    assert rebuilt.allowed.tolist() == allowed
    np.testing.assert_allclose(rebuilt.to_dense(), models.transitions)
    np.testing.assert_allclose(rebuilt.rewards, models.rewards)


def test_what_is_not_allowed_is_ignored_and_the_callers_arrays_are_untouched():
    given = sparse.csr_array([[0.3333, 0.6666], [9, 9], [0, 1], [0, 1]])
    mdp = planning.from_arrays(given, [[1, np.nan], [0, 2]], allowed=[[1, 0], [1, 1]])
    assert planning.optimum(mdp, 0.5).values == pytest.approx([2.8, 4])
    assert (given[0, 0], given[1, 0]) == (0.3333, 9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: planning.from_arrays(P.transpose(1, 0, 2), R), "axes"),
        (lambda: planning.from_arrays(P, R[0]), "rewards must have the shape"),
        (lambda: planning.from_arrays(P * 0.9, R, states="abc"), "state 'a', action '0' total 0.9"),
        (lambda: planning.from_arrays(P * np.nan, R), "finite"),
        (lambda: planning.from_arrays([[[2, -1]]] * 2, [[0]] * 2), "at least 0"),
        (lambda: planning.from_arrays(P, R + np.inf), "rewards must be finite"),
        (lambda: planning.from_arrays(P, R, states="aab"), "3 different labels"),
        (lambda: planning.from_arrays([P, P], [R, R], weights=[1, -1]), "weights"),
        (lambda: from_rows((0.5, 0, 0, 1, 0)), "indices"),
        (lambda: from_rows((10**6, 10**6, 0, 1, 0)), "limit is 50,000,000"),
        (lambda: planning.from_arrays(P, np.ma.masked_less(R, 0)), "masked"),
        (lambda: planning.from_arrays([[[1]]], [[10**400]]), "array of numbers"),
        (lambda: planning.stack([as_sparse(P, R)] * 3)[::2], "cannot have a step"),
        (lambda: planning.from_arrays(P, R)[0], "single one"),
        (lambda: planning.from_arrays(P, R).averaged(), "single one"),
        (lambda: planning.from_gymnasium("CartPole-v1"), "no table"),
    ],
)
def test_bad_arrays_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_memory_follows_the_transitions():
    states = np.arange(100_000)
    tracemalloc.start()
    to = np.append(np.minimum(states + 1, states[-1]), 0 * states)
    mdp = planning.from_outcomes(np.tile(states, 2), 0 * to, to, 0 * to + 0.5, 0 * to + 1)
    values = planning.optimum(mdp, 0.99).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(values, 100)
    assert peak < 60e6


def test_a_gymnasium_table_predicts_its_own_environment():
    env = gymnasium.make("FrozenLake-v1")
    found = planning.best_policy(planning.from_gymnasium(env), 1, horizon=100)
    wins = 0
    for seed in range(400):
        (state, _), step, over = env.reset(seed=seed), 0, False
        while not over:
            state, reward, *ends, _ = env.step(int(found.policy.act(state, step)))
            wins, step, over = wins + reward, step + 1, any(ends)
    assert wins / 400 == pytest.approx(found.value, abs=0.06)
