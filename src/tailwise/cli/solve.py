"""`tailwise solve`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.cli import planning_options as options
from tailwise.process import start_with


def solve(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="MDP.csv",
            help="A table of state, action, next_state, probability and reward. "
            "Several models need a model column, and may have a weight column.",
        ),
    ],
    discount: options.Discount,
    horizon: options.Horizon = None,
    start: options.Start = None,
    risk: Annotated[
        str, typer.Option(help=f"That of the whole return: {common.RISK_SPELLINGS}")
    ] = "mean",
    epistemic_risk: Annotated[str, typer.Option(help="That over the models.")] = "mean",
    encoding: options.Encoding = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: common.Json = False,
) -> None:
    """Find the best policy for an MDP, or for several weighted models."""
    start_with("tailwise.api.solving")
    from tailwise.api import solving

    solution = solving.solve(
        file,
        discount,
        horizon,
        start=start,
        risk=risk,
        epistemic_risk=epistemic_risk,
        encoding=encoding,
        out=out,
        plot=plot,
    )
    if json:
        common.show_json(solution.summary())
        return
    from tailwise.reports.planning_tables import solution_report

    common.show(solution_report(solution))
