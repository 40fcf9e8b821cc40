"""Slippery grid worlds. The actions are up, right, down and left."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from tailwise.envs import maps, sketch
from tailwise.envs.episodic import Episodes
from tailwise.envs.maps import FLAG, GOAL, LAVA, START, Map
from tailwise.envs.tabular import Row, TabularEnvironment, from_rows
from tailwise.errors import InputError
from tailwise.planning import MDP, Labels

Slip = Annotated[float, Field(ge=0, le=0.5)]
LAKES = {
    "small": ("S.LLL.G", ".......", ".......", ".......", "..LLL.."),
    "large": (
        "S...LL....",
        "....LL....",
        "..........",
        "..........",
        "LL..LLL...",
        "LL..LLL...",
        "....LLL...",
        "..........",
        "..........",
        "...LLL...G",
    ),
}
LAKE_REWARDS, STEP_REWARD = {GOAL: 50.0, LAVA: -50.0}, -1.0
MAZE = ("S#*.#.G", ".#..#..", ".......", "##...##", "......*", "*.....#")
MAZE_CELLS = maps.open_cells(MAZE)
FLAGS = [cell for cell, kind in MAZE_CELLS.items() if kind == FLAG]
FLAG_SETS = 2 ** len(FLAGS)


class LavaLake(TabularEnvironment):
    """A step costs 1. The goal pays 50, and lava costs 50 and is a failure; both end the episode.

    The states are the cells that are not walls, row by row.
    """

    can_fail: ClassVar[bool] = True

    horizon: PositiveInt = 200
    encoding: str | None = None
    """That of the map's file."""
    map: Map = LAKES["small"]
    """`small`, `large`, the path of a text file, or the rows themselves."""
    slip: Slip = 0.1
    """The probability of moving to each side instead."""

    @field_validator("map", mode="before")
    @classmethod
    def _read(cls, given: Any, info: ValidationInfo) -> Map:
        if isinstance(given, str) and given in LAKES:
            return LAKES[given]
        if isinstance(given, str) and "\n" in given:
            return maps.parse_map(given.splitlines())
        if isinstance(given, list | tuple):
            return maps.parse_map(str(row) for row in given)
        if not (isinstance(given, str | os.PathLike) and Path(given).is_file()):
            raise InputError(f"there is no file {given}. Give a path, small or large.")
        return maps.read_map(Path(given), info.data.get("encoding"))

    @property
    def first_state(self) -> int:
        return list(maps.open_cells(self.map).values()).index(START)

    @property
    def failing_states(self) -> list[int]:
        kinds = maps.open_cells(self.map).values()
        return [state for state, kind in enumerate(kinds) if kind == LAVA]

    def build(self) -> MDP:
        cells = maps.open_cells(self.map)
        index = {cell: state for state, cell in enumerate(cells)}
        rows = [
            (index[cell], action, index[to], probability, LAKE_REWARDS.get(cells[to], STEP_REWARD))
            for cell, kind in cells.items()
            if kind not in LAKE_REWARDS
            for action, to, probability in maps.moves(cells, cell, self.slip)
        ]
        return from_rows(rows, Labels(tuple(f"{r},{c}" for r, c in cells), tuple(maps.DIRECTIONS)))

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        return maps.draw_map(self.map, list(maps.open_cells(self.map))[state.states[index]])


class Maze(TabularEnvironment):
    """Collect three flags (Dearden, Friedman and Russell 1998). Any action at the goal pays the
    number held, and leads back to the start with none.

    A state is 8 times the cell's place among those that are not walls, plus a bit for each flag.
    """

    slip: Slip = 0.05
    """The probability of moving to each side instead."""

    def build(self) -> MDP:
        states = [(cell, held) for cell in MAZE_CELLS for held in range(FLAG_SETS)]
        index = {state: place for place, state in enumerate(states)}
        bits = {cell: 1 << flag for flag, cell in enumerate(FLAGS)}
        rows: list[Row] = []
        for (cell, held), state in index.items():
            for action, to, probability in maps.moves(MAZE_CELLS, cell, self.slip):
                if MAZE_CELLS[cell] == GOAL:
                    rows.append((state, action, self.first_state, probability, held.bit_count()))
                else:
                    rows.append((state, action, index[to, held | bits.get(to, 0)], probability, 0))
        names = tuple(f"{r},{c},{held:03b}" for (r, c), held in states)
        return from_rows(rows, Labels(names, tuple(maps.DIRECTIONS)))

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        place, held = divmod(int(state.states[index]), FLAG_SETS)
        left = [cell for flag, cell in enumerate(FLAGS) if not held >> flag & 1]
        return maps.draw_map(MAZE, list(MAZE_CELLS)[place], left)
