import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tailwise.risk import (
    CVaR,
    EVaR,
    Mean,
    Wang,
    WorstCase,
    additive_risk,
    composite_risk,
    risk_parts,
)

coherent = st.one_of(
    st.builds(CVaR, st.floats(0.05, 1)),
    st.builds(EVaR, st.floats(0.05, 1)),
    st.builds(Wang, st.floats(0.05, 0.5)),
    st.sampled_from([Mean(), WorstCase()]),
)
outcomes = arrays(float, (3, 5), elements=st.floats(-20, 20), fill=st.nothing())
weightings = st.fixed_dictionaries(
    {
        "weights": arrays(float, (3, 5), elements=st.floats(0.1, 1)),
        "model_weights": arrays(float, 3, elements=st.floats(0.1, 1)),
    }
)
SLACK = 1e-6


@given(coherent, coherent, outcomes, outcomes, weightings, st.floats(0, 5), st.floats(-9, 9))
def test_theorem_5_composite_risk_is_coherent(risk, epistemic, x, y, weighting, scale, shift):
    def score(values):
        return composite_risk(values, risk, epistemic, **weighting)

    assert score(np.maximum(x, y)) >= score(x) - SLACK
    assert score(scale * x + shift) == pytest.approx(scale * score(x) + shift, abs=SLACK)
    assert score(x + y) >= score(x) + score(y) - SLACK


@given(coherent, coherent, outcomes, weightings)
def test_theorem_6_composite_risk_is_at_most_additive(risk, epistemic, x, weighting):
    each = [risk(row, weights) for row, weights in zip(x, weighting["weights"], strict=True)]
    additive = np.average(each, weights=weighting["model_weights"])
    assert additive_risk(x, risk, **weighting) == pytest.approx(additive, abs=SLACK)
    assert composite_risk(x, risk, epistemic, **weighting) <= additive + SLACK


def test_parts_on_a_hand_worked_case():
    # The models' CVaRs are 0 and 6, and their means 2 and 8. Pooled, the worst half is
    # 0 and 4 with a mass of 1/8 each, and 6 with 1/4.
    parts = risk_parts([[0, 4], [6, 10]], CVaR(0.5), CVaR(0.5), model_weights=[1, 3])
    assert parts._asdict() == pytest.approx(
        {"composite": 3, "additive": 4.5, "aleatory": 0.5, "epistemic": 5}
    )


def test_parts_of_a_batch_are_those_of_each():
    batch = np.random.default_rng(0).normal(size=(4, 3, 5))
    together = risk_parts(batch, CVaR(0.4), CVaR(0.5), model_weights=[1, 2, 3])
    apart = [risk_parts(x, CVaR(0.4), CVaR(0.5), model_weights=[1, 2, 3]) for x in batch]
    np.testing.assert_allclose(np.transpose(together), apart)
