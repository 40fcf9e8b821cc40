"""`evaluate`: any policy on any environment."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from tailwise.api.catalogue import REFERENCE_POLICIES
from tailwise.api.environments import (
    Foreign,
    Source,
    failure_of_run,
    is_same,
    source_of,
    source_of_run,
)
from tailwise.api.loading import load
from tailwise.driving.road import Action, Driving
from tailwise.envs.failures import FailureTest
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.spaces import Spaces
from tailwise.errors import InputError, check_whole
from tailwise.runs.evaluation import Evaluation, native_batch, play_episodes
from tailwise.runs.folder import NamedEnvironment, RunFolder
from tailwise.runs.policy import FixedPolicy, Policy, Predictor, RandomPolicy

NATIVE_EPISODES, FOREIGN_EPISODES, MOST_EPISODES = 2000, 100, 10**7
FOREIGN_COPIES = 20
"""How many environments play side by side, where they can be made from an id or a factory."""


def evaluate(
    policy: Predictor | str | Path,
    env: Any = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    encoder: Any = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Play fresh episodes with the policy's best actions.

    Args:
        policy: A run folder, the name of a reference policy, or anything with a batched `predict`.
        env: A built-in name, a native environment, or a Gymnasium id, environment, factory or
            vector environment. A run folder defaults to the environment that it was trained on,
            with the run's settings; a built-in name means that environment's defaults.
        episodes: 2,000 by default on a native environment, and 100 on any other.
        seed: Policies that are given the same seed and number of episodes meet the same starts.
        env_settings: Changes to a native environment, or keywords for `gymnasium.make`.
        failure: What counts as one in a Gymnasium environment, as for `train`. A run folder
            defaults to the rule that it was trained with.
        encoder: The class of a run's encoder, if that is your own.
        on_progress: Called with the episodes finished and their total.
    """
    check_sample(episodes, seed)
    policy, source = resolved(policy, env, env_settings, failure, encoder)
    return score(policy, source, episodes, int(seed), on_progress, alone=plays_alone(policy))


def check_sample(episodes: int | None, seed: int) -> None:
    check_whole("seed", seed, 0, 2**32 - 1)
    if episodes is not None:
        check_whole("episodes", episodes, 1, MOST_EPISODES)


def resolved(
    policy: Predictor | str | Path,
    env: Any = None,
    env_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    encoder: Any = None,
) -> tuple[Predictor | str | Path, Source]:
    """A run's policy and where it is to play. A reference policy stays a name."""
    if isinstance(policy, str | Path) and policy not in REFERENCE_POLICIES:
        source = _source_for_run(RunFolder(policy).record().env, env, env_settings, failure)
        policy = load(policy, encoder=encoder)
    elif env is None:
        raise InputError("name the environment to evaluate on, as in --env highway-fast.")
    elif not isinstance(policy, str) and not hasattr(policy, "predict"):
        raise InputError(f"{policy!r:.80} is not a policy: it has no `predict` method.")
    else:
        source = source_of(env, env_settings, failure)
    return policy, source


def plays_alone(policy: Predictor | str | Path) -> bool:
    return isinstance(policy, Policy) and policy.agent.environments == 1


def episode_count(source: Source, episodes: int | None) -> int:
    return int(episodes or (FOREIGN_EPISODES if isinstance(source, Foreign) else NATIVE_EPISODES))


@contextlib.contextmanager
def playing(
    policy: Predictor | str | Path, source: Source, count: int, seed: int, *, alone: bool
) -> Iterator[tuple[Predictor, ForeignBatch]]:
    """A batch for `count` episodes, and the policy made ready for it."""
    with contextlib.ExitStack() as cleanup:
        if isinstance(source, Foreign):
            copies = 1 if alone else min(FOREIGN_COPIES, count)
            batch = cleanup.enter_context(source.opened()).batch(copies)
        else:
            batch = native_batch(source, count)
        if isinstance(policy, str | Path):
            policy = _reference(str(policy), batch.envs, seed, cleanup)
        if isinstance(policy, Policy):
            _refuse_other_spaces(policy, batch)
        yield policy, batch


def score(
    policy: Predictor | str | Path,
    source: Source,
    episodes: int | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
    *,
    alone: bool,
    can_fail: bool = False,
) -> Evaluation:
    """An environment that was trained on `alone` may be one of which no second can be made."""
    count = episode_count(source, episodes)
    with playing(policy, source, count, seed, alone=alone) as (policy, batch):
        report = on_progress or (lambda *_: None)
        played = play_episodes(policy, batch, count, seed, lambda done: report(done, count))
    rule = batch.failure.spelling
    if rule and not can_fail and np.isnan(played.failed).all():
        warnings.warn(
            f"no step's info had the key of {rule}, so no episode counts as a failure. "
            "Check its spelling.",
            stacklevel=3,
        )
    return Evaluation.of(played, can_fail=can_fail or rule is not None)


def reference_policies(source: Source) -> tuple[str, ...]:
    """The names of the fixed policies that make sense on an environment."""
    return REFERENCE_POLICIES if isinstance(source, Driving) else ("random",)


def _source_for_run(
    stored: NamedEnvironment, env: Any, settings: Mapping[str, Any] | None, failure: Any
) -> Source:
    """Naming the user's own environment that a run was trained on keeps the run's settings."""
    if env is None or is_same(stored, env):
        return source_of_run(stored, env, settings, failure)
    source = source_of(env, settings, failure)
    if isinstance(source, Foreign):
        return Foreign(env, source.settings, failure_of_run(stored, failure))
    return source


def _reference(name: str, envs: Any, seed: int, cleanup: contextlib.ExitStack) -> Predictor:
    if name == "random":
        return RandomPolicy(batch_space(envs.single_action_space, envs.num_envs), seed)
    roads = [env.unwrapped for env in getattr(envs.unwrapped, "envs", [envs])]
    native = getattr(roads[0], "native", None)
    if not isinstance(native, Driving):
        if envs.single_action_space != gymnasium.spaces.Discrete(len(Action)):
            raise InputError(f"the {name} policy needs a road with the five driving actions.")
        if name == "idm":
            raise InputError("the idm policy needs a built-in road. Try --env highway-fast.")
        return FixedPolicy(Driving.fixed_actions[name])
    if name == "idm":
        for road in roads:
            cleanup.callback(setattr, road, "inputs", road.inputs)
            road.inputs = road.inputs | {"autopilot": True}
    return FixedPolicy(native.fixed_actions["idle" if name == "idm" else name])


def _refuse_other_spaces(policy: Policy, batch: ForeignBatch) -> None:
    envs, task = batch.envs, policy.task
    spaces = Spaces.of_gymnasium(envs.single_observation_space, envs.single_action_space)
    if not task.matches(spaces):
        raise InputError(f"the policy is for an {task}, but this environment has an {spaces}.")
