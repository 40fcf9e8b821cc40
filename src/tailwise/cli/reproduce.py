"""`tailwise reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.api.catalogue import STUDIES
from tailwise.cli import common
from tailwise.cli.sweep import Workers, reporting
from tailwise.process import start_with


def reproduce(
    study: Annotated[str, typer.Argument(metavar="STUDY", help=f"One of {', '.join(STUDIES)}.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="Run a version that is too small to be evidence.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, runs/STUDY.")] = None,
    workers: Workers = None,
    json: common.Json = False,
) -> None:
    """Run a paper's experiments, and check its claims. Run it again to continue."""
    start_with("tailwise.studies.reproducing")
    from tailwise.studies.reproducing import reproduce

    with reporting() as report:
        result = reproduce(study, quick, out, workers=workers, on_progress=report)
    if json:
        common.show_json(result.summary())
        return
    for part in result.shown():
        common.show(part)
