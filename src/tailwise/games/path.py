"""Finding an equilibrium by following smoothed ones as the temperature falls.

At temperature `T`, each type plays the softmax of its risk-weighted advantages over `T`, and the
risk measure is blurred by `T`. A hot game has one such equilibrium. The curve that starts there
leads to an equilibrium of the game itself, though it may fold back on the way, so it is followed
by its length (pseudo-arclength continuation).

A point on it holds `asinh` of every logit, and then `log(1 / T)`. The logit of an unused action
grows as `1 / T`, so in these terms the curve ends in a straight line.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailwise.games.complex_step import linearise
from tailwise.games.decision import Batch, Policies, by_profile, softmax
from tailwise.games.game import Game
from tailwise.games.weights import blurred
from tailwise.risk import RiskMeasure

LONGEST_STEP, SHORTEST_STEP = 1.5, 1e-8
NEWTON_STEPS = 6
LEAST_COSINE = 0.8
"""A step that turns more sharply than this may have landed on another curve."""
FAINT_TILT, TILT_FADES_AT = 0.02, 1e-3
NUMBERS_AT_ONCE = 500_000


class Homotopy:
    """The equations of the curve. `tilt`, added to the logits, breaks the game's symmetries."""

    def __init__(self, game: Game, risks: Sequence[RiskMeasure], tilt: np.ndarray) -> None:
        self.batch, self.ranges, self.tilt = Batch([game]), game.payoff_ranges, tilt
        decisions = [self.batch.decision(i, self.batch.uniform()) for i in range(game.players)]
        self.weights = [blurred(risk, d.masses) for risk, d in zip(risks, decisions, strict=True)]
        self.beliefs = [decision.beliefs for decision in decisions]
        self.ends = np.cumsum([math.prod(shape) for shape in self.batch.shapes])
        largest = game.rewards[0].size // min(game.actions) + game.prior.size * game.states**2
        self.at_once = max(1, NUMBERS_AT_ONCE // largest)

    def policies(self, points: np.ndarray) -> Policies:
        parts = np.split(np.sinh(points[:-1]), self.ends[:-1])
        return [
            softmax(logits.reshape(*shape, -1))
            for logits, shape in zip(parts, self.batch.shapes, strict=True)
        ]

    def errors(self, points: np.ndarray) -> np.ndarray:
        """`T` times the logits, less the advantages, for each column of `points`."""
        policies, temperature = self.policies(points), np.exp(-points[-1])
        advantages = [self._advantages(i, policies, temperature) for i in range(len(policies))]
        tilt = self.tilt[:, None] * temperature / (temperature + TILT_FADES_AT)
        return temperature * (np.sinh(points[:-1]) - tilt) - np.concatenate(advantages)

    def _advantages(self, player: int, policies: Policies, temperature: np.ndarray) -> np.ndarray:
        outcome = self.batch.decision(player, policies).play(policies[player])
        scale = self.ranges[player]
        weights = self.weights[player](by_profile(outcome.utilities), scale * temperature)
        # A type outside the tail, or a state off the path, adds nothing to the objective. These
        # floors, which vanish with the temperature, have it play well on average all the same.
        floor, visits = temperature * self.beliefs[player], outcome.visits + temperature
        weights = weights.reshape(outcome.utilities.shape) + floor
        sizes = np.sqrt(weights**2 + floor**2)  # weights can be negative under `mean-std`
        total = (sizes[:, :, None] * visits).sum(1)[:, :, None]
        advantages = outcome.gradient(weights[:, :, None] * visits) / (scale * total)
        return advantages.reshape(-1, len(temperature))


class _Landing(NamedTuple):
    point: np.ndarray
    tangent: np.ndarray
    newton_steps: int


def follow_path(
    game: Game, risks: Sequence[RiskMeasure], tilt: np.ndarray, coldest: float, most_steps: int
) -> tuple[Policies, float, int]:
    """The policies at the coldest point reached, its temperature, and the steps taken.

    Temperatures are shares of each player's payoff range.
    """
    homotopy = Homotopy(game, risks, tilt)
    hot = np.append(np.arcsinh(tilt), math.log((1 - game.discount) / 100))
    here = _Landing(hot, np.eye(len(hot))[-1], 0)
    best, length, steps = hot, 1.0, 0
    while best[-1] < -math.log(coldest) and steps < most_steps and length > SHORTEST_STEP:
        steps += 1
        landed = _step(homotopy, here, length)
        if landed is None:
            length /= 2
            continue
        here, best = landed, max(best, landed.point, key=lambda point: point[-1])
        length = min(length * (2 if landed.newton_steps <= 3 else 1), LONGEST_STEP)
    return homotopy.policies(best[:, None]), math.exp(-best[-1]), steps


def _step(homotopy: Homotopy, here: _Landing, length: float) -> _Landing | None:
    """Go along the tangent, then back to the curve by Newton's method. None if that is unsafe."""
    point = here.point + length * here.tangent / np.abs(here.tangent).max()
    sides, allowed = np.zeros((len(point), 2)), length / 2
    sides[-1, 1] = 1
    for count in range(1, NEWTON_STEPS + 1):
        errors, jacobian = linearise(homotopy.errors, point, homotopy.at_once)
        scales = np.cosh(point[:-1]) * np.exp(-point[-1])
        bordered = np.vstack([jacobian / scales[:, None], here.tangent])
        sides[:-1, 0] = -errors / scales
        try:
            correction, tangent = np.linalg.solve(bordered, sides).T
        except np.linalg.LinAlgError:
            return None
        size = np.abs(correction).max()
        if not size <= allowed:
            return None
        point, allowed = point + correction, min(allowed, 2 * size + 1e-9)
        if np.abs(sides[:, 0]).max() < 1e-2 and size < 1e-3 * length:
            tangent = tangent / np.linalg.norm(tangent)
            # The determinant keeps its sign along a curve, folds included.
            same_curve = np.linalg.slogdet(bordered).sign > 0
            smooth = tangent @ here.tangent > LEAST_COSINE
            return _Landing(point, tangent, count) if same_curve and smooth else None
    return None
