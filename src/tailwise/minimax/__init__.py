"""Minimax-Bayes (thesis §3.4): worst-case priors, and the adaptive policies that meet them.

`tailwise.minimax.dirichlet` has the infinite setting. It is apart because it imports JAX.
"""

from tailwise.minimax.bandits import WorstBeta, bandit_regret, worst_beta_prior
from tailwise.minimax.policies import AdaptivePolicy, Episode, Mixture
from tailwise.minimax.problem import Problem
from tailwise.minimax.solutions import MinimaxSolution, bayes_optimal, minimax_policy
from tailwise.minimax.storing import load_policy, save_policy

__all__ = [
    "AdaptivePolicy",
    "Episode",
    "MinimaxSolution",
    "Mixture",
    "Problem",
    "WorstBeta",
    "bandit_regret",
    "bayes_optimal",
    "load_policy",
    "minimax_policy",
    "save_policy",
    "worst_beta_prior",
]
