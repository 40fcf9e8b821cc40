"""What the tables for a terminal share. Users' labels stay text."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

MOST_ROWS, MOST_NAMES = 40, 10


def counted(count: int, thing: str) -> str:
    """
    >>> counted(1, "episode"), counted(2000, "episode")
    ('1 episode', '2,000 episodes')
    """
    return f"{count:,} {thing}{'s' * (count != 1)}"


def some_of(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def text_table(headings: Sequence[str], rows: Iterable[Sequence[object]], words: int) -> Table:
    """The first `words` columns hold labels, and the others figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(
            Text(heading), justify="left" if place < words else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(cell if isinstance(cell, str) else f"{cell:.6g}") for cell in row))
    return table
