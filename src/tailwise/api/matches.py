"""A policy and the environment that it plays in, as `evaluate`, `stress` and `replay` take them."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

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
from tailwise.api.loading import folder_of, load
from tailwise.driving.road import Action, Driving
from tailwise.envs.failures import FailureTest
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.spaces import Spaces
from tailwise.errors import InputError, check_whole, checked_seed
from tailwise.runs.evaluation import Episodes, Evaluation, native_batch, play_episodes
from tailwise.runs.fallback import Backup, WithFallback
from tailwise.runs.folder import NamedEnvironment
from tailwise.runs.policy import FixedPolicy, Policy, Predictor, RandomPolicy

NATIVE_EPISODES, FOREIGN_EPISODES, MOST_EPISODES = 2000, 100, 10**7
FOREIGN_COPIES = 20
"""How many environments play side by side, where they can be made from an id or a factory."""


class Played(NamedTuple):
    episodes: Episodes
    rule: str | None
    """The user's rule for what counts as a failure."""
    handed_over: int | None


@dataclasses.dataclass(frozen=True)
class Match:
    """A policy, or the name of a reference policy, and where it is to play."""

    policy: Predictor | str
    source: Source
    fallback: bool | Predictor = False
    alone: bool = False
    """The environment was trained on alone, and may be one of which no second can be made."""
    is_as_trained: bool = False
    can_fail: bool = False
    """The environment is known to tell of failures, so its silence means that there was none."""

    @classmethod
    def of(
        cls,
        policy: Predictor | str | Path,
        env: Any,
        seed: int,
        episodes: int | None,
        env_settings: Mapping[str, Any] | None,
        failure: str | FailureTest | None,
        encoder: Any,
        fallback: bool | Predictor,
    ) -> Self:
        """From the arguments of `evaluate`, which it checks."""
        checked_seed(seed)
        check_episodes(episodes)
        as_trained = can_fail = False
        if isinstance(policy, Path) or (
            isinstance(policy, str) and policy not in REFERENCE_POLICIES
        ):
            folder = folder_of(policy)
            stored = folder.record().env
            source = _source_for_run(stored, env, env_settings, failure)
            is_alike = (env is None or is_same(stored, env)) and not failure
            as_trained = is_alike and not env_settings
            can_fail = is_alike and folder.counted_failures()
            policy = load(policy, encoder=encoder)
        elif env is None:
            raise InputError("name the environment to evaluate on, as in --env highway-fast.")
        elif not isinstance(policy, str) and not hasattr(policy, "predict"):
            raise InputError(f"{policy!r:.80} is not a policy: it has no `predict` method.")
        else:
            source = source_of(env, env_settings, failure)
        if fallback is not False:
            _check_fallback(policy, source, fallback)
        alone = isinstance(policy, Policy) and policy.agent.environments == 1
        return cls(policy, source, fallback, alone, as_trained, can_fail)

    def on(self, source: Source) -> Self:
        return dataclasses.replace(self, source=source, is_as_trained=False)

    def score(
        self,
        episodes: int | None = None,
        seed: int = 0,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Evaluation:
        count, report = episode_count(self.source, episodes), on_progress or (lambda *_: None)
        return scored([self.play(count, seed, lambda done: report(done, count))], self.can_fail)[0]

    def play(
        self,
        count: int,
        seed: int,
        on_progress: Callable[[int], None] = lambda finished: None,
        conditions: Mapping[str, np.ndarray] | None = None,
    ) -> Played:
        """On a road, `conditions` may give each episode its own."""
        with self.ready(count, seed) as (policy, batch):
            episodes = play_episodes(policy, batch, count, seed, on_progress, conditions)
        if isinstance(self.policy, Policy) and isinstance(self.source, Foreign):
            _warn_of_other_units(self.policy, batch.seen.observation)
        handed_over = policy.handed_over if isinstance(policy, WithFallback) else None
        return Played(episodes, batch.failure.spelling, handed_over)

    @contextlib.contextmanager
    def ready(self, count: int, seed: int) -> Iterator[tuple[Any, ForeignBatch]]:
        """What acts, and a batch for playing `count` episodes."""
        with contextlib.ExitStack() as cleanup:
            if isinstance(self.source, Foreign):
                copies = 1 if self.alone else min(FOREIGN_COPIES, count)
                batch = cleanup.enter_context(self.source.opened()).batch(copies)
            else:
                batch = native_batch(self.source, count)
            policy: Any = self.policy
            if isinstance(policy, str):
                policy = _reference(policy, batch.envs, seed, cleanup)
            if isinstance(policy, Policy):
                _refuse_other_spaces(policy, batch)
            if self.fallback is not False:
                policy = WithFallback(policy, _backup(self.fallback, batch.envs))
            yield policy, batch


def scored(plays: list[Played], can_fail: bool) -> list[Evaluation]:
    """If the environment told of failures to any of them, its silence to another means none."""
    can_fail = can_fail or not all(np.isnan(played.episodes.failed).all() for played in plays)
    if plays[0].rule and not can_fail:
        warnings.warn(
            f"no step's info had the key of {plays[0].rule}, so there is no failure rate. "
            "Check its spelling, and have every step give it.",
            stacklevel=4,
        )
    return [
        Evaluation.of(played.episodes, can_fail=can_fail, handed_over=played.handed_over)
        for played in plays
    ]


def check_episodes(episodes: int | None, most: int = MOST_EPISODES) -> None:
    if episodes is not None:
        check_whole("episodes", episodes, 1, most)


def episode_count(source: Source, episodes: int | None) -> int:
    return int(episodes or (FOREIGN_EPISODES if isinstance(source, Foreign) else NATIVE_EPISODES))


def reference_policies(source: Source) -> tuple[str, ...]:
    """The names of the fixed policies that make sense on an environment."""
    return REFERENCE_POLICIES if isinstance(source, Driving) else ("random",)


def _check_fallback(policy: Any, source: Source, fallback: Any) -> None:
    if not isinstance(policy, Policy):
        raise InputError("only a trained policy can hand over to a fallback. Name a run.")
    policy.hands_over(0.0)
    if fallback is True and not isinstance(source, Driving):
        raise InputError(
            "the autopilot exists only on the built-in roads. Elsewhere, pass a policy of your own "
            "as fallback=, or act on policy.explain(observation).hand_over."
        )
    if fallback is not True and not hasattr(fallback, "predict"):
        raise InputError(
            f"fallback must be True, or have a `predict` method; got {fallback!r:.80}."
        )


def _backup(fallback: Any, envs: Any) -> Backup:
    def autopilot(observation: Any, actions: np.ndarray, flags: np.ndarray) -> np.ndarray:
        envs.inputs["autopilot"] = flags
        return actions

    def other_policy(observation: Any, actions: np.ndarray, flags: np.ndarray) -> np.ndarray:
        if flags.any():
            actions[flags] = np.asarray(fallback.predict(observation, deterministic=True)[0])[flags]
        return actions

    return autopilot if fallback is True else other_policy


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


def _warn_of_other_units(policy: Policy, observation: Any) -> None:
    """highway-env's observation space is the same whatever its numbers mean."""
    if policy.task.observes_cars and np.abs(observation).max() > 1:
        warnings.warn(
            "the built-in roads give observations between -1 and 1, and these go beyond. With "
            "highway-env, keep the defaults of Kinematics: normalised, and relative.",
            stacklevel=5,
        )
