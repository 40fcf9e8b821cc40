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
from tailwise.planning.linear import LinearSystem, best_linear_policy, linear_value
from tailwise.planning.mdp import MDP, Labels, Outcomes
from tailwise.planning.policy import TabularPolicy, stationary_policy
from tailwise.planning.returns import Returns, return_distribution, simulate
from tailwise.planning.solutions import Attained, Solution, attained, best_policy
from tailwise.planning.storing import load_policy, save_policy

__all__ = [
    "MDP",
    "Attained",
    "Labels",
    "LinearSystem",
    "Log",
    "Optimum",
    "Outcomes",
    "Returns",
    "Solution",
    "TabularPolicy",
    "attained",
    "backward_induction",
    "best_linear_policy",
    "best_policy",
    "ersbi",
    "evaluate_policy",
    "from_arrays",
    "from_gymnasium",
    "from_outcomes",
    "linear_value",
    "load_policy",
    "optimum",
    "policy_iteration",
    "read_log",
    "read_mdp",
    "return_distribution",
    "save_policy",
    "simulate",
    "stack",
    "stationary_policy",
    "value_iteration",
    "weighted",
]
