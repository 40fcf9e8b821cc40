import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from tailwise import InputError
from tailwise.risk import (
    CVaR,
    Distortion,
    Entropic,
    EVaR,
    Mean,
    MeanStd,
    OptimisticCVaR,
    PiecewiseDistortion,
    VaR,
    Wang,
    WorstCase,
    parse_risk,
)

AVERSE = [
    CVaR(0.3),
    EVaR(0.3),
    Wang(0.2),
    Entropic(0.5),
    MeanStd(1),
    WorstCase(),
    PiecewiseDistortion((0, 0.8, 1)),
]
ALL = [*AVERSE, Mean(), VaR(0.3), OptimisticCVaR(0.3), Entropic(-0.5)]
every_measure = pytest.mark.parametrize("risk", ALL, ids=str)

levels = st.floats(0.01, 1)
weighted = st.lists(st.tuples(st.floats(-50, 50), st.integers(1, 9)), min_size=1, max_size=12).map(
    lambda pairs: np.array(pairs).T
)


@pytest.mark.parametrize(
    ("risk", "values", "weights", "expected"),
    [
        (CVaR(0.5), [-10, 0, 0, 0], None, -5),
        (CVaR(0.3), [4, 2, 3, 1], None, 7 / 6),
        (CVaR(0.2), [-10, 0], [0.1, 0.9], -5),
        (CVaR(0.01), np.arange(50, 0, -1), None, 1),
        (CVaR(1), [1, 2, 6], None, 3),
        (OptimisticCVaR(0.3), [1, 2, 3, 4], None, 23 / 6),
        (VaR(0.8), np.arange(10), [0.1] * 10, 7),
        (VaR(0.81), np.arange(10), None, 8),
        (VaR(1), [1, 2, 9], [1, 1, 0], 2),
        (WorstCase(), [-9, 2, 1], [0, 1, 1], 1),
        (MeanStd(1), [0, 10], [9, 1], -2),
        (Entropic(0), [1, 2, 6], None, 3),
        (Entropic(1e-14), [1, 2, 6], None, 3),
        (Entropic(1e6), [1e4, 2e4], None, 1e4 + np.log(2) / 1e6),
        (Wang(0.5), [1, 2, 6], None, 3),
        (EVaR(0.5), [0, 1], None, 0),
        (Distortion(np.sqrt), [0, 1], [1, 3], 0.5),
    ],
)
def test_hand_worked_values(risk, values, weights, expected):
    assert risk(values, weights) == pytest.approx(expected, rel=1e-12, abs=1e-9)


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        (CVaR(0.1), -stats.norm.pdf(stats.norm.ppf(0.1)) / 0.1),
        (VaR(0.1), stats.norm.ppf(0.1)),
        (Wang(0.1), stats.norm.ppf(0.1)),
        (EVaR(0.1), -np.sqrt(-2 * np.log(0.1))),
        (Entropic(1.5), -1.5 / 2),
    ],
)
def test_closed_forms_for_a_normal(risk, expected):
    grid = np.linspace(-9, 9, 40_001)
    assert risk(grid, stats.norm.pdf(grid)) == pytest.approx(expected, abs=1e-3)


