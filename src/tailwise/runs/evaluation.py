"""Scoring a policy on fresh episodes, with intervals."""

import dataclasses
import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from tailwise.envs.bridge import GymnasiumVectorEnv
from tailwise.envs.failures import Failure
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError
from tailwise.risk import CVaR, Interval, Mean, estimate, proportion_interval
from tailwise.runs.policy import Predictor, batch_size

TAIL = CVaR(0.25)
LONGEST_EPISODE = 100_000
"""Steps after which an episode is taken to be endless, and is cut short."""


class Episodes(NamedTuple):
    """An entry for each episode. `failed` and `speed` are NaN where `info` did not give them."""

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
    fallback_share: float | None
    """Of the decisions, those that were handed over. With no fallback it is 0 on a road."""
    returns: np.ndarray = dataclasses.field(repr=False, compare=False)

    @classmethod
    def of(
        cls, episodes: Episodes, *, can_fail: bool = False, handed_over: int | None = None
    ) -> "Evaluation":
        """If it is known that the environment `can_fail`, its silence means that it did not."""
        count = len(episodes.returns)
        mean, tail = (estimate(risk, episodes.returns) for risk in (Mean(), TAIL))
        counted = can_fail or not np.isnan(episodes.failed).all()
        failures = int(np.nansum(episodes.failed)) if counted else None
        speed = float(episodes.speed.sum() / episodes.lengths.sum())
        unaided = None if math.isnan(speed) else 0.0
        return cls(
            episodes=count,
            mean_return=float(episodes.returns.mean()),  # exact, where all episodes pay the same
            return_interval=mean.interval,
            cvar_return=tail.value,
            cvar_interval=tail.interval,
            mean_length=float(episodes.lengths.mean()),
            failures=failures,
            failure_rate=None if failures is None else failures / count,
            failure_interval=None if failures is None else proportion_interval(failures, count),
            mean_speed=None if math.isnan(speed) else speed,
            fallback_share=unaided
            if handed_over is None
            else handed_over / int(episodes.lengths.sum()),
            returns=episodes.returns,
        )

    def summary(self) -> dict[str, Any]:
        """Every figure but the single returns, ready for JSON."""
        figures = {name: value for name, value in vars(self).items() if name != "returns"}
        return {
            name: value.summary() if isinstance(value, Interval) else value
            for name, value in figures.items()
        }


def native_batch(env: Environment[Any], episodes: int) -> ForeignBatch:
    """A batch for playing this many episodes, of a size that a policy takes in one piece."""
    envs = GymnasiumVectorEnv(env, batch_size(episodes), AutoresetMode.DISABLED)
    return ForeignBatch(envs, Failure())


def play_episodes(
    policy: Predictor,
    batch: ForeignBatch,
    count: int,
    seed: int,
    on_progress: Callable[[int], None] = lambda finished: None,
    conditions: Mapping[str, np.ndarray] | None = None,
) -> Episodes:
    """Play in waves: every environment starts an episode, and only those first episodes count.

    Taking episodes as they finish would favour the short ones, which are the failures.
    `conditions` holds a value for each episode, under the dotted keys of a road's conditions.
    """
    waves = []
    for first in range(0, count, batch.count):
        # Hashed, so that neighbouring seeds share no episodes with each other or with training.
        wave_seed = int(np.random.SeedSequence([seed, first]).generate_state(1)[0] >> 2)
        own = {key: np.resize(x[first:], batch.count) for key, x in (conditions or {}).items()}
        batch.reset(wave_seed, {"conditions": own} if own else None)
        wave, ended = _play_wave(policy, batch, min(batch.count, count - first))
        waves.append(wave)
        on_progress(min(first + batch.count, count))
        if not ended:
            warnings.warn(
                f"an episode had not ended after {LONGEST_EPISODE:,} steps, so it was cut there "
                "and no more were begun. Give the environment a time limit, as with "
                "--set env.max_episode_steps=1000.",
                stacklevel=3,
            )
            break
    return Episodes(*map(np.concatenate, zip(*waves, strict=True)))


def _play_wave(policy: Predictor, batch: ForeignBatch, count: int) -> tuple[Episodes, bool]:
    """The episodes, and whether they all came to an end."""
    size = batch.count
    played = Episodes(np.zeros(size), np.zeros(size), np.full(size, np.nan), np.full(size, np.nan))
    running = np.arange(size) < count
    # Ours can step on past an end; Gymnasium's own refuse to until they are reset.
    steps_on = batch.mode is AutoresetMode.DISABLED and isinstance(batch.envs, GymnasiumVectorEnv)
    takes = inspect.signature(policy.predict).parameters
    for length in range(1, LONGEST_EPISODE + 1):
        observation, allowed = batch.seen
        known = {"running": running} if "running" in takes else {}
        if allowed is not None and "action_masks" in takes:
            known["action_masks"] = allowed | ~running[:, None]
        step = batch.advance(policy.predict(observation, deterministic=True, **known)[0])
        if not np.isfinite(step.reward[running]).all():
            raise InputError(f"the reward at step {length} of an episode is not finite.")
        played.returns[running] += step.reward[running]
        played.lengths[running] += 1
        np.fmax(played.failed, batch.failure(step), out=played.failed, where=running)
        speed = step.reported("speed")
        np.add(played.speed if length > 1 else 0, speed, out=played.speed, where=running)
        done = step.terminated | step.truncated
        running &= ~done
        if not running.any():
            break
        if steps_on:  # past its end, an episode's state need not make sense
            step.observation[~running] = step.observation[running.argmax()]
        else:
            batch.restart(done)
    return Episodes(*(values[:count] for values in played)), not running.any()
