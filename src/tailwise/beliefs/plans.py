"""A cautious policy from a log, with what the log says about its value."""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np

from tailwise.beliefs.logged import LogBelief
from tailwise.beliefs.values import value_distribution
from tailwise.errors import InputError
from tailwise.planning import Log, TabularPolicy, ersbi
from tailwise.planning.limits import MOST_BACKUPS, check_size, check_timing, generator
from tailwise.planning.policy import values_from
from tailwise.risk import Interval, RiskMeasure
from tailwise.risk.intervals import tail_mass

THIN = 10
"""A state's data are thin if its chosen action was logged fewer times than this."""
NOTABLE_CHANCE = 0.01
"""From this `no_action_chance` on, a log of costs gets a warning."""
PLANNING_DRAWS, JUDGING_DRAWS = (32, 1000), (200, 4000)
ENTRIES_A_ROW, PLANNING_ENTRIES, JUDGING_FACTOR = 20, (2_000_000, 8_000_000), 3.75
"""The draws to plan in hold so many probabilities for each row of the log, within these bounds and
those on their number. The draws to judge in hold this many times more."""
ROUGHNESS = 0.01
"""While planning, values may be out by this share of the doubt about a typical action's reward.
The few draws leave more error than that."""
MANY_STATES, FEW_ROWS = 50, 2
"""A log gets a warning if it has this many states, and most have at most this many rows."""


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    policy: TabularPolicy
    epistemic_risk: RiskMeasure
    confidence: float
    values: np.ndarray = dataclasses.field(repr=False)
    """The policy's expected return in models drawn from the posterior, as (draw, state)."""
    visits: np.ndarray = dataclasses.field(repr=False)
    """Rows of the log, as (state, action)."""
    has_end: bool
    no_action_chance: float = 0.0
    """That the policy leads from the start to a state in `no_action`, by the log's frequencies.
    It is discounted like a reward, so a late arrival counts for less."""

    @property
    def value(self) -> float:
        """The posterior mean of the policy's value at the start."""
        return float(self.values[:, self.policy.start].mean())

    @property
    def cautious_value(self) -> float:
        """The epistemic risk of that value, which is what the policy was chosen for."""
        return float(self.epistemic_risk(self.values[:, self.policy.start]))

    @property
    def interval(self) -> Interval:
        return Interval(*self.intervals[self.policy.start].tolist())

    @functools.cached_property
    def intervals(self) -> np.ndarray:
        """Each state's equal-tailed credible interval."""
        tail = tail_mass(self.confidence)
        return np.quantile(self.values, [tail, 1 - tail], axis=0).T

    @functools.cached_property
    def support(self) -> np.ndarray:
        """How many times each state's first action was logged."""
        return self.visits[np.arange(len(self.visits)), self.policy.actions[0]]

    @property
    def thin(self) -> list[str]:
        """States whose action rests on few rows, the thinnest first."""
        order = np.argsort(self.support, kind="stable")
        return [self.policy.labels.states[i] for i in order if 0 < self.support[i] < THIN]

    @property
    def untried(self) -> dict[str, list[str]]:
        """For each state, the actions that were logged only elsewhere. None is ever chosen."""
        states, actions, _ = self.policy.labels
        found: dict[str, list[str]] = {}
        for state, action in np.argwhere((self.visits == 0) & ~self.policy.terminal[:, None]):
            found.setdefault(states[state], []).append(actions[action])
        return found

    @property
    def no_action(self) -> list[str]:
        """States that were reached, but with no logged action. Nothing is earned after them."""
        states = np.flatnonzero(self.policy.terminal[: -1 if self.has_end else None])
        return [self.policy.labels.states[state] for state in states]

    def summary(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "interval": self.interval.summary(),
            "confidence": self.confidence,
            "cautious_value": self.cautious_value,
            "epistemic_risk": str(self.epistemic_risk),
            "rows": int(self.visits.sum()),
            **self.policy.summary(),
            "thin": self.thin,
            "untried": self.untried,
            "no_action": self.no_action,
            "no_action_chance": self.no_action_chance,
        }


def plan_from_log(
    log: Log,
    discount: float,
    horizon: int | None,
    start: Any,
    epistemic_risk: RiskMeasure,
    confidence: float,
    seed: int,
) -> Plan:
    """Plan by ERSBI in posterior draws, and judge in others, which the policy has not fitted."""
    check_timing(discount, horizon)
    random = generator(seed)
    tail_mass(confidence)
    if discount == 1 and horizon is None:
        raise InputError(
            "a log cannot show that episodes always end, so discount 1 needs a horizon. "
            "Give one, or a discount such as 0.999."
        )
    belief = LogBelief.of(log)
    first = int(log.state[0]) if start is None else log.labels.state_index(start)
    if not belief.visits[first].any():
        raise InputError(f"no action is logged in state {str(start)!r}. Start elsewhere.")
    room = np.clip(ENTRIES_A_ROW * len(log.state), *PLANNING_ENTRIES) / belief.entries
    planning = int(np.clip(room, *PLANNING_DRAWS))
    judging = int(np.clip(JUDGING_FACTOR * room, *JUDGING_DRAWS))
    work = (horizon or 0) * judging * belief.entries
    check_size("steps × transitions drawn", work, MOST_BACKUPS, "Use a discount, with no horizon.")
    _warn_of_lone_states(belief.visits.sum(axis=1))

    models = belief.sample(random, planning)
    tolerance = ROUGHNESS * float(np.median(belief.rewards.scale[belief.allowed]))
    actions = ersbi(
        models, discount, epistemic_risk, horizon=horizon, start=first, tolerance=tolerance
    ).actions
    policy = TabularPolicy.of(models, actions, discount, horizon, first)
    del models  # the largest thing held
    relevant = belief.restricted(policy.actions)
    values = value_distribution(relevant, policy, discount, horizon, draws=judging, seed=random)
    chance = _no_action_chance(belief, policy, log.has_end)
    if chance >= NOTABLE_CHANCE and min(log.reward.mean(), values[:, first].mean()) < 0:
        warnings.warn(
            "the policy leads to a state with no logged action. Rewards here are mostly costs, so "
            "such a state looks free, and the value may be too high. If episodes end there, mark "
            "those rows in a `terminated` column; if not, log what follows.",
            stacklevel=3,
        )
    return Plan(policy, epistemic_risk, confidence, values, belief.visits, log.has_end, chance)


def _warn_of_lone_states(rows: np.ndarray) -> None:
    lone, acting = np.count_nonzero(rows[rows <= FEW_ROWS]), np.count_nonzero(rows)
    if acting >= MANY_STATES and lone > acting / 2:
        warnings.warn(
            f"{lone:,} of the {acting:,} states with an action have at most {FEW_ROWS} rows, so "
            "the result is mostly the prior's. States are labels, and similar ones share nothing. "
            "If they are measurements, group them into ranges.",
            stacklevel=4,
        )


def _no_action_chance(belief: LogBelief, policy: TabularPolicy, has_end: bool) -> float:
    """The policy's value if arriving in such a state paid 1, and nothing else paid."""
    silent = policy.terminal.copy()
    silent[-1] &= not has_end
    if not silent.any():
        return 0.0
    seen = belief.frequencies()
    arrivals = (seen.transitions @ silent).reshape(seen.rewards.shape)
    chance = values_from(dataclasses.replace(seen, rewards=arrivals), policy)[policy.start]
    return max(0.0, round(float(chance), 9))  # a linear solve leaves traces where 0 is due
