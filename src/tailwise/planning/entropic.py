"""Entropic risk of the whole return, and EVaR as a search over it (Hau, Petrik and Ghavamzadeh).

The programme is exact when the aversion at step t is `aversion * discount**t`. An infinite
aversion gives the worst case.
"""

import dataclasses
import functools
import math

import numpy as np

from tailwise.planning.dynamic import Choice, Optimum, backwards, best_actions
from tailwise.planning.epistemic import shared_actions
from tailwise.planning.limits import MOST_BACKUPS, check_size, steps_that_matter
from tailwise.planning.mdp import MDP
from tailwise.planning.policy import TabularPolicy, values_from
from tailwise.risk import Mean, RiskMeasure

NEGLIGIBLE = 1e-7
"""When discounting leaves this share, the rest of the return counts at its mean."""
AVERSIONS = np.geomspace(1, 1e4, 24)
"""Where EVaR's search begins, as multiples of the least aversion that can be best."""


@dataclasses.dataclass(frozen=True)
class EntropicProgramme:
    """Backward induction over the steps that matter, after which `base` takes over."""

    mdp: MDP
    base: TabularPolicy

    def evaluate(self, aversion: float) -> np.ndarray:
        """The entropic risk of `base` itself, from its start, in each model."""
        found = self._backwards(aversion, lambda step, _: self.base.stage(step))
        return found.values[..., self.base.start]

    def optimise(
        self, aversion: float, epistemic_risk: RiskMeasure | None = None
    ) -> tuple[TabularPolicy, np.ndarray]:
        """The best policy and its risk. For a set of models, this is ERSBI's choice instead."""

        def choose(step: int, scores: np.ndarray) -> np.ndarray:
            if not self.mdp.batched:
                return best_actions(self.mdp, scores, self.base.stage(step))
            return shared_actions(self.mdp, scores, epistemic_risk or Mean(), self.base.stage(step))

        values, actions = self._backwards(aversion, choose)
        later = self.base.actions[min(len(actions), len(self.base.actions) - 1) :]
        actions = np.concatenate([actions, later.astype(actions.dtype)])[: self.base.horizon]
        return dataclasses.replace(self.base, actions=actions), values[..., self.base.start]

    def optimise_evar(self, level: float) -> TabularPolicy:
        """Maximise `entropic + log(level) / aversion` over the aversion: on a grid, as it can have
        several peaks, and then finely around the highest."""
        from scipy.optimize import minimize_scalar

        best, highest = self.optimise(math.inf)
        gap = values_from(self.mdp, self.base)[self.base.start] - highest
        if gap <= 0:
            return best

        def loss(log_aversion: float) -> float:
            nonlocal best, highest
            policy, entropic = self.optimise(math.exp(log_aversion))
            bound = entropic + math.log(level) / math.exp(log_aversion)
            if bound > highest:
                best, highest = policy, bound
            return -float(bound)

        grid, losses = np.log(-math.log(level) / gap * AVERSIONS), []
        for point in grid:
            losses.append(loss(point))
            if -losses[-1] - math.log(level) / math.exp(point) < highest:
                break  # entropic risk only falls from here, and the bound lies below it
        peak, spacing = grid[np.argmin(losses)], grid[1] - grid[0]
        minimize_scalar(loss, bounds=(peak - spacing, peak + spacing), options={"xatol": 0.01})
        return best

    @functools.cached_property
    def _tail(self) -> tuple[int, np.ndarray]:
        steps = steps_that_matter(self.base.discount, self.base.horizon, NEGLIGIBLE)
        work, mend = steps * len(self.mdp.outcomes.reward), "Shorten the horizon, or use the mean."
        check_size("for entropic risk, steps × outcomes", work, MOST_BACKUPS / 10, mend)
        return steps, values_from(self.mdp, self.base, steps)

    def _backwards(self, aversion: float, choose: Choice) -> Optimum:
        (steps, final), discount = self._tail, self.base.discount

        def backup(step: int, values: np.ndarray) -> np.ndarray:
            return _entropic_backup(self.mdp, values, discount, aversion * discount**step)

        return backwards(self.mdp, steps, backup, choose, final)


def _entropic_backup(mdp: MDP, values: np.ndarray, discount: float, aversion: float) -> np.ndarray:
    """The entropic risk of each action's reward plus the discounted value that follows."""
    first, next_state, probability, reward = mdp.outcomes
    outcome = reward + (discount * values).take(next_state)
    extreme = (np.minimum if aversion > 0 else np.maximum).reduceat(outcome, first[:-1])
    if math.isinf(aversion):
        return extreme.reshape(mdp.rewards.shape)
    exponent = -aversion * (outcome - extreme.repeat(np.diff(first)))
    if exponent.min() > -0.1:  # at a tiny aversion, the plain form would round to 0
        logs = np.log1p(np.add.reduceat(probability * np.expm1(exponent), first[:-1]))
    else:
        logs = np.log(np.add.reduceat(probability * np.exp(exponent), first[:-1]))
    return (extreme - logs / aversion).reshape(mdp.rewards.shape)
