"""`tailwise report`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def report(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN", help="Run folders, or folders with runs below them."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    title: Annotated[str | None, typer.Option(help="By default, the environments' names.")] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="module:NAME",
            help="An environment of these runs whose code may be imported. It can be repeated.",
        ),
    ] = None,
    episodes: common.Episodes = None,
    seed: Annotated[int, typer.Option(help="Of the first set of episodes.")] = 0,
    replays: Annotated[int, typer.Option(help="The most that the page holds.")] = 4,
    json: common.Json = False,
) -> None:
    """Write one self-contained HTML page on a run or on several."""
    start_with("tailwise.api.reporting")
    from tailwise.api.reporting import report

    with common.narrating() as tell:
        page = report(
            runs,
            out,
            title=title,
            envs=env or (),
            episodes=episodes,
            seed=seed,
            replays=replays,
            on_progress=tell,
        )
    if json:
        common.show_json(page.summary())
        return
    for section, findings in page.findings.items():
        print(section, *findings, sep="\n  ")
    print(f"Wrote {page.path}.")
