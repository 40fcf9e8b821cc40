"""The command line. Commands import the library when they run, so that `--help` is quick."""

import sys
import warnings

import typer

from tailwise.cli import (
    evaluate,
    export,
    game,
    listing,
    minimax,
    plan,
    risk,
    solve,
    stress,
    train,
    transfer,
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
app.command("train")(train.train)
app.command("evaluate")(evaluate.evaluate)
app.command("stress")(stress.stress)
app.command("export")(export.export)
app.command("risk")(risk.risk)
app.command("solve")(solve.solve)
app.command("plan")(plan.plan)
app.command("game")(game.game)
app.command("minimax")(minimax.minimax)
app.command("transfer")(transfer.transfer)
app.command("list")(listing.list_names)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="tailwise")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
