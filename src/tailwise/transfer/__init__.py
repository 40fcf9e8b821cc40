"""Model transfer (thesis §5): a new task as the likeliest mixture of known ones.

Only `agent`, `sources`, `sums` and `tracking` import JAX.
"""

from tailwise.transfer.bounds import Gaps, loss_bound, sampling_radius
from tailwise.transfer.fitting import LinearPolicy, Transfer, Weighing
from tailwise.transfer.gains import Curve, Gains
from tailwise.transfer.trajectories import Steps, read_steps

__all__ = [
    "Curve",
    "Gains",
    "Gaps",
    "LinearPolicy",
    "Steps",
    "Transfer",
    "Weighing",
    "loss_bound",
    "read_steps",
    "sampling_radius",
]
