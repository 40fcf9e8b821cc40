"""`tailwise evaluate`."""

from tailwise.cli import common
from tailwise.process import start_with


def evaluate(
    run: common.Run,
    env: common.OtherEnv = None,
    episodes: common.Episodes = None,
    fallback: common.Fallback = None,
    failure: common.Failure = None,
    encoder: common.Encoder = None,
    seed: common.Seed = None,
    changes: common.Changes = None,
    config: common.Config = None,
    json: common.Json = False,
) -> None:
    """Measure a policy's failure rate and returns, with intervals."""
    from tailwise.api.requests import EvaluateRequest

    request = EvaluateRequest.read(
        config,
        changes,
        env=env,
        episodes=episodes,
        seed=seed,
        fallback=fallback,
        failure=failure,
        encoder=encoder,
    )
    start_with("tailwise.api.evaluating")
    with common.counting("evaluating") as count:
        scored = request.evaluate(run, count)
    if json:
        common.show_json(scored.summary())
        return
    from tailwise.reports.scores import score_table

    common.show(score_table({run: scored}))
