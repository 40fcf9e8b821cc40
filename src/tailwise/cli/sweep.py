"""`tailwise sweep`."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with

if TYPE_CHECKING:
    from tailwise.sweeps.results import SweepProgress
    from tailwise.sweeps.sweeping import OnProgress

File = Annotated[
    Path, typer.Argument(metavar="FILE.toml", help="A settings file with seeds and a [grid].")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on a Ray cluster: HOST:PORT, or auto.")
]
Workers = Annotated[
    int | None, typer.Option(help="The most runs at a time. By default, one for each core.")
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="In place of the file's out.")]


def sweep(
    file: File, ray: Ray = None, workers: Workers = None, out: Out = None, json: common.Json = False
) -> None:
    """Train a grid of settings on several seeds. Run it again to continue."""
    start_with("tailwise.sweeps.sweeping")
    from tailwise.reports.sweep_tables import variant_table
    from tailwise.sweeps.sweeping import sweep

    with reporting() as report:
        result = sweep(file, ray=ray, workers=workers, out=out, on_progress=report)
    if json:
        common.show_json(result.summary())
    elif result.runs:
        common.show(variant_table(result.summary()["variants"]))
        folders = [result.path]
        if result.shares_its_folder:
            print(f"{result.path} also holds runs that this file does not ask for.")
            folders = list(dict.fromkeys(run.parent for run in result.runs))
        words = ["tailwise", "report", *folders, "--out", result.path / "report.html"]
        print(f"For a report: {shlex.join(map(str, words))}")
    exit_if_failed(result.failures)


@contextlib.contextmanager
def reporting() -> Iterator["OnProgress"]:
    with common.progress_bar() as bar:
        task = bar.add_task("checking", total=None)

        def report(progress: "SweepProgress") -> None:
            count = f"{progress.done}/{progress.total}"
            bar.update(task, completed=progress.done, total=progress.total, description=count)
            bar.console.print(f"[{count}] {progress.news}")

        try:
            yield report
        except KeyboardInterrupt:
            bar.console.print("Stopped. Run the same command to continue.")
            raise typer.Exit(130) from None


def exit_if_failed(failures: dict[Path, str]) -> None:
    for path, problem in failures.items():
        typer.echo(f"Failed: {path}: {problem}", err=True)
    if failures:
        typer.echo("Run the same command to try those again.", err=True)
        raise typer.Exit(1)
