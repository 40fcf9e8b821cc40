"""How good some policies are for each player, and how far they are from an equilibrium."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailwise.errors import InputError
from tailwise.games.decision import Batch, batch_of_one
from tailwise.games.game import Game
from tailwise.games.responses import best_response
from tailwise.risk import RiskMeasure, parse_risk

Risks = str | RiskMeasure | Sequence[str | RiskMeasure]
"""One risk measure for all the players, or one for each."""


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    game: Game
    risks: tuple[RiskMeasure, ...]
    policies: list[np.ndarray]
    """For each player: (type, [state,] action)."""
    utilities: np.ndarray
    """(player, t1, .., tN). With `game.prior`, each player's distribution of utility."""
    values: np.ndarray
    """Each player's objective: their risk of that distribution."""
    gains: np.ndarray
    """What each player can add to their objective by deviating alone."""
    deviations: list[np.ndarray]
    """The policies that add it."""
    exact: bool
    """Whether no deviation can add more. If not, `gains` and `exploitability` are lower bounds."""

    @property
    def means(self) -> np.ndarray:
        return self.utilities.reshape(self.game.players, -1) @ self.game.prior.ravel()

    @property
    def welfare(self) -> float:
        """The sum of the objectives."""
        return float(self.values.sum())

    @property
    def exploitability(self) -> float:
        return float(self.gains.max())

    @property
    def relative_exploitability(self) -> float:
        """The largest gain as a share of the same player's stakes."""
        return float((self.gains / self.game.stakes).max())


def assess(game: Game, policies: Sequence[Any], risk: Risks = "mean") -> Assessment:
    """Evaluate any policies exactly, and find each player's best deviation from them.

    >>> dilemma = Game.from_payoffs([[3, 0], [5, 1]], [[3, 5], [0, 1]])
    >>> assess(dilemma, [[[1, 0]], [[1, 0]]]).exploitability
    2.0
    """
    risks = each_players_risk(risk, game.players)
    if len(policies) != game.players:
        raise InputError(f"got {len(policies)} policies. Give {game.players}, one for each player.")
    checked = [game.checked_policy(player, policy) for player, policy in enumerate(policies)]
    batch, inner = Batch([game]), [batch_of_one(policy) for policy in checked]
    utilities, values, gains, deviations, exact = [], [], [], [], True
    for player, (measure, policy) in enumerate(zip(risks, inner, strict=True)):
        decision = batch.decision(player, inner)
        own_first = decision.play(policy).utilities
        utilities.append(batch.in_order(player, own_first)[..., 0])
        values.append(measure.score(own_first.ravel(), decision.prior.ravel()))
        response = best_response(decision, measure, policy, game.stakes[player])
        gains.append(max(response.value - values[-1], 0.0))
        deviations.append((response.policy if gains[-1] else policy).reshape(checked[player].shape))
        exact &= response.exact
    figures = np.array(utilities), np.array(values), np.array(gains)
    return Assessment(game, risks, checked, *figures, deviations, exact)


def each_players_risk(risk: Risks, players: int) -> tuple[RiskMeasure, ...]:
    given = list(risk) if isinstance(risk, Sequence) and not isinstance(risk, str) else [risk]
    if len(given) not in (1, players):
        raise InputError(
            f"got {len(given)} risk measures for {players} players. Give one for all of them, or "
            "one for each in order."
        )
    return tuple(map(parse_risk, given)) * (players // len(given))
