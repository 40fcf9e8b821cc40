"""Model transfer (thesis §5): a new task as the likeliest mixture of known ones.

Only `agent`, `sources` and `trials` import JAX.
"""

from tailwise.transfer.bounds import Gaps, loss_bound, sampling_radius
from tailwise.transfer.fitting import LinearPolicy, Transfer, Weighing
from tailwise.transfer.trajectories import Steps, read_steps

__all__ = [
    "Gaps",
    "LinearPolicy",
    "Steps",
    "Transfer",
    "Weighing",
    "loss_bound",
    "read_steps",
    "sampling_radius",
]
