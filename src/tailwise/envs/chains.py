"""Two small tests of exploration (Strens 2000), in which an easy reward hides a better one."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from tailwise.envs.tabular import Row, TabularEnvironment, from_rows
from tailwise.planning import MDP
from tailwise.settings import SettingError, Share

RETURN, ADVANCE = 0, 1
SMALL_PRIZE, LARGE_PRIZE = 2.0, 10.0


class Chain(TabularEnvironment):
    """Action 0 returns to the start and pays 2. Action 1 advances, and pays 10 in the last state.

    >>> Chain(slip=(0, 0.1, 0.2, 0.3, 0.4)).mdp.rewards[-1].tolist()
    [5.2, 6.8]
    """

    length: Annotated[int, Field(ge=2, le=1000)] = 5
    slip: Share | tuple[Share, ...] = 0.2
    """The probability of the other action's effect: one for all states, or one for each."""

    @model_validator(mode="after")
    def _check_slips(self) -> Self:
        if isinstance(self.slip, tuple) and len(self.slip) != self.length:
            raise SettingError("slip", f"give one number, or one for each of {self.length} states.")
        return self

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, LARGE_PRIZE

    def build(self) -> MDP:
        rows: list[Row] = []
        last = self.length - 1
        for state, slip in enumerate(np.broadcast_to(self.slip, self.length)):
            for action, advances in ((RETURN, slip), (ADVANCE, 1 - slip)):
                prize = LARGE_PRIZE * (state == last)
                rows.append((state, action, 0, 1 - advances, SMALL_PRIZE))
                rows.append((state, action, min(state + 1, last), advances, prize))
        return from_rows(rows)


class DoubleLoop(TabularEnvironment):
    """Two loops of five steps. Action 0 enters one that advances on any action and pays 1. Action 1
    enters one that pays 2, from which action 0 drops to the start."""

    def build(self) -> MDP:
        following = [(1, 5), (2, 2), (3, 3), (4, 4), (0, 0), (0, 6), (0, 7), (0, 8), (0, 0)]
        prizes = {4: 1.0, 8: 2.0}
        return from_rows(
            (state, action, to, 1.0, prizes.get(state, 0.0))
            for state, choices in enumerate(following)
            for action, to in enumerate(choices)
        )
