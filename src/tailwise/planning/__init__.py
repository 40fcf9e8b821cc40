"""Tabular MDPs and their solvers, in float64 with NumPy and SciPy."""

from tailwise.planning.building import from_arrays, from_gymnasium, from_outcomes, stack, weighted
from tailwise.planning.dynamic import (
    Optimum,
    backward_induction,
    evaluate_policy,
    optimum,
    policy_iteration,
    value_iteration,
)
from tailwise.planning.epistemic import ersbi
from tailwise.planning.files import Log, read_log, read_mdp
from tailwise.planning.mdp import MDP, Labels, Outcomes
from tailwise.planning.policy import TabularPolicy, stationary_policy

__all__ = [
    "MDP",
    "Labels",
    "Log",
    "Optimum",
    "Outcomes",
    "TabularPolicy",
    "backward_induction",
    "ersbi",
    "evaluate_policy",
    "from_arrays",
    "from_gymnasium",
    "from_outcomes",
    "optimum",
    "policy_iteration",
    "read_log",
    "read_mdp",
    "stack",
    "stationary_policy",
    "value_iteration",
    "weighted",
]
