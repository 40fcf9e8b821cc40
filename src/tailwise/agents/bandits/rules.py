"""The rules. None but Gittins's assumes a scale: each takes it from the rewards seen."""

import functools
from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from tailwise.agents.bandits.agent import BanditRule, Draws
from tailwise.agents.bandits.evidence import Atoms, Evidence
from tailwise.agents.protocol import Task
from tailwise.errors import InputError, suggestion
from tailwise.planning.gittins import gittins_table
from tailwise.risk import Mean, MeanStd, RiskMeasure
from tailwise.risk.arrays import Array, is_jax, namespace
from tailwise.settings import Positive, Share


class _TriesEachFirst(BanditRule):
    def index(self, evidence: Evidence, draws: Draws) -> Array:
        xp = namespace(evidence.mean)
        index = self._index(evidence, xp.maximum(evidence.pulls, 1.0), draws)
        return xp.where(evidence.pulls, index, xp.inf)

    @abstractmethod
    def _index(self, evidence: Evidence, pulls: Array, draws: Draws) -> Array:
        """The index of the arms that have been tried. `pulls` is at least 1, to divide by."""

    def _hopeful_risk(self, evidence: Evidence, atoms: Atoms, masses: Array) -> Array:
        """The risk where the last of `masses` is on a reward better than any yet seen."""
        xp, mean, gain = namespace(masses), evidence.mean, 2 * evidence.room
        if isinstance(self.risk, MeanStd):  # which would count a better reward as more spread
            values = xp.concatenate([atoms.values, mean[None]])
            return self.risk.score(values, masses) + masses[-1] * gain
        return self.risk.score_sorted(xp.concatenate([atoms.values, (mean + gain)[None]]), masses)


class EpsilonGreedyBandit(_TriesEachFirst):
    """The arm with the best estimate, or now and then any arm."""

    epsilon: Share = 0.1
    """The share of pulls that go to an arm drawn at random."""

    def _index(self, evidence: Evidence, pulls: Array, draws: Draws) -> Array:
        greedy = draws.random(pulls.shape[1:]) >= self.epsilon
        return self.estimate(evidence) * greedy  # or else all tie


class UCB(_TriesEachFirst):
    """The arm with the highest upper confidence bound.

    The mean's bound has Bernstein's form. For another risk, each arm's distribution function is
    lowered to its own bound, and the mass that this frees goes to an unseen, better reward.
    """

    optimism: Positive = 1.0
    """Multiplies the logarithm of the pulls so far. More explores more."""

    def _index(self, evidence: Evidence, pulls: Array, draws: Draws) -> Array:
        xp, atoms = namespace(pulls), evidence.atoms
        doubt = self.optimism * xp.log(pulls.sum(axis=0)) / pulls
        if atoms is None:
            bonus = xp.sqrt(2 * doubt * evidence.scatter / pulls)
            return evidence.mean + bonus + doubt * _unexplained_room(evidence, pulls)
        # The arcsine gives every share the same standard error, 1 / (2 √pulls).
        angles = xp.arcsin(xp.sqrt(xp.minimum(xp.cumsum(atoms.weights, axis=0) / pulls, 1)))
        lowered = xp.sin(xp.maximum(angles - xp.sqrt(doubt / 2), 0)) ** 2
        masses = xp.maximum(xp.diff(lowered, axis=0, prepend=0, append=1), 0)
        return self._hopeful_risk(evidence, atoms, masses)


class ThompsonSampling(_TriesEachFirst):
    """The arm that is best in one draw from the posterior.

    The mean's posterior is Beta while rewards look Bernoulli, and otherwise Student's t, as for
    Gaussian arms of unknown variance. For another risk it is Dirichlet over the rewards seen and
    one better reward.
    """

    def _index(self, evidence: Evidence, pulls: Array, draws: Draws) -> Array:
        xp, atoms = namespace(pulls), evidence.atoms
        if atoms is not None:
            weights = xp.concatenate([atoms.weights, xp.ones_like(pulls)[None]])
            masses = draws.standard_gamma(weights)
            return self._hopeful_risk(evidence, atoms, masses / masses.sum(axis=0))
        # Two arms that have each paid one value say nothing of what else they can pay.
        bernoulli = evidence.two_valued & (evidence.scatter.max(axis=0) > 0)
        if not is_jax(pulls) and (runs := np.count_nonzero(bernoulli)) in (0, bernoulli.size):
            if runs:
                return _beta(draws.standard_gamma(_beta_shapes(evidence, pulls)))
            return _student(evidence, pulls, draws.standard_gamma(pulls / 2), draws)
        # One draw serves both, as JAX takes a second to compile each.
        gammas = draws.standard_gamma(xp.where(bernoulli, _beta_shapes(evidence, pulls), pulls / 2))
        return xp.where(bernoulli, _beta(gammas), _student(evidence, pulls, gammas[0], draws))


