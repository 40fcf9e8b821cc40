import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tailwise import Categorical, Quantiles
from tailwise.agents.deep.bounds import Bounds
from tailwise.agents.deep.heads import Distribution

BOUNDS = Bounds(0.0, 4.0)
ATOMS, MASSES = jnp.arange(5.0), jnp.array([0.1, 0.2, 0.3, 0.15, 0.25])


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0, 1, MASSES),
        (2, 0, [0, 0, 1, 0, 0]),
        (2.25, 0, [0, 0, 0.75, 0.25, 0]),
        (9, 0.5, [0, 0, 0, 0, 1]),
        (-9, 0.5, [1, 0, 0, 0, 0]),
        (1, 0.5, [0, 0.2, 0.475, 0.325, 0]),
    ],
)
def test_categorical_projection(reward, discount, expected):
    returns = Distribution(ATOMS, MASSES).backed_up(reward, discount)
    np.testing.assert_allclose(Categorical(5).target(returns, BOUNDS), expected, atol=1e-6)


@given(st.floats(0, 1), st.floats(0, 0.75))
def test_projection_inside_the_support_keeps_mass_and_mean(reward, discount):
    target = Categorical(5).target(Distribution(ATOMS, MASSES).backed_up(reward, discount), BOUNDS)
    expected = [1, reward + discount * (MASSES @ ATOMS)]
    np.testing.assert_allclose([target.sum(), target @ ATOMS], expected, atol=1e-5)


def test_the_categorical_loss_is_cross_entropy():
    logits = np.array([300.0, 299, 290, 301, 0])
    expected = -MASSES @ special.log_softmax(logits)
    assert Categorical(5).loss(jnp.asarray(logits), MASSES, BOUNDS) == pytest.approx(expected)


def test_the_quantile_loss_is_the_pinball_loss():
    # Quantiles 1 and 3, at levels 1/4 and 3/4, against returns of 0 and 4.
    loss = Quantiles(2).loss(jnp.array([1.0, 3.0]), jnp.array([0.0, 4.0]), Bounds(-4, 4))
    assert loss == pytest.approx((0.75 * 1 + 0.25 * 3 + 0.25 * 3 + 0.75 * 1) / 4)


def test_categorical_divergences_are_kl_from_the_mean():
    masses = np.random.default_rng(0).dirichlet(np.ones(5), size=3).T
    found = Categorical(5).divergences(Distribution(ATOMS[:, None], jnp.asarray(masses)), BOUNDS)
    expected = stats.entropy(masses.mean(axis=1, keepdims=True), masses)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_quantile_divergences_are_kl_between_normals():
    values = np.array([[0.0, 1.0], [2.0, 7.0]])
    found = Quantiles(2).divergences(
        Distribution(jnp.asarray(values), jnp.full((2, 1), 0.5)), BOUNDS
    )
    pooled = stats.norm(values.mean(), values.std())
    for member, divergence in zip(values.T, found, strict=True):
        own = stats.norm(member.mean(), member.std())
        assert divergence == pytest.approx(-pooled.entropy() - pooled.expect(own.logpdf), rel=1e-4)


def test_crossed_quantiles_are_put_in_order():
    assert Quantiles(3).distribution(jnp.array([2.0, -1, 0]), Bounds(-4, 4)).values.tolist() == [
        -1,
        0,
        2,
    ]
