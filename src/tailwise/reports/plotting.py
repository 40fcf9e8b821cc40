"""What the plots share. Users' labels stay text."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter

CHOSEN, PALE, NEUTRAL, WARNING = "#1f5fa8", "#a9c6e8", "#9a9a9a", "#d08a2c"
GRID = "#ececec"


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


def dress_curve(axes: Axes, title: str, *, rate: bool) -> None:
    """For a figure against the steps of training, which may be a failure `rate`."""
    dress(axes, title, "steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y", color=GRID)
    if rate:
        scale_for_rates(axes)


def scale_for_rates(axes: Axes, least: float = 0.01) -> None:
    """Upwards, logarithmic from the `least` rate and linear below it, so that it can show 0."""
    axes.set_yscale("symlog", linthresh=least, linscale=0.5)
    axes.set_ylim(-least / 10, 1.2)
    axes.set_yticks([0, *(at for at in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1) if at >= least)])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
