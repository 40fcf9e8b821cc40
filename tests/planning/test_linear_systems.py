import numpy as np
import pytest

from tailwise import InputError
from tailwise.planning import LinearSystem, best_linear_policy, linear_value
from tailwise.planning.linear import long_horizon_policy


def random_system(random):
    a, b = 0.3 * random.normal(size=(3, 3)), random.normal(size=(3, 2))
    plain = LinearSystem.of(a, b, np.eye(3), np.eye(2), drift=random.normal(size=3), noise=0.3)
    root = random.normal(size=(6, 6))
    return LinearSystem(plain.coefficients, plain.noise, root @ root.T)


@pytest.mark.parametrize("seed", range(5))
def test_the_policy_and_its_value_are_those_of_backward_induction(seed):
    system, discount = random_system(np.random.default_rng(seed)), 0.9
    onward = np.eye(4, 6) + np.vstack([np.zeros(6), system.coefficients.T])
    to_go, from_noise = np.zeros((4, 4)), 0.0
    for _ in range(400):
        from_noise = discount * (from_noise + np.trace(to_go[1:, 1:] @ system.noise))
        whole = system.cost + discount * onward.T @ to_go @ onward
        gain = -np.linalg.solve(whole[4:, 4:], whole[4:, :4])
        to_go = whole[:4, :4] + whole[:4, 4:] @ gain
        to_go = (to_go + to_go.T) / 2
    policy, start = best_linear_policy(system, discount), np.array([1, 0.5, -1, 2])
    np.testing.assert_allclose(policy, gain.T, atol=1e-8)
    np.testing.assert_allclose(long_horizon_policy(system, discount), gain.T, atol=1e-8)
    value = linear_value(system, policy, discount, start[1:])
    assert value == pytest.approx(-start @ to_go @ start - from_noise)


def test_a_long_horizon_steers_what_it_can_of_a_model_that_cannot_be_stabilised():
    system = LinearSystem.of(np.diag([2, 0]), [[0], [1]], np.eye(2), 1)
    steerable = best_linear_policy(LinearSystem.of(0, 1, 1, 1), 0.9)[1, 0]
    assert long_horizon_policy(system, 0.9)[:, 0] == pytest.approx([0, 0, steerable], abs=1e-5)


def test_free_actions_have_a_best_policy():
    assert best_linear_policy(LinearSystem.of(0, 1, 1, 0), 0.9)[:, 0] == pytest.approx([0, -1])


def test_a_policy_that_lets_the_state_run_away_is_worth_minus_infinity():
    assert linear_value(LinearSystem.of(0.5, 1, 1, 1), [[0], [0]], 0.9, [1]) == -np.inf


@pytest.mark.parametrize(
    ("parts", "discount", "message"),
    [
        ((np.diag([0.5, 0]), [[0], [1]], np.eye(2), 1), 0.9, "cannot be stabilised.* 1.5 a step"),
        ((0, 1, -1, 1), 0.9, "fall off from a peak"),
        ((0, 1, 1, 1), 1, "discount below 1"),
        ((np.nan, 1, 1, 1), 0.9, "finite"),
        ((np.eye(2), 1, np.eye(2), 1), 0.9, "a row for each state"),
        ((0, 1, 1, np.eye(2)), 0.9, "do not fit"),
    ],
)
def test_what_has_no_best_policy_is_refused(parts, discount, message):
    with pytest.raises(InputError, match=message):
        best_linear_policy(LinearSystem.of(*parts), discount)
