"""`evaluate`: any policy on any environment."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tailwise.api.matches import Match
from tailwise.envs.failures import FailureTest
from tailwise.runs.evaluation import Evaluation
from tailwise.runs.policy import Predictor


def evaluate(
    policy: Predictor | str | Path,
    env: Any = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    fallback: bool | Predictor = False,
    env_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    encoder: Any = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Play fresh episodes with the policy's best actions.

    Args:
        policy: A run folder, the name of a reference policy, or anything with a batched `predict`.
        env: A built-in name, a scenario file, a native environment, or a Gymnasium id, environment,
            factory or vector environment. A run folder defaults to the environment that it was
            trained on, with the run's settings; a built-in name means that environment's defaults.
        episodes: 2,000 by default on a native environment, and 100 on any other.
        seed: Policies that are given the same seed and number of episodes meet the same starts.
        fallback: Whether the road's autopilot takes the decisions that the policy hands over; or
            a policy of your own to take them, in any environment.
        env_settings: Changes to a native environment, or keywords for `gymnasium.make`.
        failure: What counts as one in a Gymnasium environment, as for `train`. A run folder
            defaults to the rule that it was trained with.
        encoder: The class of a run's encoder, if that is your own.
        on_progress: Called with the episodes finished and their total.
    """
    match = Match.of(policy, env, seed, episodes, env_settings, failure, encoder, fallback)
    return match.score(episodes, int(seed), on_progress)
