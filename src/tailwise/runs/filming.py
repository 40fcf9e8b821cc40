"""Playing a taped episode again, before a camera, with the policy's reasons."""

import collections
import inspect
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tailwise.envs.foreign import Seen
from tailwise.runs.cameras import Camera, Negative, compressed
from tailwise.runs.evaluation import LONGEST_EPISODE
from tailwise.runs.fallback import WithFallback
from tailwise.runs.policy import Policy
from tailwise.runs.taping import Tape, fingerprints


class Decision(NamedTuple):
    action: Any
    handed_over: bool
    """The autopilot or another fallback was in control."""
    disagreement: float
    """0 unless the policy is an ensemble."""
    reward: float
    speed: float
    """At the end of the step. NaN where the environment does not give it."""


class Shot(NamedTuple):
    """A picture, and what the policy thought at the decision before it."""

    steps: float
    """Since the episode began."""
    picture: Negative
    explanation: Any
    """`None` unless the policy is Tailwise's."""
    allowed: np.ndarray | None


class Film(NamedTuple):
    decisions: list[Decision]
    """All of the episode's."""
    shots: Sequence[Shot]
    """Its last seconds, at the camera's rate."""
    ending: Shot
    terminated: bool
    failed: bool
    faithful: bool
    """Whether it is the episode of the tape."""
    threshold: float | None
    """The disagreement above which the policy would hand over."""

    @property
    def total(self) -> float:
        return sum(decision.reward for decision in self.decisions)


def film(tape: Tape, camera: Camera, actor: Any, seconds: float) -> Film:
    """Follow the tape. If the environment strays from it, the actor takes over, with a warning."""
    turns, batch, has_fallback = tape.turns, camera.batch, isinstance(actor, WithFallback)
    policy = actor.policy if has_fallback else actor
    shown_from = len(turns.action) - math.ceil(seconds * camera.steps_per_second)
    shots: collections.deque[Shot] = collections.deque(maxlen=math.ceil(seconds * camera.rate))
    decisions, faithful, failed = [], True, False
    camera.begin(tape)
    for at in range(LONGEST_EPISODE):
        seen: Seen = jax.tree.map(lambda x: np.asarray(x)[[camera.place]], batch.seen)
        faithful = faithful and _is_on_tape(tape, at, seen)
        inputs = {name: values[min(at, len(values) - 1)] for name, values in turns.inputs.items()}
        action = turns.action[at] if faithful else _decide(actor, seen)
        kept = [m for m in range(camera.moments) if (at * camera.moments + m) % camera.stride == 0]
        filmed = bool(kept) and (at >= shown_from or not faithful)
        step, pictures = camera.step(action, inputs, filmed=filmed)
        disagreement, thoughts = _thoughts(policy, seen)
        if filmed:
            shots.extend(Shot(at + m / camera.moments, pictures[m], *thoughts) for m in kept)
        figures = step.reward, step.reported("speed"), batch.failure(step), *step[2:4]
        reward, speed, failure, terminated, truncated = (float(x[camera.place]) for x in figures)
        handed_over = inputs.get("autopilot") or (has_fallback and policy.hands_over(disagreement))
        decisions.append(Decision(action, bool(handed_over), disagreement, reward, speed))
        failed |= failure > 0
        if terminated or truncated:
            break
    total = sum(decision.reward for decision in decisions)
    faithful &= len(decisions) == len(turns.action) and math.isclose(
        total, tape.total, abs_tol=1e-9
    )
    if not faithful:
        warnings.warn(
            "the environment did not repeat itself from the same seed, so the video shows a fresh "
            "episode, and not the worst. Draw its chance from self.np_random.",
            stacklevel=2,
        )
    ending = Shot(len(decisions), compressed(camera.picture()), *thoughts)
    threshold = policy.threshold if isinstance(policy, Policy) else None
    return Film(decisions, shots, ending, bool(terminated), failed, faithful, threshold)


def _is_on_tape(tape: Tape, at: int, seen: Seen) -> bool:
    taped = tape.turns.fingerprint
    return at < len(taped) and math.isclose(fingerprints(seen.observation, 1)[0], taped[at])


def _decide(actor: Any, seen: Seen) -> Any:
    takes = inspect.signature(actor.predict).parameters
    known = {"action_masks": seen.allowed, "running": np.ones(1, bool)}
    given = {name: value for name, value in known.items() if name in takes}
    return actor.predict(seen.observation, deterministic=True, **given)[0][0]


def _thoughts(policy: Any, seen: Seen) -> tuple[float, tuple[Any, Any]]:
    """The disagreement, and what a shot keeps: the explanation and the action mask."""
    told, disagreement = policy.review(*seen) if isinstance(policy, Policy) else (None, [0])
    return float(disagreement[0]), jax.tree.map(lambda x: x[0], (told, seen.allowed))
