"""`tailwise game`."""

from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def game(
    game: Annotated[
        str, typer.Argument(metavar="GAME", help="A JSON file, or the built-in game: merging.")
    ],
    method: Annotated[
        str, typer.Option(help="path-following, best-response, fictitious-play or dual-ascent.")
    ] = "path-following",
    risk: Annotated[
        list[str] | None,
        typer.Option(
            help=f"{common.RISK_SPELLINGS} Give it once for all the players, or once for each in "
            "order. By default, the mean."
        ),
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(help="Rounds of play, or the most steps along the path.")
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(
            help="The gain that counts as none, as a share of the range of rewards, outliers aside."
        ),
    ] = 1e-3,
    seed: Annotated[int, typer.Option(help="Picks the starting policies.")] = 0,
    json: common.Json = False,
) -> None:
    """Find an equilibrium of a Bayesian game, and measure its exploitability."""
    start_with("tailwise.api.games")
    from tailwise.api.games import solve_game

    solution = solve_game(
        game, risk or "mean", method=method, iterations=iterations, tolerance=tolerance, seed=seed
    )
    if json:
        common.show_json(solution.summary())
        return
    from tailwise.reports.games import solution_report

    common.show(solution_report(solution))
