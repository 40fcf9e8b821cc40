"""What counts as a failure in a Gymnasium environment."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError

FAILURE_KEYS = ("failure", "crashed")
"""The entries of `info` that mark a failure by default: Tailwise's own, and highway-env's."""
SPELLINGS = "terminated, truncated, info:KEY or reward-below:NUMBER"
FailureTest = Callable[[Any, float, bool, bool, dict[str, Any]], bool]
"""Takes the five results of one environment's `step`."""


class Stepped(NamedTuple):
    """What a vector environment's `step` returns."""

    observation: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, Any]

    def reported(self, key: str, *, as_flag: bool = False) -> np.ndarray:
        """One number from each environment's `info` for this step, or NaN."""
        values = np.full(len(self.reward), np.nan)
        # A same-step reset moves the step's own info, and puts that of the reset in its place.
        for source in (self.info, self.info.get("final_info", {})):
            if key not in source:
                continue
            given = np.asarray(source[key])
            if as_flag or given.dtype == object:  # such as "fell"
                given = given.astype(bool) if as_flag else np.empty(0)
            if given.shape == values.shape and given.dtype.kind in "biuf":
                values = np.where(source.get(f"_{key}", True), given, values)
        return values


@dataclasses.dataclass(frozen=True)
class Failure:
    """A rule that is spelled as text, so that a run can store it. `None` reads `FAILURE_KEYS`.

    >>> flags = np.array([False, False])
    >>> Failure("reward-below:-50")(Stepped(None, np.array([-100, 1]), flags, flags, {}))
    array([1., 0.])
    """

    spelling: str | None = None

    def __post_init__(self) -> None:
        name, _, given = str(self.spelling).partition(":")
        try:
            bounded = name == "reward-below" and math.isfinite(float(given))
        except ValueError:
            bounded = False
        plain = self.spelling in (None, "terminated", "truncated")
        if not (plain or bounded or (name == "info" and given)):
            raise InputError(f"cannot read the failure {self.spelling!r}. Write {SPELLINGS}.")

    @property
    def keys(self) -> tuple[str, ...]:
        """The entries of `info` that it reads."""
        if self.spelling is None:
            return FAILURE_KEYS
        return (self.spelling.removeprefix("info:"),) if self.spelling.startswith("info:") else ()

    def __call__(self, step: Stepped) -> np.ndarray:
        """For each environment 1 or 0, or NaN where its `info` did not say."""
        if self.spelling is None or self.keys:
            flags = (step.reported(key, as_flag=True) for key in self.keys)
            return functools.reduce(np.fmax, flags)
        name, _, given = self.spelling.partition(":")
        if name == "reward-below":
            return 1.0 * (step.reward < float(given))
        return 1.0 * (
            step.terminated if name == "terminated" else step.truncated & ~step.terminated
        )
