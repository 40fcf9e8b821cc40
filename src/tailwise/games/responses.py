"""The best that one player can do against the others, and whether that is proved."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from tailwise.games.ascent import improve
from tailwise.games.decision import Decision, by_profile, greedy, softmax
from tailwise.games.weights import weights
from tailwise.risk import (
    CVaR,
    DistortionMeasure,
    Entropic,
    EVaR,
    MeanStd,
    RiskMeasure,
    VaR,
    WorstCase,
)
from tailwise.risk.spelling import NEUTRAL

EXACT_WITHIN = 1e-6
"""A response counts as proved if it comes within this share of the stakes of a bound."""
MOST_CUTS, MOST_NODES, MOST_PURE_POLICIES = 300, 2000, 4096
SEARCH_STARTS, SEARCH_STEPS = 24, 150
NUMBERS_AT_ONCE = 2_000_000


class Response(NamedTuple):
    policy: np.ndarray
    value: float
    exact: bool


def best_response(
    decision: Decision, risk: RiskMeasure, current: np.ndarray, stakes: float
) -> Response:
    """Its value is that of a real policy, so it is never too high. The batch is one game."""
    one_shot, curvature = decision.transitions is None, _curvature(risk)
    knows_the_others = np.count_nonzero(decision.prior, axis=1).max() == 1
    monotone = isinstance(risk, DistortionMeasure | Entropic | EVaR) or len(decision.masses) == 1
    if (knows_the_others and monotone) or (risk in NEUTRAL and (one_shot or knows_the_others)):
        return _best_of(decision, risk, _policy_iteration(decision, current), exact=True)
    if one_shot and (curvature < 0 or isinstance(risk, VaR)):
        return _Programme(decision, risk, stakes).solve(current)
    pure = _pure_policies(current.shape)
    if one_shot and curvature > 0 and pure.size:  # a convex function is highest at a corner
        return _best_of(decision, risk, pure, exact=True)
    return _local_search(decision, risk, current, pure)


def _curvature(risk: RiskMeasure) -> int:
    """-1 for a measure known to be concave in the outcomes, 1 for a convex one, and otherwise 0."""
    match risk:
        case EVaR():
            return -1
        case Entropic(aversion) | MeanStd(aversion):
            return -1 if aversion > 0 else 1
        case DistortionMeasure() if not isinstance(risk, VaR):
            bends = np.diff(risk.distort(np.linspace(0, 1, 4097)), 2)
            return -1 if bends.max() < 1e-12 else int(bends.min() > -1e-12)
    return 0


def _values(decision: Decision, risk: RiskMeasure, policies: np.ndarray) -> np.ndarray:
    at_once = max(1, NUMBERS_AT_ONCE // (decision.rewards.size * len(decision.start)))
    parts = np.split(policies, range(at_once, policies.shape[-1], at_once), axis=-1)
    utilities = np.hstack([by_profile(decision.play(part).utilities) for part in parts])
    return risk.score(utilities, decision.masses)


def _best_of(decision: Decision, risk: RiskMeasure, policies: np.ndarray, exact: bool) -> Response:
    values = _values(decision, risk, policies)
    return Response(policies[..., [values.argmax()]], float(values.max()), exact)


def _policy_iteration(decision: Decision, policy: np.ndarray) -> np.ndarray:
    """Optimal for the mean in one shot, and for each type that faces a single MDP."""
    seen = set()
    while policy.tobytes() not in seen:  # rounding can alternate between policies that tie
        seen.add(policy.tobytes())
        policy = greedy(decision.play(policy).gradient(decision.beliefs[:, :, None]))
        if decision.transitions is None:
            break
    return policy


def _pure_policies(shape: tuple[int, ...]) -> np.ndarray:
    """All of them, or none if they are too many."""
    types, states, actions, _ = shape
    few = actions ** (types * states) <= MOST_PURE_POLICIES
    choices = list(itertools.product(range(actions), repeat=types * states)) if few else []
    chosen = np.array(choices, int).T.reshape(types, states, 1, len(choices))
    return 1.0 * (chosen == np.arange(actions)[:, None])


def _local_search(
    decision: Decision, risk: RiskMeasure, current: np.ndarray, pure: np.ndarray
) -> Response:
    """Ascent from the current policy, the best pure one if they are few, and random ones."""
    logits = np.random.default_rng(0).normal(0, 3, (*current.shape[:-1], SEARCH_STARTS))
    best_pure = [_best_of(decision, risk, pure, exact=False).policy] if pure.size else []
    starts = np.concatenate([current, *best_pure, softmax(logits)], axis=-1)
    found = improve(decision, risk, starts, SEARCH_STEPS, last_step=1e-3)
    return _best_of(decision, risk, np.concatenate([found, greedy(found)], axis=-1), exact=False)


class _Programme:
    """A one-shot best response as a linear programme, with payoffs from 0, in units of the stakes.

    Its variables are the policy, a threshold, and for CVaR and VaR one more for each profile.
    """

    def __init__(self, decision: Decision, risk: RiskMeasure, stakes: float) -> None:
        from scipy import sparse

        self.decision, self.risk = decision, risk
        rewards, self.possible = decision.rewards[:, :, 0, :, 0], decision.masses[:, 0] > 0
        paid = rewards[decision.prior[..., 0] > 0]
        self.low, self.unit = paid.min(), min(np.ptp(paid), stakes) or stakes
        self.highest = np.ptp(paid) / self.unit
        self.masses = decision.masses[self.possible, 0]
        blocks = [sparse.coo_array(block) for block in (rewards - self.low) / self.unit]
        self.utilities = sparse.csr_array(sparse.block_diag(blocks))[self.possible]
        self.shape = (len(rewards), 1, rewards.shape[-1], 1)
        self.totals = sparse.kron(sparse.eye(len(rewards)), np.ones((1, rewards.shape[-1])))

    def solve(self, current: np.ndarray) -> Response:
        match self.risk:
            case CVaR(level) if level > self.masses.min():
                return self._maximise(self.utilities, 0, shortfall_costs=self.masses / level)
            case CVaR() | WorstCase():
                return self._maximise(self.utilities, 0)
            case VaR(level):
                return self._maximise(self.utilities, 0, excusable=self.masses / level)
        return self._cutting_planes(current)

    def _cutting_planes(self, policy: np.ndarray) -> Response:
        """A concave objective lies under all its tangents, so their lowest gives a bound."""
        decision, slopes, heights = self.decision, [], []
        best = _best_of(decision, self.risk, policy, exact=False)
        for _ in range(MOST_CUTS):
            utilities = by_profile(decision.play(policy).utilities)
            tangent = weights(self.risk, utilities, decision.masses)[self.possible, 0]
            slopes.append(tangent @ self.utilities)
            value = self.risk.score(utilities, decision.masses)[0]
            heights.append((value - self.low) / self.unit - slopes[-1] @ policy.ravel())
            found = self._maximise(np.array(slopes), np.array(heights))
            if found.exact:
                return max(found, best._replace(exact=True), key=lambda response: response.value)
            policy, best = found.policy, max(best, found, key=lambda response: response.value)
        return best

    def _maximise(
        self,
        slopes: Any,
        heights: Any,
        shortfall_costs: np.ndarray | None = None,
        excusable: np.ndarray | None = None,
    ) -> Response:
        """The policy that lets the threshold rise highest under `heights + slopes @ policy`.

        A row may fall short of it at a cost (CVaR), or be excused outright while the excused rows'
        shares total under 1 (VaR).
        """
        from scipy import optimize, sparse

        rows, size = slopes.shape
        costs = np.zeros(rows) if shortfall_costs is None else shortfall_costs
        shares = np.zeros(rows) if excusable is None else excusable
        most_slack = 0 if shortfall_costs is None else self.highest
        most_slack, reach = (most_slack, 1) if excusable is None else (1, self.highest)
        blocks = [
            [sparse.csr_array(slopes), -np.ones((rows, 1)), reach * sparse.eye(rows)],
            [self.totals, None, None],
            [None, None, shares[None]],
        ]
        ones = np.ones(self.shape[0])
        solved = optimize.milp(
            np.r_[np.zeros(size), -1, costs],
            constraints=optimize.LinearConstraint(
                sparse.bmat(blocks),
                np.r_[np.zeros(rows) - heights, ones, 0],
                np.r_[np.full(rows, np.inf), ones, 1 - 1e-5],
            ),
            bounds=optimize.Bounds(
                np.r_[np.zeros(size), -np.inf, np.zeros(rows)],
                np.r_[np.ones(size), np.inf, np.full(rows, most_slack)],
            ),
            integrality=np.r_[np.zeros(size + 1), shares > 0],
            options={"mip_rel_gap": 0, "node_limit": MOST_NODES},
        )
        chances = np.ones(size) if solved.x is None else solved.x[:size].clip(0)
        policy = chances.reshape(self.shape) / chances.reshape(self.shape).sum(2, keepdims=True)
        found = _best_of(self.decision, self.risk, policy, exact=False)
        attained = (found.value - self.low) / self.unit
        return found._replace(exact=bool(solved.success and -solved.fun - attained < EXACT_WITHIN))
