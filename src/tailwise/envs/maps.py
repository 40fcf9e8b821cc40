"""Text maps of grid worlds: reading one, walking on it and drawing it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tailwise.envs import sketch
from tailwise.errors import InputError

START, GOAL, LAVA, WALL, FLOOR, FLAG = "SGL#.*"
LEGEND = "S (start), G (goal), L (lava), # (wall) and . (floor)"
FROZEN_LAKE = str.maketrans("HF", LAVA + FLOOR)
MOST_CELLS, MOST_BYTES = 10_000, 200_000
DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
COLOURS = {GOAL: "#3d9a5f", LAVA: "#d9482b", WALL: sketch.INK}
Map = tuple[str, ...]
Cell = tuple[int, int]


def read_map(path: Path, encoding: str | None = None) -> Map:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is too large: a map has at most {MOST_CELLS:,} cells.")
        text = path.read_text(encoding=encoding or "utf-8")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            "as in --set env.encoding=utf-16."
        ) from None
    except (OSError, LookupError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    try:
        return parse_map(text.splitlines())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_map(lines: Iterable[str]) -> Map:
    """A character for each cell, in either case. Separators and blank lines are ignored, and
    FrozenLake's H and F are lava and floor.

    >>> parse_map(["s, f, g", "", ".H#"])
    ('S.G', '.L#')
    """
    rows: list[str] = []
    for number, line in enumerate(lines, start=1):
        cells = re.sub(r'[\s,;|"\ufeff]', "", line)
        row = cells.upper().translate(FROZEN_LAKE)
        if odd := re.search(r"[^SGL#.]", row):
            raise InputError(f"line {number} holds {odd[0]!r}. A map has only {LEGEND}.")
        if rows and row and len(row) != len(rows[0]):
            raise InputError(
                f"line {number} has {len(row)} cells, and the first row has {len(rows[0])}. "
                "Make them equally long, with . for floor."
            )
        rows += [row] * bool(row)
    whole = "".join(rows)
    if len(whole) > MOST_CELLS:
        raise InputError(f"the map has {len(whole):,} cells, and the limit is {MOST_CELLS:,}.")
    if whole.count(START) != 1 or GOAL not in whole:
        raise InputError(
            f"a map needs one S and at least one G, and this has {whole.count(START)} and "
            f"{whole.count(GOAL)}."
        )
    return tuple(rows)


def open_cells(rows: Map) -> dict[Cell, str]:
    """All but the walls, row by row."""
    return {(r, c): x for r, row in enumerate(rows) for c, x in enumerate(row) if x != WALL}


def moves(cells: dict[Cell, str], cell: Cell, slip: float) -> Iterator[tuple[int, Cell, float]]:
    """Each action, with where it can lead and how likely that is. Walls and edges stop a move."""
    targets = [(cell[0] + down, cell[1] + right) for down, right in DIRECTIONS.values()]
    for action in range(len(targets)):
        for turn, probability in ((0, 1 - 2 * slip), (-1, slip), (1, slip)):
            target = targets[(action + turn) % len(targets)]
            yield action, target if target in cells else cell, probability


def draw_map(rows: Map, walker: Cell, flags: Iterable[Cell] = ()) -> sketch.Picture:
    margin = max(len(rows) - len(rows[0]), 0) / 2 + 0.6  # a tall map gets a square picture
    drawing = sketch.Sketch(
        complex(-margin, 0.4 - len(rows)), complex(len(rows[0]) - 1 + margin, 0.6)
    )
    for r, row in enumerate(rows):
        for c, kind in enumerate(row):
            centre = complex(c, -r)
            drawing.bar(centre - 0.47, centre + 0.47, 0.94, COLOURS.get(kind, sketch.FAINT))
    for r, c in flags:
        drawing.disc(complex(c, -r), 0.2, sketch.AMBER)
    drawing.disc(complex(walker[1], -walker[0]), 0.3, sketch.BLUE)
    return drawing.picture()
