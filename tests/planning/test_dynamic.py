import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planning import grid_problem
from scipy import sparse
from small_mdps import as_sparse, exact_values, from_rows, random_arrays, stationary_policies

from tailwise import InputError, planning

SEEDS = st.integers(0, 10**6)
BUILDERS = st.sampled_from([planning.from_arrays, as_sparse])


@given(SEEDS, BUILDERS, st.sampled_from([0, 0.5, 0.95, 0.999]), st.sampled_from([0.05, 1]))
def test_solvers_agree_with_trying_every_policy(seed, build, discount, concentration):
    transitions, rewards = random_arrays(seed, models=(2,), concentration=concentration)
    mdp = build(transitions, rewards)
    truth = [
        np.max([exact_values(*model, policy, discount) for policy in stationary_policies(3, 2)], 0)
        for model in zip(transitions, rewards, strict=True)
    ]
    solvers = [planning.optimum, planning.policy_iteration]
    for solver in solvers + [planning.value_iteration] * (discount < 0.99):
        values, actions = solver(mdp, discount)
        np.testing.assert_allclose(values, truth, atol=1e-7)
        np.testing.assert_allclose(
            planning.evaluate_policy(mdp, actions, discount), truth, atol=1e-7
        )


@pytest.mark.parametrize("tolerance", [1, 1e-3, 1e-9])
def test_values_are_within_the_tolerance_in_a_large_set_with_terminal_states(tolerance):
    transitions, rewards = random_arrays(1, 30, 4, (300,), concentration=0.03)
    transitions[:, 7] = transitions[:, 3, :2] = 0
    mdp = planning.from_arrays(transitions, rewards - 3)
    found = planning.optimum(mdp, 0.97, tolerance=tolerance)
    assert np.abs(found.values - planning.policy_iteration(mdp, 0.97).values).max() <= tolerance
    assert (found.actions[:, 3] >= 2).all()


@pytest.mark.parametrize("reach", [2, 3000], ids=["a ring", "well connected"])
def test_large_sparse_chains_satisfy_their_equation(reach):
    rng, rows = np.random.default_rng(0), np.arange(3000).repeat(3)
    to = (rows + rng.integers(1, reach + 1, len(rows))) % 3000
    moves, rewards = sparse.csr_array((np.full(len(rows), 1 / 3), (rows, to))), np.eye(3000, 1)
    values = planning.evaluate_policy(planning.from_arrays(moves, rewards), rows[::3] * 0, 0.9999)
    np.testing.assert_allclose(values, rewards[:, 0] + 0.9999 * moves @ values, atol=1e-10)


@given(SEEDS, BUILDERS)
def test_a_random_policy_and_a_horizon(seed, build):
    transitions, rewards = random_arrays(seed)
    policy, truth = np.random.default_rng(seed).dirichlet([1, 1], 3), np.zeros(3)
    for _ in range(4):
        truth = np.einsum("sa,sat,sat->s", policy, transitions, rewards + 0.9 * truth)
    found = planning.evaluate_policy(build(transitions, rewards), policy, 0.9, horizon=4)
    np.testing.assert_allclose(found, truth, atol=1e-12)


def test_a_horizon_changes_the_last_action():
    found = planning.optimum(from_rows((0, 0, 0, 1, 1), (0, 1, 1, 1, 5)), 1, horizon=3)
    assert (found.values[0], found.actions[:, 0].tolist()) == (7, [0, 0, 1])


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([(0, 0, 0, 1, -1), (0, 1, 0, 0.9, -1), (0, 1, 1, 0.1, -1), (1, 0, 1, 1, 0)], [-10, 0]),
        ([(0, 0, 0, 1, 0), (0, 1, 1, 1, 3)], [3, 0]),
        ([(0, 0, 1, 1, -3), (0, 1, 0, 1, 0)], [0, 0]),
        ([(0, 0, 1, 1, 1), (0, 1, 0, 1, 0), (1, 0, 2, 1, -2)], [0, -2, 0]),
        ([(0, 0, 1, 1, 1), (1, 0, 0, 1, -2), (1, 1, 2, 1, -5)], [-4, -5, 0]),
    ],
    ids=["absorbing goal", "free wait", "resting is best", "a bill comes later", "losing loop"],
)
def test_discount_one(rows, values):
    mdp = from_rows(*rows)
    found = planning.optimum(mdp, 1)
    assert found.values == pytest.approx(values)
    assert planning.evaluate_policy(mdp, found.actions, 1) == pytest.approx(values)


@pytest.mark.parametrize(
    ("name", "state", "value"), [("FrozenLake", 0, 14 / 17), ("CliffWalking", 36, -13)]
)
def test_known_undiscounted_values(name, state, value):
    found = planning.optimum(planning.from_gymnasium(f"{name}-v1"), 1)
    assert found.values[state] == pytest.approx(value)


@pytest.mark.parametrize(
    "rows", [[(0, 0, 0, 1, -1)], [(0, 0, 1, 1, 5), (0, 1, 0, 1, 0.01)]], ids=["loses", "gains"]
)
def test_unbounded_values_are_refused(rows):
    with pytest.raises(InputError, match=r"state '0'.*unbounded"):
        planning.optimum(from_rows(*rows), 1)


@pytest.mark.parametrize("policy", [[1, 0], [-1, 0], [0], [[0.5, 0.5], [0.5, 0.5]], [0.0, 1.0]])
def test_a_policy_must_choose_among_the_actions_on_offer(policy):
    with pytest.raises(InputError, match="policy must"):
        planning.evaluate_policy(from_rows((0, 0, 1, 1, 0), (1, 1, 0, 1, 0)), policy, 0.9)


def test_a_terminal_state_needs_no_probabilities():
    mdp = from_rows((0, 0, 1, 1, 2), (0, 1, 1, 1, 4))
    assert planning.evaluate_policy(mdp, [[0.5, 0.5], [np.nan] * 2], 0.9).tolist() == [3, 0]


def test_ties_that_lead_away_from_the_goal_do_not_stall_a_large_grid(monkeypatch):
    grid, sweeps = planning.from_arrays(*grid_problem(rows=300, columns=10)), []
    truth, backup = (
        planning.value_iteration(grid, 0.95, tolerance=1e-10).values,
        planning.MDP.backup,
    )
    monkeypatch.setattr(planning.MDP, "backup", lambda *given: sweeps.append(1) or backup(*given))
    found = planning.optimum(grid, 0.95, tolerance=1e-6)
    assert len(sweeps) < 1000  # about 1,850 if every tie goes to the first action
    np.testing.assert_allclose(found.values, truth, rtol=0, atol=1e-6)
    followed = planning.evaluate_policy(grid, found.actions, 0.95, horizon=600)
    np.testing.assert_allclose(followed, truth, rtol=0, atol=1e-5)
