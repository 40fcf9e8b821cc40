"""Handing over where the members disagree: calibrating the threshold, and acting on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailwise.files import read_saved, write_json
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import Policy
from tailwise.settings import NonNegative, Settings

FORMAT = 1
NOMINAL_SHARE = 0.01
"""Of the decisions on the environment that it was trained on, a policy hands over this many."""
MOST_DECISIONS = 10**6
Backup = Callable[..., Any]
"""Takes the observations, the policy's actions and the flags, and gives the actions to take."""


class Calibration(Settings):
    """`fallback.json`."""

    format: int = FORMAT
    steps: int
    """Those of the checkpoint that it belongs to."""
    threshold: NonNegative
    share: float
    decisions: int


def saved_threshold(folder: RunFolder, steps: int) -> float | None:
    """`None` unless the checkpoint of this step was calibrated."""
    if not folder.fallback.exists():
        return None
    saved = read_saved(folder.fallback, FORMAT, "a calibration", lambda x: Calibration(**x))
    return saved.threshold if saved.steps == steps else None


class Calibrating:
    """Plays as its policy does, and notes how far the members disagree."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.decisions = policy, 0
        self._noted: list[np.ndarray] = []

    def predict(
        self, observation: Any, *, running: np.ndarray, action_masks: Any = None, **_: Any
    ) -> tuple[Any, None]:
        actions, disagreement = self.policy.assess(observation, action_masks)
        if self.decisions < MOST_DECISIONS:
            self._noted.append(disagreement[running])
            self.decisions += int(running.sum())
        return actions, None

    def save(self, folder: RunFolder, steps: int) -> float:
        """Gives the threshold."""
        threshold = np.quantile(np.concatenate(self._noted), 1 - NOMINAL_SHARE, method="higher")
        found = Calibration(
            steps=steps, threshold=float(threshold), share=NOMINAL_SHARE, decisions=self.decisions
        )
        write_json(folder.fallback, found.model_dump())
        return found.threshold


class WithFallback:
    """Plays as its policy does, but for the decisions that it hands over to `backup`."""

    def __init__(self, policy: Policy, backup: Backup) -> None:
        self.policy, self.backup, self.handed_over = policy, backup, 0

    def predict(
        self, observation: Any, *, running: np.ndarray, action_masks: Any = None, **_: Any
    ) -> tuple[Any, None]:
        actions, disagreement = self.policy.assess(observation, action_masks)
        flags = self.policy.hands_over(disagreement)
        self.handed_over += int(flags[running].sum())
        return self.backup(observation, actions, flags), None
