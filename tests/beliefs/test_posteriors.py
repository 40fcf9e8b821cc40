import jax
import numpy as np
import pytest
from small_mdps import from_rows

from tailwise import InputError, beliefs, planning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_normal_gamma_matches_bayes_rule_on_a_grid(rng):
    seen = np.array([1.0, 4.0, 2.5, 3.0, 6.0])
    mean, precision = np.linspace(-15, 20, 1401)[:, None], np.linspace(1e-4, 4, 800)
    prior = precision**1.5 * np.exp(-precision * (3 + 0.5 / 2 * (mean + 1) ** 2))
    misfit = sum((reward - mean) ** 2 for reward in seen)
    weights = (prior * precision**2.5 * np.exp(-precision * misfit / 2)).sum(axis=1)
    truth = np.interp([0.1, 0.5, 0.9], weights.cumsum() / weights.sum(), mean[:, 0])
    belief = beliefs.TabularBelief.prior(1, 1, rewards=(-1, 0.5, 2, 3))
    belief = belief.updated(np.full((1, 1, 1), 5), seen.sum(), (seen**2).sum())
    draws = belief.sample(rng, 100_000).rewards
    assert np.quantile(draws, [0.1, 0.5, 0.9]) == pytest.approx(truth, abs=0.03)


def test_a_tabular_belief_updates_in_compiled_code_and_in_any_grouping(rng):
    prior, counts = beliefs.TabularBelief.prior(3, 2), rng.poisson(0.4, (2, 3, 2, 3))
    parts = [
        (n, n.sum(-1) * pay, n.sum(-1) * pay**2) for n, pay in zip(counts, (1, 3), strict=True)
    ]
    in_turn = prior.updated(*parts[0]).updated(*parts[1])
    at_once = jax.jit(beliefs.TabularBelief.updated)(prior, *map(np.add, *parts))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), in_turn, at_once)
    np.testing.assert_allclose(
        at_once.sample(rng, 5000).averaged().transitions, in_turn.mean().transitions, atol=0.02
    )


def test_tiny_concentrations_give_proper_rows_and_zeros_stay_zero(rng):
    draws = beliefs.draw_dirichlet(rng, np.float32([[1e-4, 0, 3e-4], [0, 0, 0]]), 20_000)
    np.testing.assert_allclose(draws[:, 0].sum(axis=-1), 1)
    assert not draws[:, 0, 1].any()
    assert not draws[:, 1].any()
    assert draws[:, 0, 0].mean() == pytest.approx(0.25, abs=0.01)


def test_sparse_draws_have_the_dirichlets_moments(rng):
    state, to = np.array([0, 0, 0, 2]), np.array([1, 1, 2, 0])
    log = planning.Log(state, 0 * state, 1.0 * to, to, planning.Labels.numbered(4, 2))
    draws = beliefs.LogBelief.of(log).sample(rng, 60_000).to_dense()
    for state, counts in ((0, [0, 2, 1, 0]), (2, [1, 0, 0, 0])):
        total = sum(counts) + 1
        mean = (np.array(counts) + 1 / 4) / total
        np.testing.assert_allclose(draws[:, state, 0].mean(0), mean, atol=0.004)
        np.testing.assert_allclose(
            draws[:, state, 0].var(0), mean * (1 - mean) / (total + 1), rtol=0.05
        )
    assert not draws[:, :, 1].any()


def test_a_finite_belief_follows_bayes_rule(rng):
    models = [from_rows((0, 0, 0, p, p), (0, 0, 1, 1 - p, p)) for p in (0.25, 0.5, 1)]
    prior = beliefs.FiniteBelief.prior(planning.stack(models, weights=[2, 1, 1]))
    counts = np.array([[[1, 1]], [[0, 0]]])
    belief = prior.updated(counts)
    assert belief.weights == pytest.approx([0.6, 0.4, 0])
    values = beliefs.value_distribution(belief, [0, 0], 1, draws=2000)[:, 0]
    assert values.mean() == pytest.approx(0.6 / 3 + 0.4, abs=0.02)
    odds = prior.updated(counts, [[1.0], [0]], reward_variance=0.1).weights
    assert odds[0] / odds[1] == pytest.approx(1.5 * np.exp(-2 * 0.25**2 / 0.2))
    with pytest.raises(InputError, match="impossible"):
        prior.updated(counts[::-1])


def test_linear_regression_is_ridge_with_the_right_spread(rng):
    x = rng.normal(size=(30, 3)) @ [[1, 0.8, 0], [0, 1, 0.5], [0, 0, 1]]
    y = x @ rng.normal(size=(3, 2)) + rng.normal(size=(30, 2)) @ [[1, 0.7], [0, 0.5]]
    belief = beliefs.LinearBelief.prior(3, 2, precision=2, noise=0.5)
    for rows, outputs in ((x[:10], y[:10]), (x[10:], y[10:])):
        belief = belief.updated(len(rows), rows.T @ rows, rows.T @ outputs, outputs.T @ outputs)
    padded, targets = np.vstack([x, 2**0.5 * np.eye(3)]), np.vstack([y, np.zeros((3, 2))])
    ridge = np.linalg.lstsq(padded, targets)[0]
    residuals = targets - padded @ ridge
    noise = (0.5 * np.eye(2) + residuals.T @ residuals) / 31
    coefficients, covariance = belief.sample(rng, 40_000)
    np.testing.assert_allclose(coefficients.mean(axis=0), ridge, atol=0.01)
    np.testing.assert_allclose(covariance.mean(axis=0), noise, rtol=0.02)
    spread = np.kron(np.linalg.inv(padded.T @ padded), noise)
    np.testing.assert_allclose(
        np.cov(coefficients.reshape(-1, 6).T), spread, atol=0.03 * spread.max()
    )
