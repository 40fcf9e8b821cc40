"""Risk measures of returns, where higher is better, with composite risk and intervals.

NumPy in gives float64 NumPy out, and JAX is not imported. JAX in traces and differentiates.
"""

from tailwise.risk.composite import RiskParts, additive_risk, composite_risk, risk_parts
from tailwise.risk.distortions import (
    CVaR,
    Distortion,
    DistortionMeasure,
    Mean,
    OptimisticCVaR,
    PiecewiseDistortion,
    VaR,
    Wang,
    WorstCase,
)
from tailwise.risk.intervals import Estimate, Interval, estimate, proportion_interval
from tailwise.risk.measure import RiskMeasure
from tailwise.risk.moments import Entropic, EVaR, MeanStd
from tailwise.risk.spelling import Risk, parse_risk

__all__ = [
    "CVaR",
    "Distortion",
    "DistortionMeasure",
    "EVaR",
    "Entropic",
    "Estimate",
    "Interval",
    "Mean",
    "MeanStd",
    "OptimisticCVaR",
    "PiecewiseDistortion",
    "Risk",
    "RiskMeasure",
    "RiskParts",
    "VaR",
    "Wang",
    "WorstCase",
    "additive_risk",
    "composite_risk",
    "estimate",
    "parse_risk",
    "proportion_interval",
    "risk_parts",
]
