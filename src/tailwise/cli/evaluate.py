"""`tailwise evaluate`."""

from typing import Annotated

import typer

from tailwise.cli import common


def evaluate(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="A run folder, or a reference policy: random, idle, brake or idm."
        ),
    ],
    env: Annotated[
        str | None,
        typer.Option(
            help="A built-in name or a Gymnasium id, such as highway_env:highway-fast-v0. "
            "By default, the one that the run was trained on, with the run's settings."
        ),
    ] = None,
    episodes: common.Episodes = None,
    failure: common.Failure = None,
    encoder: common.Encoder = None,
    seed: Annotated[int | None, typer.Option(help="0 by default.")] = None,
    changes: common.Changes = None,
    config: common.Config = None,
    json: common.Json = False,
) -> None:
    """Measure a policy's failure rate and returns, with intervals."""
    from tailwise.api.requests import EvaluateRequest

    request = EvaluateRequest.read(
        config, changes, env=env, episodes=episodes, seed=seed, failure=failure, encoder=encoder
    )
    common.use_compilation_cache()
    with common.progress_bar() as bar:
        task = bar.add_task("evaluating", total=None)
        scored = request.evaluate(
            run, lambda done, total: bar.update(task, completed=done, total=total)
        )
    if json:
        common.show_json(scored.summary())
        return
    from tailwise.reports.scores import score_table

    common.show(score_table({run: scored}))
