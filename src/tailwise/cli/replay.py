"""`tailwise replay`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def replay(
    run: common.Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A name that ends in .gif or .mp4.")],
    env: common.OtherEnv = None,
    worst: Annotated[
        int, typer.Option(help="Episodes to show: failures first, then the lowest returns.")
    ] = 1,
    seconds: Annotated[int, typer.Option(help="Show only so much of each one's end.")] = 120,
    episodes: common.Episodes = None,
    fallback: common.Fallback = None,
    failure: common.Failure = None,
    encoder: common.Encoder = None,
    seed: common.Seed = None,
    changes: common.Changes = None,
    config: common.Config = None,
    json: common.Json = False,
) -> None:
    """Film the worst episodes of an evaluation, beside what the policy thought."""
    from tailwise.api.requests import EvaluateRequest

    options = {"env": env, "episodes": episodes, "seed": seed, "fallback": fallback}
    request = EvaluateRequest.read(config, changes, failure=failure, encoder=encoder, **options)
    start_with("tailwise.api.replaying")
    from tailwise.api.replaying import replay

    with common.narrating() as tell:
        video = replay(
            run, out, worst=worst, seconds=seconds, on_progress=tell, **request.keywords()
        )
    if json:
        common.show_json(video.summary())
        return
    print(f"Wrote {video.path}: {video.seconds:.1f} s, the worst of {video.episodes:,} episodes.")
    for shown in video.shown:
        ending = "failed after" if shown.failed else "lasted"
        print(f"  {ending} {shown.length:,} steps, with a return of {shown.total_return:.4g}")
