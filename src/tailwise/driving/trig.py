"""Trigonometry on bounded arguments, as short polynomials.

On a CPU, XLA calls the C library for each element of `sin`, `cos` and `arcsin`, which keeps the
surrounding loop from being vectorised. These agree with them to float32's precision.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def _even_polynomial(
    function: Callable[[np.ndarray], np.ndarray], bound: float, degree: int
) -> Callable[[Array], Array]:
    """The Chebyshev interpolant of an even function on ±`bound`, as a polynomial in x²."""
    series = np.polynomial.Chebyshev.interpolate(
        lambda square: function(np.sqrt(square)), degree, domain=[0, bound**2]
    )
    *lower, highest = series.convert(kind=np.polynomial.Polynomial).coef.tolist()

    def evaluate(x: Array) -> Array:
        total = highest
        for coefficient in reversed(lower):
            total = total * (x * x) + coefficient
        return jnp.asarray(total)

    return evaluate


# Only what follows the first Taylor term is fitted, so driving straight ahead is exact.
_sin_rest = _even_polynomial(lambda x: (np.sin(x) - x) / x**3, np.pi, 5)
_cos_rest = _even_polynomial(lambda x: (np.cos(x) - 1) / x**2, np.pi, 5)
_arcsin_rest = _even_polynomial(lambda x: (np.arcsin(x) - x) / x**3, np.sqrt(0.5), 6)


def sin(angle: Array) -> Array:
    """Sine of an angle within ±π."""
    return angle + angle**3 * _sin_rest(angle)


def cos(angle: Array) -> Array:
    """Cosine of an angle within ±π."""
    return 1 + angle**2 * _cos_rest(angle)


def arcsin(sine: Array) -> Array:
    """Arcsine of a value within ±√½, an angle within ±π/4."""
    return sine + sine**3 * _arcsin_rest(sine)


def wrap(angle: Array) -> Array:
    """The same direction, within ±π."""
    return angle - 2 * np.pi * jnp.floor(angle / (2 * np.pi) + 0.5)
