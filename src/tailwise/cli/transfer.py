"""`tailwise transfer`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tailwise.cli import common
from tailwise.cli import planning_options as options
from tailwise.process import start_with

TRAJECTORIES = "Trajectory logs"


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, rich_help_panel=TRAJECTORIES)


def transfer(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="LOG.csv",
            help="The new task's log: state, action, reward and next_state, or a trajectory.",
        ),
    ],
    source: Annotated[
        list[Path], typer.Option(metavar="FILE", help="A known task's MDP or log. Repeat it.")
    ],
    discount: options.Discount = 0.99,
    assume: Annotated[
        str,
        typer.Option(
            metavar="source|hull|nothing",
            help="That the new task is one of the sources, a mixture of them, or anything.",
        ),
    ] = "nothing",
    state: Annotated[list[str] | None, _column("The state's; repeat it, or use commas.")] = None,
    action: Annotated[list[str] | None, _column("The action's, likewise.")] = None,
    episode: Annotated[str | None, _column("Tells episodes apart; by default `episode`.")] = None,
    reward: Annotated[str | None, _column("By default `reward`, if there is one.")] = None,
    confidence: Annotated[float, typer.Option(help="That of the intervals and the test.")] = 0.95,
    encoding: options.Encoding = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: common.Json = False,
) -> None:
    """Fit a new task's short log as a mixture of known tasks, and plan for it."""
    start_with("tailwise.api.transferring")
    from tailwise.api import transferring

    found = transferring.transfer_model(
        file,
        source,
        discount,
        assume=assume,  # type: ignore[arg-type]
        state=_names(state),
        action=_names(action),
        episode=episode,
        reward=reward,
        confidence=confidence,
        encoding=encoding,
        out=out,
        plot=plot,
    )
    if json:
        common.show_json(found.summary())
        return
    from tailwise.reports.transfer_tables import transfer_report

    common.show(transfer_report(found))


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]
