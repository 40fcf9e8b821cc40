"""`evaluate`: any policy on any environment."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from tailwise.api.catalogue import REFERENCE_POLICIES
from tailwise.api.loading import load
from tailwise.api.resolving import foreign_environment, native_environment, native_source, rebuilt
from tailwise.driving.highway import Action, Highway
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, check_whole
from tailwise.runs.evaluation import Evaluation, native_batch, play_episodes
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import FixedPolicy, Policy, Predictor, RandomPolicy

NATIVE_EPISODES, FOREIGN_EPISODES, MOST_EPISODES = 2000, 100, 10**7
Batched = VectorEnv[Any, Any, Any]


def evaluate(
    policy: Predictor | str | Path,
    env: Any = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_settings: Mapping[str, Any] | None = None,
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
        on_progress: Called with the episodes finished and their total.
    """
    check_whole("seed", seed, 0, 2**32 - 1)
    if episodes is not None:
        check_whole("episodes", episodes, 1, MOST_EPISODES)
    if isinstance(policy, str | Path) and policy not in REFERENCE_POLICIES:
        env = _environment_of_run(RunFolder(policy), env)
        policy = load(policy)
    if env is None:
        raise InputError("name the environment to evaluate on, as in --env highway-fast.")
    if not isinstance(policy, str) and not hasattr(policy, "predict"):
        raise InputError(f"{policy!r:.80} is not a policy: it has no `predict` method.")
    native = native_environment(env, env_settings)
    count, seed = int(episodes or (NATIVE_EPISODES if native else FOREIGN_EPISODES)), int(seed)

    with contextlib.ExitStack() as cleanup:
        envs = native_batch(native, count) if native else _foreign_batch(env, env_settings, cleanup)
        if isinstance(policy, str | Path):
            policy = _reference(str(policy), envs, seed, cleanup)
        if isinstance(policy, Policy):
            _refuse_other_spaces(policy, envs)
        report = on_progress or (lambda *_: None)
        played = play_episodes(policy, envs, count, seed, lambda done: report(done, count))
    return Evaluation.of(played)


def reference_policies(env: Environment[Any]) -> tuple[str, ...]:
    """The names of the fixed policies that make sense on an environment."""
    return REFERENCE_POLICIES if isinstance(env, Highway) else ("random",)


def _environment_of_run(folder: RunFolder, env: Any) -> Any:
    """Naming the user's own class that a run was trained on keeps the run's settings."""
    stored = folder.record().env
    if env is None:
        return rebuilt(stored, None, "--env")
    if isinstance(env, str) and ":" in env and env == stored.name:
        return rebuilt(stored, native_source(env), "--env")
    return env


def _foreign_batch(
    env: Any, settings: Mapping[str, Any] | None, cleanup: contextlib.ExitStack
) -> Batched:
    """`env` as a vector environment. Only what is made here is closed afterwards."""
    if not isinstance(env, VectorEnv | gymnasium.Env):
        env = foreign_environment(env, settings or {})
        cleanup.callback(env.close)
    elif settings:
        raise InputError("settings cannot be applied to an environment that is already made.")
    if isinstance(env, VectorEnv):
        return env
    borrowed: gymnasium.Env[Any, Any] = gymnasium.Wrapper(env)
    borrowed.close = lambda: None  # type: ignore[method-assign]
    return SyncVectorEnv([lambda: borrowed])


def _reference(name: str, envs: Batched, seed: int, cleanup: contextlib.ExitStack) -> Predictor:
    if name == "random":
        return RandomPolicy(copy.deepcopy(envs.action_space), seed)
    if envs.single_action_space != Highway().action_space:
        raise InputError(f"the {name} policy needs a road with the five driving actions.")
    if name == "idm":
        for road in (env.unwrapped for env in getattr(envs.unwrapped, "envs", [envs])):
            if not isinstance(getattr(road, "native", None), Highway):
                raise InputError("the idm policy needs a built-in road. Try --env highway-fast.")
            cleanup.callback(setattr, road, "inputs", road.inputs)
            road.inputs = road.inputs | {"autopilot": True}
    return FixedPolicy(Action.SLOWER if name == "brake" else Action.IDLE)


def _refuse_other_spaces(policy: Policy, envs: Batched) -> None:
    task, shape, actions = (
        policy.task,
        envs.single_observation_space.shape,
        envs.single_action_space,
    )
    wanted = gymnasium.spaces.Discrete(task.actions, start=task.first_action)
    if shape != task.observation_shape or actions != wanted:
        raise InputError(
            f"the policy takes observations of shape {task.observation_shape} and acts in "
            f"{wanted}, but this environment has {shape} and {actions}."
        )
