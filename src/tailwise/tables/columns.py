"""Finding columns by name."""

import re
from collections.abc import Sequence
from pathlib import Path

from tailwise.errors import InputError, suggestion

Column = str | tuple[str, ...]
"""A column's name, or that followed by other names that it may have."""


class MissingColumnError(InputError):
    """A table lacks the column `name`. The columns in `spare` serve no other purpose."""

    def __init__(self, message: str, name: str = "", spare: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.name, self.spare = name, spare


def spellings(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def places(names: Sequence[str], column: Column) -> list[int]:
    """Where a column stands. Case and spacing count only where they tell two columns apart.

    >>> places(["State", "Next state"], ("next_state", "idstateto"))
    [1]
    """
    for wanted in spellings(column):
        exact = [index for index, name in enumerate(names) if name == wanted]
        alike = [index for index, name in enumerate(names) if _folded(name) == _folded(wanted)]
        if alike:
            return exact or alike
    return []


def locate(
    path: Path, names: Sequence[str], columns: Sequence[Column], optional: Sequence[Column]
) -> dict[str, int]:
    """The place of each column that the table has, by the column's first name."""
    found = {}
    for column in (*columns, *optional):
        name, where = spellings(column)[0], places(names, column)
        if len(where) > 1:
            raise InputError(f"{path} has several columns named {names[where[0]]!r}. Rename one.")
        if where:
            found[name] = where[0]
        elif column in columns:
            raise missing(path, names, columns)
    return found


def missing(path: Path, names: Sequence[str], columns: Sequence[Column]) -> MissingColumnError:
    name = spellings(next((c for c in columns if not places(names, c)), columns[0]))[0]
    taken = {place for column in columns for place in places(names, column)}
    spare = [other for place, other in enumerate(names[:30]) if other and place not in taken]
    if not names:
        mend = "It needs a header row."
    elif spare:
        mend = suggestion(name, spare, names[:30])
    else:
        mend = f"It needs: {', '.join(spellings(column)[0] for column in columns)}."
    return MissingColumnError(f"{path} has no column {name!r}. {mend}", name, spare)


def _folded(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", name.strip().casefold())
