"""Crossing a main road, on which an unknown share of the drivers do not yield."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from tailwise.envs import maps, sketch
from tailwise.envs.episodic import Episodes
from tailwise.envs.tabular import OutcomeTable, Row, TabularEnvironment, from_rows
from tailwise.planning import MDP, Labels, stack
from tailwise.settings import NonNegative, Positive, Share

LONGEST_GAP, CROSSING_TIME = 8, 6
"""Seconds."""
GAPS = np.arange(1, LONGEST_GAP + 1)
ARRIVING, WAVED_ON, CROSSED, CRASHED = 0, *range(LONGEST_GAP + 1, LONGEST_GAP + 4)
"""The states between the first two are the gaps, by their seconds."""
WAIT, GO = 0, 1
WAITING_COST, CROSSING_REWARD = 1.0, 10.0
SHARES = (0, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8)
"""Of unyielding drivers, for a prior that does not know even their order of magnitude."""


class GapAcceptance(TabularEnvironment):
    """The driver sees the gap before the next car, from 1 to 8 seconds, and waits or goes.

    Waiting costs 1 and brings another gap. Crossing pays 10 and takes 6 seconds, so in a shorter
    gap the other driver has to yield. One who does not hits the crossing car: always in a gap of 1
    second, and less often as the gap nears 6. Of those who yield, some stop and wave the waiting
    driver on, which tells a little of their share at no risk. On arriving, both actions wait.
    """

    can_fail: ClassVar[bool] = True

    horizon: PositiveInt = 50
    unyielding: Share = 0.4
    """The share of drivers who do not yield."""
    courtesy: Share = 0.1
    """The share of the others who stop."""
    mean_gap: Positive = 3.0
    """Seconds. Gaps are exponential, rounded up, and cut at 8."""
    crash_cost: NonNegative = 50.0

    @property
    def failing_states(self) -> list[int]:
        return [CRASHED]

    @property
    def candidates(self) -> OutcomeTable:
        """A prior for a driver who knows this junction, but not `unyielding`."""
        towns = [self.replace(unyielding=share).mdp for share in SHARES]
        return OutcomeTable.of(stack(towns, names=SHARES))

    def build(self) -> MDP:
        waved = self.courtesy * (1 - self.unyielding)
        chances = [*np.diff(np.exp(-(GAPS - 1) / self.mean_gap), append=0) * (waved - 1), waved]
        crashes = self.unyielding * np.maximum(CROSSING_TIME - GAPS, 0) / (CROSSING_TIME - 1)
        waits = [(ARRIVING, GO), *((state, WAIT) for state in range(CROSSED))]
        rows: list[Row] = [
            (*pair, to, chance, -WAITING_COST)
            for pair in waits
            for to, chance in enumerate(chances, start=1)
        ]
        for state, crash in enumerate([*crashes, 0.0], start=1):
            rows.append((state, GO, CROSSED, 1 - crash, CROSSING_REWARD))
            rows.append((state, GO, CRASHED, crash, -self.crash_cost))
        states = ("arriving", *(f"{gap} s" for gap in GAPS), "waved on", "crossed", "crashed")
        return from_rows(rows, Labels(states, ("wait", "go")))

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        now = int(state.states[index])
        ours = {ARRIVING: -1.6j, CROSSED: 1.2j, CRASHED: -0.2j}.get(now, -1.2j)
        theirs = {ARRIVING: -8.5, WAVED_ON: -1.1, CROSSED: -1.5, CRASHED: -0.6}.get(now, -0.5 - now)
        drawing = sketch.Sketch(-9 - 2j, 2 + 2j)
        drawing.bar(-9, 2, 1, sketch.FAINT)
        drawing.bar(-2j, 2j, 1, sketch.FAINT)
        drawing.bar(theirs - 0.4, theirs + 0.4, 0.45, sketch.AMBER)
        colour = maps.COLOURS[maps.LAVA] if now == CRASHED else sketch.BLUE
        drawing.bar(ours - 0.4j, ours + 0.4j, 0.45, colour)
        return drawing.picture()
