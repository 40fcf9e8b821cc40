"""The command line. Commands import the library when they run, so that `--help` is quick."""

import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from tailwise.cli import (
    evaluate,
    export,
    game,
    listing,
    minimax,
    plan,
    replay,
    report,
    reproduce,
    risk,
    solve,
    stress,
    sweep,
    train,
    transfer,
    tune,
)
from tailwise.errors import InputError

app = typer.Typer(
    name="tailwise",
    help="Risk-sensitive reinforcement learning, aimed at autonomous driving.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "evaluate": evaluate.evaluate,
    "stress": stress.stress,
    "replay": replay.replay,
    "report": report.report,
    "export": export.export,
    "sweep": sweep.sweep,
    "tune": tune.tune,
    "risk": risk.risk,
    "solve": solve.solve,
    "plan": plan.plan,
    "game": game.game,
    "minimax": minimax.minimax,
    "transfer": transfer.transfer,
    "reproduce": reproduce.reproduce,
    "list": listing.list_names,
}
for name, command in COMMANDS.items():
    app.command(name, short_help=command.__doc__)(command)  # whole, where Typer would cut it


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tailwise"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="tailwise")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
