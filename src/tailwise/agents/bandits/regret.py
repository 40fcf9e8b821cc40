"""Many runs of a rule at once, and what it loses against always pulling the best arm."""

from typing import NamedTuple

import numpy as np

from tailwise.agents.bandits.agent import BanditRule
from tailwise.agents.bandits.rules import rule_of
from tailwise.agents.protocol import Task
from tailwise.envs.bandit import Bandit
from tailwise.errors import InputError, check_whole
from tailwise.planning.limits import check_size, generator
from tailwise.risk import Estimate, Interval, Mean, RiskMeasure, parse_risk
from tailwise.risk.intervals import student_margin

POINTS = 200
MOST_RUNS, MOST_PULLS = 100_000, 100_000_000
MOST_WORK = 100_000_000_000
"""Pulls × runs × arms × atoms."""
CACHED_ENTRIES = 65_536
"""Runs are played in blocks of about this many numbers, which stay in the processor's cache."""


class Regret(NamedTuple):
    """The sum, over pulls, of how far the pulled arm's true `risk` is below the best arm's."""

    risk: RiskMeasure
    pulls: np.ndarray
    """(point,): the pulls made so far."""
    runs: np.ndarray
    """(point, run): each run's regret by then."""
    shares: np.ndarray
    """(arm,): the share of all pulls that each arm got."""

    @property
    def mean(self) -> np.ndarray:
        return self.runs.mean(axis=1)

    def interval(self, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Student's interval for the mean regret at each point."""
        margin = student_margin(self.runs.T, confidence)
        return np.maximum(self.mean - margin, 0), self.mean + margin

    @property
    def final(self) -> Estimate:
        """The mean regret after the last pull, with its 95% interval."""
        low, high = self.interval()
        return Estimate(float(self.mean[-1]), Interval(float(low[-1]), float(high[-1])))


def regret_curve(
    rule: BanditRule | str,
    bandit: Bandit,
    *,
    pulls: int = 1000,
    runs: int = 200,
    seed: int = 0,
    risk: RiskMeasure | str | None = None,
) -> Regret:
    """Play independent runs. Regret is in terms of `risk`, which by default is the rule's own."""
    rule = rule_of(rule)
    if not isinstance(bandit, Bandit):
        raise InputError(f"regret needs the true arms: pass a Bandit, not {bandit!r:.80}.")
    check_whole("pulls", pulls, 1, MOST_PULLS)
    check_whole("runs", runs, 2, MOST_RUNS)
    pulls, runs, arms = int(pulls), int(runs), len(bandit.means)
    entries = arms * (1 if rule.risk == Mean() else rule.atoms)
    check_size("pulls × runs × arms × atoms", pulls * runs * entries, MOST_WORK, "Play fewer.")
    rule.check(Task.of(bandit, pulls))
    measure = rule.risk if risk is None else parse_risk(risk)
    risks, random = bandit.risks(measure), generator(seed)

    points = np.unique(np.linspace(0, pulls, POINTS + 1).round().astype(int))
    regrets, totals = np.zeros((len(points), runs)), np.zeros(arms)
    for block in np.array_split(np.arange(runs), min(runs, 1 + runs * entries // CACHED_ENTRIES)):
        evidence = rule.no_evidence(np, arms, len(block))
        for point, more in enumerate(np.diff(points), start=1):
            for _ in range(more):
                arm = rule.choose(evidence, random)
                reward = bandit.reward(arm, random.standard_normal(len(block)))
                evidence = evidence.updated(arm, reward)
            regrets[point, block] = (risks.max() - risks) @ evidence.pulls
        totals += evidence.pulls.sum(axis=1)
    return Regret(measure, points, regrets, totals / totals.sum())
