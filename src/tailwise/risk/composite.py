"""Risk over several models: aleatory within each, epistemic across them (thesis §3.3)."""

from typing import Any, NamedTuple

from tailwise.errors import InputError
from tailwise.risk.arrays import Array, namespace
from tailwise.risk.distortions import Mean
from tailwise.risk.measure import RiskMeasure, checked_outcomes
from tailwise.risk.spelling import parse_risk


class RiskParts(NamedTuple):
    """Composite risk, and the thesis's two parts, which do not sum to it."""

    composite: Array
    additive: Array
    aleatory: Array
    """The mean of the models' risks, less the risk of all their outcomes pooled."""
    epistemic: Array
    """The epistemic risk of the models' means."""


def composite_risk(
    outcomes: Any,
    risk: RiskMeasure | str,
    epistemic_risk: RiskMeasure | str,
    *,
    weights: Any = None,
    model_weights: Any = None,
) -> Array:
    """The epistemic risk of each model's aleatory risk. `outcomes` ends in (model, outcome).

    >>> from tailwise.risk import CVaR, WorstCase
    >>> print(composite_risk([[0, 4], [2, 3]], CVaR(0.5), WorstCase()))
    0.0
    """
    return parse_risk(epistemic_risk)(_model_risks(outcomes, risk, weights), model_weights)


def additive_risk(
    outcomes: Any, risk: RiskMeasure | str, *, weights: Any = None, model_weights: Any = None
) -> Array:
    """The mean of the models' aleatory risks: neutral to not knowing which model holds.

    >>> from tailwise.risk import CVaR
    >>> print(additive_risk([[0, 4], [2, 3]], CVaR(0.5)))
    1.0
    """
    return composite_risk(outcomes, risk, Mean(), weights=weights, model_weights=model_weights)


def risk_parts(
    outcomes: Any,
    risk: RiskMeasure | str,
    epistemic_risk: RiskMeasure | str,
    *,
    weights: Any = None,
    model_weights: Any = None,
) -> RiskParts:
    """Composite and additive risk, with the aleatory and epistemic parts."""
    weighting = {"weights": weights, "model_weights": model_weights}
    risks = _model_risks(outcomes, risk, weights)
    additive = Mean()(risks, model_weights)
    return RiskParts(
        composite=parse_risk(epistemic_risk)(risks, model_weights),
        additive=additive,
        aleatory=additive - parse_risk(risk)(*_pooled(outcomes, weights, model_weights)),
        epistemic=composite_risk(outcomes, Mean(), epistemic_risk, **weighting),
    )


def _model_risks(outcomes: Any, risk: RiskMeasure | str, weights: Any) -> Array:
    risks = parse_risk(risk)(outcomes, weights)
    if risks.ndim == 0:
        raise InputError("outcomes must have a row for each model, and this has only one axis.")
    return risks


def _pooled(outcomes: Any, weights: Any, model_weights: Any) -> tuple[Array, Array]:
    """The mixture of the models, as one set of weighted outcomes."""
    xp = namespace(outcomes, weights, model_weights)
    values, masses, _ = checked_outcomes(outcomes, weights, axis=-1)
    values, masses = xp.moveaxis(values, 0, -1), xp.moveaxis(masses, 0, -1)
    if model_weights is not None:
        masses = masses * xp.asarray(model_weights)[..., None]
    values, masses = xp.broadcast_arrays(values, masses)
    flat = (*values.shape[:-2], -1)
    unweighted = weights is None and model_weights is None
    return values.reshape(flat), None if unweighted else masses.reshape(flat)
