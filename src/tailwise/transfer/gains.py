"""What transfer gains over learning from scratch: a jump start, speed, and a final level."""

from typing import NamedTuple

import numpy as np

NEAR = 0.02


class Curve(NamedTuple):
    """The exact value of an agent's policy at the start, and after each replan."""

    steps: np.ndarray
    values: np.ndarray
    optimum: float

    @property
    def shortfalls(self) -> np.ndarray:
        """As shares of the optimal value."""
        return (self.optimum - self.values) / (abs(self.optimum) or 1)

    def steps_needed(self, near: float = NEAR) -> float:
        """Those after which the policy stays this near to the best; infinite if it ends outside.

        >>> Curve(np.array([0, 1, 3, 6]), np.array([99, 50, 99, 100]), 100).steps_needed()
        3.0
        """
        outside = np.flatnonzero(self.shortfalls > near)
        return float(np.append(self.steps, np.inf)[outside.max(initial=-1) + 1])


class Gains(NamedTuple):
    jump_start: float
    """The lead in value before any data. It is infinite where only one policy is stable."""
    speed: float
    """How many times more steps learning from scratch needs to stay within 2% of the best. One
    that never gets there counts as needing all that it had."""
    final: float
    """The lead in value at the end."""

    @classmethod
    def of(cls, transfer: Curve, scratch: Curve) -> "Gains":
        ours, theirs = (np.clip(c.steps_needed(), 1, c.steps[-1]) for c in (transfer, scratch))
        first, last = (
            0.0
            if transfer.values[at] == scratch.values[at]
            else transfer.values[at] - scratch.values[at]
            for at in (0, -1)
        )
        return cls(float(first), float(theirs / ours), float(last))
