"""What the plots share. Users' labels stay text."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

CHOSEN, PALE, NEUTRAL, WARNING = "#1f5fa8", "#a9c6e8", "#9a9a9a", "#d08a2c"


def two_panels() -> tuple[Figure, Axes, Axes]:
    figure = Figure(figsize=(11, 4.6), dpi=110, layout="constrained")
    return figure, figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)


def name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [name[:32] for name in names], parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)


def dress(axes: Axes, title: str, across: str) -> None:
    axes.set_title(title, loc="left", fontsize=11)
    axes.set_xlabel(across)
    axes.spines[["top", "right"]].set_visible(False)
