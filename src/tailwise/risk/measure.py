"""What all risk measures share: how they are called, checked and spelled."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from tailwise.errors import InputError
from tailwise.risk.arrays import Array, is_traced, namespace, total


@dataclasses.dataclass(frozen=True)
class RiskMeasure(ABC):
    """A score for a distribution of returns, in the returns' own unit. Higher is better."""

    name: ClassVar[str]
    """The measure's spelling, before the colon."""

    def __call__(self, values: Any, weights: Any = None, *, axis: int = -1) -> Array:
        """The risk of `values` along `axis`.

        `weights` are probabilities or counts, along `axis` or broadcast against `values`. Outcomes
        that are not finite are refused; in a JAX trace, where nothing can be raised, they give NaN.
        """
        values, masses, valid = checked_outcomes(values, weights, axis)
        return namespace(values).where(valid, self.score(values, masses), math.nan)[()]

    @abstractmethod
    def score(self, values: Array, masses: Array) -> Array:
        """The risk along the first axis, unchecked. `masses` total 1 and have as many axes."""

    def score_sorted(self, values: Array, masses: Array) -> Array:
        """`score`, for outcomes that run from worst to best."""
        return self.score(values, masses)

    def __str__(self) -> str:
        parameters = [repr(float(value)).removesuffix(".0") for value in dataclasses.astuple(self)]
        return ":".join([self.name, *parameters])


def checked_outcomes(values: Any, weights: Any, axis: int) -> tuple[Array, Array, Array]:
    """Outcomes and their masses with `axis` first, and which of the distributions are valid."""
    xp = namespace(values, weights)
    values = checked_floats("outcomes", values, xp)
    if values.ndim == 0 or values.shape[axis] == 0:
        raise InputError("there are no outcomes. Pass an array with at least one.")
    if weights is None:
        values = xp.moveaxis(values, axis, 0)
        share = xp.asarray(1 / len(values), values.dtype)
        masses, usable = xp.broadcast_to(share, (len(values),) + (1,) * (values.ndim - 1)), True
    else:
        weights = checked_floats("weights", weights, xp)
        from_end = axis if axis < 0 else axis - values.ndim
        if weights.ndim == 1:
            weights = weights.reshape(-1, *[1] * (-from_end - 1))
        try:
            both = xp.broadcast_arrays(values, weights)
        except (ValueError, TypeError):
            raise InputError(
                f"weights of shape {weights.shape} do not fit outcomes of shape {values.shape}."
            ) from None
        values, weights = (xp.moveaxis(array, from_end, 0) for array in both)
        weight = total(weights)
        usable = xp.all(weights >= 0, axis=0) & (weight > 0) & xp.isfinite(weight)
        if not is_traced(usable) and not xp.all(usable):
            raise InputError("weights must be finite and at least 0, and not all 0.")
        masses = weights / weight

    finite = xp.all(xp.isfinite(values), axis=0)
    if not is_traced(finite) and not xp.all(finite):
        raise InputError("the outcomes include NaN or infinity. Remove or replace those.")
    return values, masses, finite & usable


def checked_floats(name: str, given: Any, xp: Any = np) -> Array:
    """In NumPy they are float64."""
    if np.ma.is_masked(given):
        raise InputError(f"{name} must be a plain array, and this has masked entries.")
    try:
        if xp is np:
            return np.asarray(given, np.float64)
        array = xp.asarray(given)
        return array.astype(xp.result_type(array, float))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def check_finite(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")


def check_level(level: float) -> None:
    check_finite("level", level)
    if not 0 < level <= 1:
        raise InputError(f"level must be in (0, 1], got {level:g}. For the worst 5%, pass 0.05.")


def lowest(values: Array, masses: Array) -> Array:
    """The worst outcome that can happen."""
    xp = namespace(values, masses)
    return xp.min(xp.where(masses > 0, values, math.inf), axis=0)


def mean(values: Array, masses: Array) -> Array:
    return total(masses * values)
