"""`tailwise risk`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def risk(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, such as a CSV file.")],
    column: Annotated[str, typer.Option(help="The column of outcomes; higher is better.")],
    risk: Annotated[str, typer.Option(help=common.RISK_SPELLINGS)] = "cvar:0.25",
    weights: Annotated[str | None, typer.Option(help="A column that weights the rows.")] = None,
    confidence: Annotated[float, typer.Option(help="That of the interval.")] = 0.95,
    encoding: Annotated[str | None, typer.Option(help="The file's, if not UTF-8.")] = None,
    json: common.Json = False,
) -> None:
    """Give the risk of a column of a table, with an interval."""
    start_with("tailwise.api.column_risk")
    from tailwise.api.column_risk import column_risk

    found = column_risk(
        file, column, risk, weights=weights, confidence=confidence, encoding=encoding
    )
    if json:
        common.show_json(
            vars(found) | {"risk": str(found.risk), "interval": found.interval.summary()}
        )
        return
    low, high = found.interval
    print(f"{found.risk} of {column}: {found.value:.6g}")
    print(f"{100 * confidence:g}% interval: {low:.6g} to {high:.6g}, from {found.count:,} rows")
