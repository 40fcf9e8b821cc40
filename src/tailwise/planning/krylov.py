"""BiCGSTAB (van der Vorst 1992) for many linear systems side by side.

Each system takes steps of its own length. Joined into one, as SciPy's solver would need, they
share one polynomial for all their eigenvalues, and that can take twice the steps. With BLAS's
threads on top, it is five times as slow on a chain that mixes slowly.
"""

from collections.abc import Callable

import numpy as np

MOST_STEPS = 300


def bicgstab(
    system: Callable[[np.ndarray], np.ndarray], sides: np.ndarray, guess: np.ndarray, slack: float
) -> np.ndarray:
    """Rows `x` for which `system(x)` is within `slack` of `sides`. It can fail, so check them.

    >>> bicgstab(lambda x: x * [[1, 2], [4, 5]], np.ones((2, 2)), np.zeros((2, 2)), 1e-12).round(9)
    array([[1.  , 0.5 ],
           [0.25, 0.2 ]])
    """
    found, residual = guess.copy(), sides - system(guess)
    # The usual shadow, the first residual, breaks down where few states pay.
    shadow = np.random.default_rng(0).standard_normal(int(sides.shape[-1]))
    direction, overlap = residual.copy(), _dot(shadow, residual)
    for _ in range(MOST_STEPS):
        if not np.abs(residual).max() > slack:
            break
        moved = system(direction)
        length = _ratio(overlap, _dot(shadow, moved))
        residual -= length * moved
        turned = system(residual)
        damping = _ratio(_dot(turned, residual), _dot(turned, turned))
        found += length * direction
        found += damping * residual
        residual -= damping * turned
        before, overlap = overlap, _dot(shadow, residual)
        direction -= damping * moved
        direction *= _ratio(overlap, before) * _ratio(length, damping)
        direction += residual
    return found


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose threads cost more than they save here."""
    return np.einsum("...i,...i", one, other)[:, None]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A system that is already solved gives 0 / 0, and must stay where it is."""
    return above / np.where(below == 0, np.inf, below)
