"""Beliefs about which model holds, and the distribution of values that they induce.

A belief is a named tuple of arrays, so it can live in a checkpointed state. `updated` takes
sufficient statistics, and `sample` draws models with NumPy.
"""

from tailwise.beliefs.finite import FiniteBelief
from tailwise.beliefs.linear import LinearBelief, LinearModels
from tailwise.beliefs.logged import LogBelief
from tailwise.beliefs.plans import Plan, plan_from_log
from tailwise.beliefs.tabular import NormalGamma, TabularBelief, draw_dirichlet
from tailwise.beliefs.values import Belief, value_distribution

__all__ = [
    "Belief",
    "FiniteBelief",
    "LinearBelief",
    "LinearModels",
    "LogBelief",
    "NormalGamma",
    "Plan",
    "TabularBelief",
    "draw_dirichlet",
    "plan_from_log",
    "value_distribution",
]
