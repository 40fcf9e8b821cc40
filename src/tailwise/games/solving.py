"""Solving games by a named method, with a plain account of how far it got."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tailwise.errors import InputError, check_whole, checked_seed, suggestion
from tailwise.games import learning
from tailwise.games.assessing import Assessment, Risks, assess, each_players_risk
from tailwise.games.decision import Batch, softmax
from tailwise.games.game import Game
from tailwise.games.lotteries import Lottery, find_lottery
from tailwise.games.path import FAINT_TILT, follow_path
from tailwise.risk import RiskMeasure
from tailwise.risk.measure import check_finite

PATH = "path-following"
LEARNERS = {
    "best-response": learning.iterated_best_response,
    "fictitious-play": learning.fictitious_play,
    "dual-ascent": learning.dual_ascent,
}
ITERATIONS = {PATH: 5000, "best-response": 60, "fictitious-play": 300, "dual-ascent": 1000}
"""The methods, each with its default number of iterations."""
TILTS = (FAINT_TILT, 1, 2, 3, 4)
"""The spread of the starting logits of each path. One is tried only if those before it fail."""
TOLERANCE = 1e-3
MOST_UNKNOWNS = 600


@dataclasses.dataclass(frozen=True, eq=False)
class Solution(Assessment):
    method: str
    iterations: int
    tolerance: float
    cycled: bool = False
    lottery: Lottery | None = None
    """An equilibrium of draws among policies, where path following finds no stationary one."""

    @property
    def status(self) -> Literal["converged", "cycled", "stopped-short"]:
        if self.relative_exploitability <= self.tolerance:
            return "converged"
        return "cycled" if self.cycled else "stopped-short"

    @property
    def verdict(self) -> str:
        """The status in words, with what is proved and what to try next."""
        gain = f"{self.exploitability:.3g}"
        if self.status == "converged" and self.exact:
            return f"This is an equilibrium: the best deviation of any player gains {gain}."
        if self.status == "converged":
            return (
                f"This looks like an equilibrium: the best deviation found gains {gain}. That "
                "exploitability is only a lower bound, so a better deviation may exist."
            )
        worst = int((self.gains / self.game.stakes).argmax())
        happened = "cycled" if self.cycled else "stopped short"
        advice = {
            PATH: "Try more iterations or another seed, but there may be none if the game has "
            "both states and hidden types, or a risk measure is not concave.",
            "dual-ascent": f"This method seeks welfare; for an equilibrium, use {PATH}.",
        }.get(self.method, f"Use {PATH}{'' if self.cycled else ', or more iterations'}.")
        if self.lottery:
            advice = (
                "There may be no stationary one. One was found in which each type draws a "
                f"policy before play (exploitability at least {self.lottery.exploitability:.3g}): "
                "see `lottery` in the solution or in --json."
            )
        return (
            f"This is not an equilibrium: {self.method} {happened} after {self.iterations:,} "
            f"iterations, and {self.game.names.players[worst]} can gain "
            f"{'' if self.exact else 'at least '}{self.gains[worst]:.3g} by deviating. {advice}"
        )

    def summary(self) -> dict[str, Any]:
        """Everything but the deviations, as plain data."""
        plain = ("exploitability", "exact", "welfare", "status", "verdict", "method", "iterations")
        arrays = ("values", "means", "gains", "utilities")
        return {
            "policies": [policy.tolist() for policy in self.policies],
            **{name: getattr(self, name).tolist() for name in arrays},
            **{name: getattr(self, name) for name in plain},
            "lottery": self.lottery.summary() if self.lottery else None,
            "prior": self.game.prior.tolist(),
            "risks": list(map(str, self.risks)),
            "names": self.game.names._asdict(),
        }


def solve_games(
    games: Sequence[Game],
    risk: Risks = "mean",
    *,
    method: str = PATH,
    iterations: int | None = None,
    tolerance: float = TOLERANCE,
    seed: int = 0,
) -> list[Solution]:
    """Solve games of one shape: all together, except by path following, which takes them in turn.

    A solution has converged if no player gains more than `tolerance` of their `Game.stakes`.
    """
    if method not in ITERATIONS:
        raise InputError(f"there is no method {method!r}. {suggestion(str(method), ITERATIONS)}")
    iterations = ITERATIONS[method] if iterations is None else iterations
    check_whole("iterations", iterations, 1, 10**8)
    seed = checked_seed(seed)
    check_finite("tolerance", tolerance)
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must be a share in (0, 1), such as 0.001, got {tolerance:g}.")
    _check_alike(games)
    risks, iterations = each_players_risk(risk, games[0].players), int(iterations)
    if method == PATH:
        return [_by_paths(game, risks, iterations, tolerance, seed) for game in games]

    batch, random = Batch(games), np.random.default_rng(seed)
    start = [
        softmax(np.repeat(random.normal(0, FAINT_TILT, (*shape, 1)), batch.size, -1))
        for shape in batch.shapes
    ]
    policies, cycled = LEARNERS[method](batch, risks, start, iterations)
    return [
        Solution(
            **vars(_assessed(game, [policy[..., index] for policy in policies], risks)),
            method=method,
            iterations=iterations,
            tolerance=tolerance,
            cycled=bool(cycled[index]),
        )
        for index, game in enumerate(games)
    ]


def _by_paths(
    game: Game, risks: Sequence[RiskMeasure], most_steps: int, tolerance: float, seed: int
) -> Solution:
    unknowns = sum(math.prod(game.policy_shape(player)) for player in range(game.players))
    if unknowns > MOST_UNKNOWNS:
        raise InputError(
            f"the policies have {unknowns:,} probabilities in all, and {PATH} takes at most "
            f"{MOST_UNKNOWNS}. Use fictitious-play, or fewer types, states or actions."
        )
    # Each step of play loses about the temperature, and a discount near 1 adds up many steps.
    coldest = tolerance * min(0.01, (1 - game.discount) / 10)
    coldest *= min(1, *game.stakes / game.payoff_ranges)  # a temperature is a share of the range
    random, tried, steps = np.random.default_rng(seed), [], 0
    for spread in TILTS:
        tilt = random.normal(0, spread, unknowns)
        policies, _, taken = follow_path(game, risks, tilt, coldest, most_steps - steps)
        tried.append(_assessed(game, policies, risks))
        steps += taken
        if tried[-1].relative_exploitability <= tolerance or steps == most_steps:
            break
    best = min(tried, key=lambda assessment: assessment.relative_exploitability)
    found = Solution(**vars(best), method=PATH, iterations=steps, tolerance=tolerance)
    if found.status == "converged" or game.states == 1 or len(tried) == 1:
        return found  # a single path that failed used up the iterations
    return dataclasses.replace(found, lottery=find_lottery(best, tolerance, coldest))


def _assessed(game: Game, policies: list[np.ndarray], risks: Risks) -> Assessment:
    return assess(game, [p.reshape(game.policy_shape(i)) for i, p in enumerate(policies)], risks)


def _check_alike(games: Sequence[Game]) -> None:
    if not games or not all(isinstance(game, Game) for game in games):
        raise InputError("games must be a list of at least one Game.")
    for index, game in enumerate(games):
        if game.rewards.shape != games[0].rewards.shape:
            raise InputError(
                f"games[{index}] has rewards of shape {game.rewards.shape}, but games[0] has "
                f"{games[0].rewards.shape}. Solve games of different shapes apart."
            )
