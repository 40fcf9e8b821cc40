"""Multi-armed bandits: the rules, live use, regret curves and Gittins indices."""

from tailwise.agents.bandits.agent import ArmReport, BanditRule
from tailwise.agents.bandits.live import LiveBandit
from tailwise.agents.bandits.regret import Regret, regret_curve
from tailwise.agents.bandits.rules import UCB, EpsilonGreedyBandit, Gittins, ThompsonSampling
from tailwise.api.regret import compare_bandits
from tailwise.envs.bandit import Bandit
from tailwise.planning.gittins import gittins_index, gittins_table

__all__ = [
    "UCB",
    "ArmReport",
    "Bandit",
    "BanditRule",
    "EpsilonGreedyBandit",
    "Gittins",
    "LiveBandit",
    "Regret",
    "ThompsonSampling",
    "compare_bandits",
    "gittins_index",
    "gittins_table",
    "regret_curve",
]
