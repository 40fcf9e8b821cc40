"""Options and output that the commands share."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run folder, pretrained:NAME, or a reference policy: random, idle, brake or idm.",
    ),
]
OtherEnv = Annotated[
    str | None,
    typer.Option(
        help="A built-in name, a scenario file or a Gymnasium id, such as "
        "highway_env:highway-fast-v0. By default, the one that the run was trained on, with the "
        "run's settings."
    ),
]
Fallback = Annotated[
    bool | None,
    typer.Option("--fallback", help="Hand over to the autopilot where the members disagree."),
]
Seed = Annotated[int | None, typer.Option(help="0 by default.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as env.density=1.5."),
]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE.toml", help="Read settings from a file.")
]
Failure = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="What counts as a failure in a Gymnasium environment: terminated, truncated, "
        "info:KEY or reward-below:NUMBER.",
    ),
]
Encoder = Annotated[
    str | None, typer.Option(metavar="module:Class", help="Your own first layers of the network.")
]
Episodes = Annotated[
    int | None,
    typer.Option(help="To evaluate on: 2000 by default on a native environment, otherwise 100."),
]
RISK_SPELLINGS = (
    "mean, cvar:0.1, var:0.1, evar:0.1, wang:0.1, entropic:2, mean-std:1, worst or "
    "optimistic-cvar:0.1."
)


@contextlib.contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on standard error. Whatever an environment prints meanwhile goes there too."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(compact=True),
    )
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with (
        contextlib.redirect_stdout(sys.stderr),
        progress.Progress(
            *columns,
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        ) as bar,
    ):
        yield bar


@contextlib.contextmanager
def counting(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar that is moved by telling it how much is done, and of what total."""
    with progress_bar() as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def narrating() -> Iterator[Callable[[str], None]]:
    """A bar that is told what is being done."""
    with progress_bar() as bar:
        task = bar.add_task("loading", total=None)
        yield lambda doing: bar.update(task, description=doing)


def show(renderable: Any) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # a log has no edge to wrap at
    console.print(renderable)


def show_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))
