"""Keeping what happened in an evaluation's episodes, so that the worst can be played again."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from tailwise.envs.failures import Stepped
from tailwise.envs.foreign import ForeignBatch, Seen
from tailwise.runs.evaluation import Episodes, play_episodes
from tailwise.runs.policy import Predictor


class Turns(NamedTuple):
    """Every array has the step first. After an episode's end, its rewards and failures are 0."""

    fingerprint: np.ndarray
    """Of the observation that was acted on."""
    action: np.ndarray
    inputs: dict[str, np.ndarray]
    """What a native environment was given besides, such as `autopilot`."""
    reward: np.ndarray
    failure: np.ndarray


class Tape(NamedTuple):
    """One episode: all that it takes to play it again."""

    seed: int
    """That of its wave."""
    place: int
    turns: Turns

    @property
    def standing(self) -> tuple[bool, float]:
        """Lowest for the worst."""
        return not self.turns.failure.any(), self.total

    @property
    def total(self) -> float:
        return float(self.turns.reward.sum())


class Wave(NamedTuple):
    """Episodes that were played side by side. Only the first `played` of the batch count."""

    seed: int
    played: int
    turns: Turns
    lengths: np.ndarray
    terminated: np.ndarray
    first: Seen
    last: Seen
    """Where a time limit cut each episode off. For the others, the same as `first`."""

    def tape(self, place: int) -> Tape:
        turns = jax.tree.map(lambda x: x[: self.lengths[place], place].copy(), self.turns)
        return Tape(self.seed, place, turns)


class Worst:
    """The worst episodes of the waves that it is shown: failures first, then the lowest return."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.tapes: list[Tape] = []

    def __call__(self, wave: Wave) -> None:
        keys = np.stack([wave.turns.reward.sum(axis=0), ~wave.turns.failure.any(axis=0)])
        places = np.lexsort(keys[:, : wave.played])[: self.count]
        tapes = self.tapes + [wave.tape(int(place)) for place in places]
        self.tapes = sorted(tapes, key=lambda tape: tape.standing)[: self.count]


def play_taped(
    policy: Predictor,
    batch: ForeignBatch,
    count: int,
    seed: int,
    watchers: Iterable[Callable[[Wave], None]],
) -> Episodes:
    """The very episodes of `play_episodes`. Each wave is shown to the watchers, then forgotten."""
    taping = _Taping(batch.envs, batch.failure)

    def show(finished: int) -> None:
        wave = taping.wave((finished - 1) % batch.count + 1)
        for watcher in watchers:
            watcher(wave)

    return play_episodes(policy, taping, count, seed, show)


def fingerprints(observation: Any, count: int) -> np.ndarray:
    """A number for each observation of a batch, which tells when a replay has strayed."""
    parts = (part for part in jax.tree.leaves(observation) if isinstance(part, np.ndarray))
    with np.errstate(all="ignore"):  # past its end, an episode's state need not make sense
        sums = [part.reshape(count, -1).sum(axis=1, dtype=np.float64) for part in parts]
        return np.sum([np.zeros(count), *sums], axis=0)


class _Taping(ForeignBatch):
    def reset(self, seed: int, options: dict[str, Any] | None = None) -> None:
        super().reset(seed, options)
        self._seed, self._running = seed, np.ones(self.count, bool)
        self._turns: list[Turns] = []
        self._lengths, self._terminated = np.zeros(self.count, int), np.zeros(self.count, bool)
        self._first, self._last = (jax.tree.map(np.array, self.seen) for _ in range(2))

    def advance(self, action: Any) -> Stepped:
        running, fingerprint = self._running, fingerprints(self.seen.observation, self.count)
        given = getattr(self.envs, "inputs", {})
        inputs = {name: np.full(self.count, value) for name, value in given.items()}
        step = super().advance(action)
        reward, failure = np.where(running, step.reward, 0), running & (self.failure(step) > 0)
        self._turns.append(
            Turns(fingerprint, np.array(action), inputs, reward.astype(np.float64), failure)
        )
        self._lengths += running
        self._terminated |= running & step.terminated
        if (cut := running & step.truncated & ~step.terminated).any():
            for kept, now in zip(*map(jax.tree.leaves, (self._last, self.seen)), strict=True):
                if isinstance(now, np.ndarray):
                    kept[cut] = now[cut]
        self._running = running & ~(step.terminated | step.truncated)
        return step

    def wave(self, played: int) -> Wave:
        turns = jax.tree.map(lambda *steps: np.stack(steps), *self._turns)
        return Wave(
            self._seed, played, turns, self._lengths, self._terminated, self._first, self._last
        )
