"""`tailwise stress`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def stress(
    run: common.Run,
    env: common.OtherEnv = None,
    box: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=LOW:HIGH",
            help="A setting to vary, such as density=1:2. By default, the road's plausible box.",
        ),
    ] = None,
    search_episodes: Annotated[
        int | None, typer.Option(help="To search with: 40960 by default on a road.")
    ] = None,
    episodes: common.Episodes = None,
    fallback: common.Fallback = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw each condition's effect.")
    ] = None,
    failure: common.Failure = None,
    encoder: common.Encoder = None,
    seed: common.Seed = None,
    changes: common.Changes = None,
    config: common.Config = None,
    json: common.Json = False,
) -> None:
    """Find the conditions in which a policy fails most, and which of them matter."""
    from tailwise.api.requests import StressRequest, range_change

    options = {"env": env, "episodes": episodes, "seed": seed, "fallback": fallback}
    request = StressRequest.read(
        config,
        [*(changes or ()), *map(range_change, box or ())],
        search_episodes=search_episodes,
        failure=failure,
        encoder=encoder,
        **options,
    )
    start_with("tailwise.api.stressing")
    with common.counting("searching") as count:
        found = request.stress(run, plot, count)
    if json:
        common.show_json(found.summary())
        return
    from tailwise.reports.scores import score_table
    from tailwise.reports.stress import effects_table

    others = {f"{name}, worst": scored for name, scored in found.references.items()}
    common.show(score_table({"nominal": found.nominal, "worst": found.worst, **others}))
    common.show(effects_table(found.summary()))
    if found.objective != "failure_rate":
        print("There were too few failures to go by, so the worst is that of the lowest return.")
    print("To meet the worst again, give evaluate or replay the same policy and options, and:")
    print(" ", *(f"--set env.{key}={value}" for key, value in found.settings.items()))
    if found.path:
        print(f"The result is in {found.path}")
    else:
        print("The result is not saved in a run. To keep it, use --json.")
