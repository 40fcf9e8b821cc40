"""`tailwise plan`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.cli import planning_options as options
from tailwise.process import start_with


def plan(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="LOG.csv",
            help="A table of state, action, reward and next_state, and optionally terminated.",
        ),
    ],
    discount: options.Discount,
    horizon: options.Horizon = None,
    start: options.Start = None,
    epistemic_risk: Annotated[
        str, typer.Option(help=f"That over the models that fit the log: {common.RISK_SPELLINGS}")
    ] = "cvar:0.25",
    confidence: Annotated[float, typer.Option(help="That of the credible interval.")] = 0.9,
    seed: Annotated[int, typer.Option(help="That of the models drawn.")] = 0,
    encoding: options.Encoding = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: common.Json = False,
) -> None:
    """Turn a log of transitions into a cautious policy, with an interval on its value."""
    start_with("tailwise.api.planning")
    from tailwise.api import planning

    found = planning.plan(
        file,
        discount,
        horizon,
        start=start,
        epistemic_risk=epistemic_risk,
        confidence=confidence,
        seed=seed,
        encoding=encoding,
        out=out,
        plot=plot,
    )
    if json:
        common.show_json(found.summary())
        return
    from tailwise.reports.planning_tables import plan_report

    common.show(plan_report(found))
