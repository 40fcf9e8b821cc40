"""The best policy for a risk of the whole return, with the risk that it really attains."""

import contextlib
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning.budgets import affordable_points, optimise_cvar
from tailwise.planning.building import from_outcomes
from tailwise.planning.dynamic import TIE, optimum
from tailwise.planning.entropic import EntropicProgramme
from tailwise.planning.epistemic import ersbi, over_models
from tailwise.planning.limits import TooLargeError, check_timing, steps_that_matter
from tailwise.planning.mdp import MDP
from tailwise.planning.policy import TabularPolicy, start_index, values_from
from tailwise.planning.returns import FEWEST_BINS, NEGLIGIBLE, affordable_bins, return_distribution
from tailwise.planning.switching import improved
from tailwise.planning.undiscounted import natural_horizon
from tailwise.risk import CVaR, Entropic, EVaR, Mean, RiskMeasure, WorstCase, parse_risk
from tailwise.risk.spelling import NEUTRAL

AVERSIONS = (0.25, 0.5, 1, 2, 4, 8, math.inf)
"""Those tried where no exact method applies, in units of 1 / the return's standard deviation."""


class Attained(NamedTuple):
    """What a policy attains from its start."""

    policy: TabularPolicy
    value: float
    """The objective: the epistemic risk of `model_values`."""
    mean: float
    model_values: np.ndarray
    """The risk of the return in each model."""
    model_means: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """The best policy found, beside the one found for the mean."""

    mdp: MDP
    risk: RiskMeasure
    epistemic_risk: RiskMeasure
    best: Attained
    neutral: Attained

    @property
    def policy(self) -> TabularPolicy:
        return self.best.policy

    @property
    def value(self) -> float:
        """The objective that the policy attains from its start."""
        return self.best.value

    @property
    def mean(self) -> float:
        return self.best.mean

    @property
    def optimal(self) -> bool:
        """Whether a dynamic programme found the policy, and not a heuristic."""
        return _is_solvable(self.mdp, self.risk)

    @property
    def objective(self) -> str:
        if not self.mdp.batched or self.risk == self.epistemic_risk == Mean():
            return str(self.risk)
        return f"{self.epistemic_risk} of the models' {self.risk}"

    def summary(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "mean": self.mean,
            "risk": str(self.risk),
            "epistemic_risk": str(self.epistemic_risk),
            "optimal": self.optimal,
            "neutral": {"value": self.neutral.value, "mean": self.neutral.mean},
            **self.policy.summary(),
            "models": dict(
                zip(self.mdp.labels.models, self.best.model_values.tolist(), strict=False)
            ),
        }


def attained(
    mdp: MDP,
    policy: TabularPolicy,
    risk: RiskMeasure | str = "mean",
    epistemic_risk: RiskMeasure | str = "mean",
) -> Attained:
    """Evaluate any policy, by a method that is independent of how it was found."""
    risk = parse_risk(risk)
    policy.check_fits(mdp)
    aversion = _aversion(risk)
    if aversion is None or policy.budget:
        returns = return_distribution(mdp, policy)
        values, means = risk(*returns), Mean()(*returns)
    else:
        means = values_from(mdp, policy)[..., policy.start]
        values = EntropicProgramme(mdp, policy).evaluate(aversion) if aversion else means
    values, means = np.atleast_1d(values, means)
    value = over_models(mdp, parse_risk(epistemic_risk), values)
    return Attained(policy, float(value), float(mdp.masses @ means), values, means)


