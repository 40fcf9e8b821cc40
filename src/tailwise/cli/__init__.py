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
app.command("train")(train.train)
app.command("evaluate")(evaluate.evaluate)
app.command("stress")(stress.stress)
app.command("replay")(replay.replay)
app.command("report")(report.report)
app.command("export")(export.export)
app.command("sweep")(sweep.sweep)
app.command("tune")(tune.tune)
app.command("risk")(risk.risk)
app.command("solve")(solve.solve)
app.command("plan")(plan.plan)
app.command("game")(game.game)
app.command("minimax")(minimax.minimax)
app.command("transfer")(transfer.transfer)
app.command("reproduce")(reproduce.reproduce)
app.command("list")(listing.list_names)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="tailwise")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
