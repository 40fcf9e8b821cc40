import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_mdps import as_sparse, exact_values, from_rows, random_arrays

from tailwise import planning
from tailwise.risk import parse_risk


@given(
    st.integers(0, 10**6),
    st.sampled_from([planning.from_arrays, as_sparse]),
    st.sampled_from(["mean", "cvar:0.3", "worst", "entropic:1", "optimistic-cvar:0.3"]),
)
def test_values_are_exact_and_never_worse_than_the_mean_mdps_policy(seed, build, risk):
    arrays, weights = random_arrays(seed, 4, 3, (3,), concentration=0.2), [0.2, 0.3, 0.5]
    models = planning.weighted(build(*arrays), weights)

    def truth(actions):
        return np.array([exact_values(*model, actions, 0.9) for model in zip(*arrays, strict=True)])

    found, plain = (
        planning.ersbi(models, 0.9, risk, start=1),
        planning.optimum(models.averaged(), 0.9),
    )
    np.testing.assert_allclose(found.values, truth(found.actions), atol=1e-9)
    risk = parse_risk(risk)
    assert risk(found.values[:, 1], weights) >= risk(truth(plain.actions)[:, 1], weights) - 1e-9


@pytest.mark.parametrize("horizon", [None, 50])
def test_an_action_that_pays_only_if_it_is_kept_up(horizon):
    """Action 1 pays for ever in one model and ends at once in the other. The mean MDP, which is
    redrawn at each step, values it below action 0's certain 3."""
    models = planning.stack([from_rows((0, 0, 1, 1, 3), (0, 1, to, 1, 1)) for to in (0, 1)])
    assert planning.optimum(models.averaged(), 0.9).actions[0] == 0
    assert planning.best_policy(models, 0.9, horizon).value > 5.4
    cautious = planning.ersbi(models, 0.9, "worst", horizon=horizon, start=0)
    assert cautious.values[:, 0].tolist() == [3, 3]


@pytest.mark.parametrize("horizon", [None, 50])
def test_ersbi_leaves_the_mean_mdps_policy_for_a_safer_one(horizon):
    models = planning.stack([from_rows((0, 0, 0, 1, 1), (0, 1, 0, 1, pay)) for pay in (0, 5)])
    assert planning.ersbi(models, 0.5, horizon=horizon).actions.all()
    assert not planning.ersbi(models, 0.5, "cvar:0.5", horizon=horizon).actions.any()


@given(st.integers(0, 10**6), st.sampled_from(["mean", "cvar:0.5", "worst"]))
def test_no_switch_of_one_action_improves_on_the_solution(seed, risk):
    arrays, risk = random_arrays(seed, 4, 3, (3,), concentration=0.2), parse_risk(risk)
    found = planning.best_policy(as_sparse(*arrays), 0.9, epistemic_risk=risk)
    for state, action in np.ndindex(4, 3):
        actions = np.where(np.arange(4) == state, action, found.policy.actions[0])
        values = [exact_values(*model, actions, 0.9)[0] for model in zip(*arrays, strict=True)]
        assert risk(values) <= found.value + 1e-8