def best_policy(
    mdp: MDP,
    discount: float,
    horizon: int | None = None,
    *,
    start: Any = None,
    risk: RiskMeasure | str = "mean",
    epistemic_risk: RiskMeasure | str = "mean",
) -> Solution:
    """The best policy found from the state labelled `start`, never worse than the neutral one.

    For a set of models the objective is composite risk.
    """
    check_timing(discount, horizon)
    risk, epistemic_risk = parse_risk(risk), parse_risk(epistemic_risk)
    first = start_index(mdp, start)
    if mdp.terminal[first]:
        raise InputError(f"state {mdp.labels.states[first]!r} has no actions. Start elsewhere.")
    if discount == 1 and horizon is None and _aversion(risk) != 0:
        horizon = natural_horizon(mdp)
    if _aversion(risk) is None:  # refuse a problem that is too large before any work
        steps = steps_that_matter(discount, horizon, NEGLIGIBLE)
        affordable_bins(mdp, steps)
        if isinstance(risk, CVaR) and not mdp.batched:
            affordable_points(mdp, steps)

    def for_mean_returns(attitude: RiskMeasure) -> TabularPolicy:
        problem = (discount, horizon, first)
        if not mdp.batched:
            return TabularPolicy.of(mdp, optimum(mdp, discount, horizon).actions, *problem)
        actions = ersbi(mdp, discount, attitude, horizon=horizon, start=first).actions
        return improved(mdp, TabularPolicy.of(mdp, actions, *problem), attitude)

    base = neutral = for_mean_returns(Mean())
    if mdp.batched and epistemic_risk != Mean():
        base = for_mean_returns(epistemic_risk)
    if _aversion(risk) == 0:
        policy = base
    elif _is_solvable(mdp, risk):
        policy = _optimal(mdp, neutral, risk)
    else:
        policy = _best_of_several(mdp, base, risk, epistemic_risk)
    plain = attained(mdp, neutral, risk, epistemic_risk)
    best = plain if policy is neutral else attained(mdp, policy, risk, epistemic_risk)
    margin = TIE * abs(plain.value) * (-1 if policy is base else 1)  # ties go to the simpler one
    best = best if best.value > plain.value + margin else plain
    return Solution(mdp, risk, epistemic_risk, best, plain)


def _is_solvable(mdp: MDP, risk: RiskMeasure) -> bool:
    return not mdp.batched and (_aversion(risk) is not None or isinstance(risk, EVaR | CVaR))


def _aversion(risk: RiskMeasure) -> float | None:
    """The aversion at which entropic risk is this measure, if there is one."""
    if risk in NEUTRAL:
        return 0
    if isinstance(risk, Entropic):
        return risk.aversion
    return math.inf if isinstance(risk, WorstCase) else None


def _optimal(mdp: MDP, neutral: TabularPolicy, risk: RiskMeasure) -> TabularPolicy:
    if isinstance(risk, CVaR):
        return optimise_cvar(mdp, neutral, risk.level)
    programme = EntropicProgramme(mdp, neutral)
    if isinstance(risk, EVaR):
        return programme.optimise_evar(risk.level)
    return programme.optimise(_aversion(risk) or 0)[0]


def _best_of_several(
    mdp: MDP, base: TabularPolicy, risk: RiskMeasure, epistemic_risk: RiskMeasure
) -> TabularPolicy:
    """The best by a rough evaluation of: entropic policies, and the pooled model's optimum."""
    aversion, policies = _aversion(risk), [base]
    if aversion is None:
        values, masses = return_distribution(mdp, base, bins=FEWEST_BINS, negligible=0.03)
        means = Mean()(values, masses)
        spread = np.sqrt(Mean()((values - means[..., None]) ** 2, masses).mean()) or 1
        seeking = risk(np.linspace(-1, 1, 101)) > 1e-9
        aversions = list(np.divide(AVERSIONS, -spread if seeking else spread))
    else:
        aversions = [aversion]
    programme = EntropicProgramme(mdp, base)
    policies += [programme.optimise(each, epistemic_risk)[0] for each in aversions]
    if mdp.batched and _is_solvable(pooled := _pooled(mdp), risk):
        start = mdp.labels.states[base.start]
        with contextlib.suppress(TooLargeError):
            found = best_policy(pooled, base.discount, base.horizon, start=start, risk=risk)
            policies.append(found.policy)

    def score(policy: TabularPolicy) -> float:
        if aversion is not None:
            return attained(mdp, policy, risk, epistemic_risk).value
        bins = FEWEST_BINS * max(1, 8 // mdp.models)
        returns = return_distribution(mdp, policy, bins=bins, negligible=0.03)
        return over_models(mdp, epistemic_risk, np.atleast_1d(risk(*returns)))

    return max(policies, key=score)


def _pooled(models: MDP) -> MDP:
    """The mean MDP with all the models' reward outcomes: a model drawn afresh at each step."""
    *transition, probability, reward, model = models.listing()
    distinct, which = np.unique([*transition, reward], axis=1, return_inverse=True)
    masses = np.bincount(which, probability * models.masses[model])
    state, action, next_state = distinct[:3].astype(int)
    labels = models.labels._replace(models=())
    return from_outcomes(state, action, next_state, masses, distinct[3], labels=labels)
