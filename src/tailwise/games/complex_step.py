"""Derivatives that are exact to rounding, in NumPy alone: `f(x + ih) = f(x) + ih f'(x)`.

Games are small and each has its own shape, so compiling would take longer than solving. A complex
array here holds one point, moved in a different direction in each entry of its last axis. What has
no formula (a root, an inverse) is found once, at the point, and a Newton step adds its derivative.
"""

from collections.abc import Callable

import numpy as np

STEP = 1e-30


def linearise(
    function: Callable[[np.ndarray], np.ndarray], point: np.ndarray, at_once: int
) -> tuple[np.ndarray, np.ndarray]:
    """The value and the Jacobian of a function of columns, taking `at_once` directions at a time.

    >>> [part.tolist() for part in linearise(lambda x: x[:1] * x[1:], np.array([2.0, 4.0]), 2)]
    [[8.0], [[4.0, 2.0]]]
    """
    moved = point[:, None] + 1j * STEP * np.eye(len(point))
    parts = [function(moved[:, first : first + at_once]) for first in range(0, len(point), at_once)]
    return parts[0][:, 0].real, np.hstack(parts).imag / STEP


def at_point(array: np.ndarray) -> np.ndarray:
    """The values without their directions. A real array is left as it is."""
    return array.real[..., :1] if np.iscomplexobj(array) else array
