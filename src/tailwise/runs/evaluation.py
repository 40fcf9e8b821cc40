"""Scoring a policy on fresh episodes, with intervals."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from tailwise.envs.bridge import GymnasiumVectorEnv
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError
from tailwise.risk import CVaR, Interval, Mean, estimate, proportion_interval
from tailwise.runs.policy import Predictor, batch_size

TAIL = CVaR(0.25)
FAILURE_KEYS = ("failure", "crashed")
"""The entries of `info` that mark a failure: Tailwise's own, and highway-env's."""
LONGEST_EPISODE = 1_000_000


class Episodes(NamedTuple):
    """An entry for each episode. `failed` and `speed` are NaN where `info` never gave them."""

    returns: np.ndarray
    lengths: np.ndarray
    failed: np.ndarray
    speed: np.ndarray
    """Summed over the episode's steps."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Undiscounted returns, as the environment pays them. Intervals are at 95%."""

    episodes: int
    mean_return: float
    return_interval: Interval
    cvar_return: float
    """The mean return of the worst quarter of the episodes."""
    cvar_interval: Interval
    mean_length: float
    failures: int | None
    """`None`, like the rate and its interval, if the environment does not report failures."""
    failure_rate: float | None
    failure_interval: Interval | None
    mean_speed: float | None
    returns: np.ndarray = dataclasses.field(repr=False, compare=False)

    @classmethod
    def of(cls, episodes: Episodes) -> "Evaluation":
        count = len(episodes.returns)
        mean, tail = (estimate(risk, episodes.returns) for risk in (Mean(), TAIL))
        failures = None if np.isnan(episodes.failed).all() else int(np.nansum(episodes.failed))
        speed = float(episodes.speed.sum() / episodes.lengths.sum())
        return cls(
            episodes=count,
            mean_return=mean.value,
            return_interval=mean.interval,
            cvar_return=tail.value,
            cvar_interval=tail.interval,
            mean_length=float(episodes.lengths.mean()),
            failures=failures,
            failure_rate=None if failures is None else failures / count,
            failure_interval=None if failures is None else proportion_interval(failures, count),
            mean_speed=None if math.isnan(speed) else speed,
            returns=episodes.returns,
        )

    def summary(self) -> dict[str, Any]:
        """Every figure but the single returns, ready for JSON."""
        figures = {name: value for name, value in vars(self).items() if name != "returns"}
        return {
            name: value.summary() if isinstance(value, Interval) else value
            for name, value in figures.items()
        }


def native_batch(env: Environment[Any], episodes: int) -> GymnasiumVectorEnv:
    """A batch for playing this many episodes, of a size that a policy takes in one piece."""
    return GymnasiumVectorEnv(env, batch_size(episodes), AutoresetMode.DISABLED)


def play_episodes(
    policy: Predictor,
    envs: VectorEnv[Any, Any, Any],
    count: int,
    seed: int,
    on_progress: Callable[[int], None] = lambda finished: None,
) -> Episodes:
    """Play in waves: every environment starts an episode, and only those first episodes count.

    Taking episodes as they finish would favour the short ones, which are the failures.
    """
    waves = []
    for first in range(0, count, envs.num_envs):
        # Hashed, so that neighbouring seeds share no episodes with each other or with training.
        wave_seed = int(np.random.SeedSequence([seed, first]).generate_state(1)[0] >> 2)
        waves.append(_play_wave(policy, envs, wave_seed, min(envs.num_envs, count - first)))
        on_progress(min(first + envs.num_envs, count))
    return Episodes(*map(np.concatenate, zip(*waves, strict=True)))


def _play_wave(
    policy: Predictor, envs: VectorEnv[Any, Any, Any], seed: int, count: int
) -> Episodes:
    size = envs.num_envs
    played = Episodes(np.zeros(size), np.zeros(size), np.full(size, np.nan), np.full(size, np.nan))
    running = np.arange(size) < count
    # Ours can step on past an end; Gymnasium's own refuse to until they are reset.
    no_autoreset = envs.metadata.get("autoreset_mode") is AutoresetMode.DISABLED
    steps_on = no_autoreset and isinstance(envs, GymnasiumVectorEnv)
    observation, _ = envs.reset(seed=seed)
    for step in range(1, LONGEST_EPISODE + 1):
        action, _ = policy.predict(observation, deterministic=True)
        observation, reward, terminated, truncated, info = envs.step(action)
        if not np.isfinite(reward[running]).all():
            raise InputError(f"the reward at step {step} of an episode is not finite.")
        played.returns[running] += reward[running]
        played.lengths[running] += 1
        for key in FAILURE_KEYS:
            np.fmax(played.failed, _reported(info, key, size), out=played.failed, where=running)
        speed = _reported(info, "speed", size)
        np.add(np.nan_to_num(played.speed), speed, out=played.speed, where=running)
        done = terminated | truncated
        running &= ~done
        if not running.any():
            return Episodes(*(values[:count] for values in played))
        if steps_on:
            observation[~running] = 0  # past its end, an episode's state need not make sense
        elif no_autoreset and done.any():
            observation, _ = envs.reset(options={"reset_mask": done})
    raise InputError(
        f"an episode had not ended after {LONGEST_EPISODE:,} steps. "
        "Wrap the environment in gymnasium.wrappers.TimeLimit."
    )


def _reported(info: Any, key: str, size: int) -> np.ndarray:
    """One number of each environment's `info` for the step just taken, or NaN."""
    if not isinstance(info, dict):
        raise InputError("evaluation needs `info` as a dictionary. Leave out DictInfoToList.")
    values = np.full(size, np.nan)
    for source in (info, info.get("final_info", {})):  # a same-step reset moves it to the second
        given = np.asarray(source.get(key, ()))
        if given.shape == (size,):
            if key in FAILURE_KEYS:
                given = given.astype(bool)  # such as "fell"
            if given.dtype.kind in "biuf":
                values = np.where(source.get(f"_{key}", True), given, values)
    return values
