"""`tailwise minimax`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.cli import planning_options as options
from tailwise.process import start_with


def minimax(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="MODELS.csv",
            help="A table of model, state, action, next_state, probability and reward.",
        ),
    ],
    horizon: Annotated[int, typer.Option(metavar="H", help="The steps in an episode.")],
    discount: options.Discount = 1.0,
    start: options.Start = None,
    method: Annotated[
        str,
        typer.Option(
            help="double-oracle, cutting-planes or descent-ascent. auto is the first if the tree "
            "of histories fits, and otherwise the last."
        ),
    ] = "auto",
    rounds: Annotated[int | None, typer.Option(help="The most to take; 600 by default.")] = None,
    seed: Annotated[int, typer.Option(help="For cutting-planes and descent-ascent.")] = 0,
    encoding: options.Encoding = None,
    out: options.Out = None,
    plot: options.Plot = None,
    json: common.Json = False,
) -> None:
    """Find the worst prior over several models, and the adaptive policy of least worst regret."""
    start_with("tailwise.api.minimax")
    from tailwise.api.minimax import solve_minimax

    solution = solve_minimax(
        file,
        horizon,
        discount,
        start=start,
        method=method,
        rounds=rounds,
        seed=seed,
        encoding=encoding,
        out=out,
        plot=plot,
    )
    if json:
        common.show_json(solution.summary())
        return
    from tailwise.reports.minimax_tables import minimax_report

    common.show(minimax_report(solution))