@given(weighted, levels)
def test_cvar_solves_rockafellar_and_uryasevs_programme(outcomes, level):
    values, counts = outcomes
    shortfalls = np.maximum(values[:, None] - values, 0) @ (counts / counts.sum())
    assert CVaR(level)(values, counts) == pytest.approx(max(values - shortfalls / level), abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_evar_matches_a_scalar_optimiser(seed):
    values = np.random.default_rng(seed).gamma(2, 3, 40)

    def loss(log_aversion):
        aversion = np.exp(log_aversion)
        return (special.logsumexp(-aversion * values, b=1 / 40) - np.log(0.2)) / aversion

    best = optimize.minimize_scalar(loss, bounds=(-8, 8), options={"xatol": 1e-9})
    assert EVaR(0.2)(values) == pytest.approx(-best.fun, abs=1e-9)


@given(weighted, levels, st.sampled_from([0, 1e4]))
def test_worst_evar_cvar_and_mean_are_in_order(outcomes, level, shift):
    ordered = (WorstCase(), EVaR(level), CVaR(level), Mean())
    assert np.all(np.diff([risk(outcomes[0] + shift, outcomes[1]) for risk in ordered]) >= -1e-7)


@pytest.mark.parametrize("risk", AVERSE, ids=str)
@given(weighted)
def test_averse_measures_are_at_most_the_mean(risk, outcomes):
    assert risk(*outcomes) <= np.average(outcomes[0], weights=outcomes[1]) + 1e-9


@every_measure
@given(weighted)
def test_counts_are_the_same_as_repeats(risk, outcomes):
    values, counts = outcomes
    repeated = np.repeat(values, counts.astype(int))
    assert risk(values, counts) == pytest.approx(risk(repeated), abs=1e-7)


@every_measure
def test_a_constant_is_its_own_risk(risk):
    assert risk(np.full(7, 1e4)) == pytest.approx(1e4)


@every_measure
def test_an_outcome_of_no_weight_changes_nothing(risk):
    assert risk([-1e9, 1, 2, 5, 1e9], [0, 1, 2, 1, 0]) == pytest.approx(risk([1, 2, 5], [1, 2, 1]))


@every_measure
@pytest.mark.parametrize("count", [5, 30, 100])
def test_compiled_float32_matches_numpy(risk, count):
    """The three sizes take the three ways in which compiled code ranks and accumulates."""
    random = np.random.default_rng(count)
    values = random.normal(size=(6, count)).round(1)  # with ties
    weights = random.random((6, count)) * (random.random((6, count)) > 0.2)
    compiled = jax.jit(risk)(jnp.asarray(values), jnp.asarray(weights))
    np.testing.assert_allclose(compiled, risk(values, weights), atol=1e-4)


@pytest.mark.parametrize("risk", [VaR(1), CVaR(1), Wang(0.9), OptimisticCVaR(0.001)], ids=str)
def test_float32_weights_that_total_just_under_one(risk):
    values, weights = np.arange(41.0), np.full(41, 1 / 41, np.float32)
    assert np.cumsum(weights)[-1] != 1
    assert jax.jit(risk)(values, weights) == pytest.approx(risk(values), rel=1e-4)


@every_measure
def test_gradients_match_finite_differences(risk):
    values = np.array([0.3, -1.2, 2.0, 0.9, -0.4, 1.4, 3.1, -2.2, 0.1, 1.1])
    expected = [(risk(values + step) - risk(values - step)) / 2e-5 for step in 1e-5 * np.eye(10)]
    np.testing.assert_allclose(jax.jit(jax.grad(risk))(jnp.asarray(values)), expected, atol=2e-3)


@every_measure
def test_any_axis_and_float64_out(risk):
    values = np.random.default_rng(0).normal(size=(3, 9)).astype(np.float32)
    scores = risk(values.T, axis=0)
    assert scores.dtype == np.float64
    np.testing.assert_allclose(scores, [risk(row) for row in values])
    np.testing.assert_allclose(risk(values.T, np.arange(9), axis=0), risk(values, np.arange(9)))


@every_measure
def test_nan_is_refused_or_under_a_trace_spreads(risk):
    for values in ([1, np.nan, 2], jnp.array([1, np.nan, 2]), [1, np.inf]):
        with pytest.raises(InputError, match="NaN or infinity"):
            risk(values)
    assert np.isnan(jax.jit(risk)(jnp.array([1, np.nan, 2])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CVaR(5), "For the worst 5%, pass 0.05"),
        (lambda: EVaR(0), "level must be in"),
        (lambda: Wang(1), "below 1"),
        (lambda: Entropic(np.nan), "aversion must be a finite"),
        (lambda: Distortion(lambda t: 1 - t), "must rise from 0"),
        (lambda: Distortion(lambda t: min(2 * t, 1)), "must work on an array"),
        (lambda: Mean()(np.ma.array([1, -999], mask=[0, 1])), "masked"),
        (lambda: Mean()([]), "no outcomes"),
        (lambda: Mean()(["a"]), "array of numbers"),
        (lambda: Mean()([1, 2], [1, -1]), "at least 0"),
        (lambda: Mean()([1, 2], [0, 0]), "not all 0"),
        (lambda: Mean()([1, 2], [1, 1, 1]), "do not fit"),
        (lambda: parse_risk("cvar"), "Give its level, as in cvar:0.1"),
        (lambda: parse_risk("cvar:0,1"), "Give its level"),
        (lambda: parse_risk("mean:1"), "Write just mean"),
        (lambda: parse_risk("entropy:1"), "Did you mean 'entropic'"),
    ],
)
def test_bad_input_says_how_to_mend(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("risk", [*ALL, CVaR(1 / 3)], ids=str)
def test_spellings_read_back(risk):
    assert parse_risk(f" {str(risk).upper()} ") == risk


def test_numpy_users_never_import_jax():
    code = (
        "import sys; from tailwise.risk import *\n"
        "[estimate(r, [1, 2, 3]) for r in (CVaR(.5), EVaR(.5), Wang(.2), VaR(.5))]\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("level", [0.001, 0.3, 0.37, 1])
def test_cvar_without_sorting_is_that_with_it(level):
    sample = np.random.default_rng(4).integers(20, size=(3, 100)).astype(float)
    kept, ordered = sample.copy(), np.sort(sample).T
    expected = CVaR(level).score_sorted(ordered, np.full((100, 1), 0.01))
    assert CVaR(level)(sample) == pytest.approx(expected, abs=1e-12)
    assert np.array_equal(sample, kept)


def test_what_lies_beyond_the_tail_costs_cvar_no_precision():
    assert CVaR(0.25)([0.001, 1e12, 1e12, 1e12]) == 0.001
    assert CVaR(0.5)([1, 2, 1e18, 1e18]) == 1.5