def _beta_shapes(evidence: Evidence, pulls: Array) -> Array:
    """The belief about the chance of the higher reward, from a uniform prior."""
    wins = evidence.pulls * (evidence.mean - evidence.low) / evidence.span
    return namespace(wins).asarray([wins, pulls - wins]) + 1


def _beta(gammas: Array) -> Array:
    return gammas[0] / (gammas[0] + gammas[1])


def _student(evidence: Evidence, pulls: Array, gammas: Array, draws: Draws) -> Array:
    """The mean, from a Normal-Gamma prior that is flat in it and takes its spread from `room`."""
    rate = (evidence.scatter + _unexplained_room(evidence, pulls) ** 2) / 2
    error = namespace(pulls).sqrt(rate / pulls / (gammas + 1e-12))
    return evidence.mean + error * draws.standard_normal(pulls.shape)


def _unexplained_room(evidence: Evidence, pulls: Array) -> Array:
    """An arm's room beyond three standard deviations, which rare, high rewards may fill."""
    xp = namespace(pulls)
    return xp.maximum(evidence.room - 3 * xp.sqrt(evidence.scatter / pulls), 0)


class Gittins(BanditRule):
    """Bayes-optimal play for the discounted sum of rewards that are 0 or 1.

    Past the pulls that are tabulated, an index's excess over the mean falls in inverse proportion
    to the evidence, as it does in the limit.
    """

    discount: Annotated[float, Field(ge=0, le=0.99)] = 0.95
    prior: tuple[Positive, Positive] = (1.0, 1.0)
    """The successes and failures of every arm's Beta prior."""

    @field_validator("risk")
    @classmethod
    def _neutral(cls, risk: RiskMeasure) -> RiskMeasure:
        if risk != Mean():
            raise InputError("Gittins indices maximise only the mean. Use thompson or ucb.")
        return risk

    def index(self, evidence: Evidence, draws: Draws) -> Array:
        xp, pulls, worth = namespace(evidence.mean), evidence.pulls, sum(self.prior)
        excesses, wins = _excesses(self.prior, self.discount), xp.round(pulls * evidence.mean)
        known = xp.minimum(pulls, len(excesses) - 1)
        known_wins = xp.round(known * evidence.mean).astype(int)
        excess = xp.asarray(excesses)[known_wins, known - known_wins]
        return (self.prior[0] + wins + excess * (worth + known)) / (worth + pulls)

    def check_reward(self, reward: float) -> None:
        if reward not in (0, 1):
            raise InputError(f"Gittins indices need rewards of 0 or 1, got {reward!r}. Use ucb.")

    def check(self, task: Task) -> None:
        super().check(task)
        if task.reward_range != (0, 1):
            raise InputError(
                "Gittins indices need rewards of 0 or 1, and this environment does not declare "
                "that range. Use thompson or ucb."
            )


@functools.lru_cache(maxsize=8)
def _excesses(prior: tuple[float, float], discount: float) -> np.ndarray:
    """Each index less its posterior mean, by wins and losses."""
    table = gittins_table(*prior, discount, pulls=max(100, round(3 / (1 - discount))))
    wins, losses = np.indices(table.shape)
    return table - (prior[0] + wins) / (sum(prior) + wins + losses)


RULES: dict[str, type[BanditRule]] = {
    "epsilon-greedy": EpsilonGreedyBandit,
    "ucb": UCB,
    "thompson": ThompsonSampling,
    "gittins": Gittins,
}


def rule_of(rule: BanditRule | str) -> BanditRule:
    """The rule that `rule` is, or names."""
    if isinstance(rule, BanditRule):
        return rule
    if str(rule) not in RULES:
        raise InputError(f"there is no bandit rule {rule!r}. {suggestion(str(rule), RULES)}")
    return RULES[rule]()


def rule_name(rule: BanditRule) -> str:
    """Its built-in name, or else that of its class."""
    return next((name for name, kind in RULES.items() if type(rule) is kind), type(rule).__name__)
