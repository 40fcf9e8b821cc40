"""Nested lists as arrays. What is wrong with one is named by its place, as in `prior[0][2]`."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailwise.errors import InputError
from tailwise.planning.building import ROUNDING
from tailwise.planning.limits import LARGEST_REWARD


def as_array(name: str, given: Any) -> np.ndarray:
    """A float64 copy with at least one axis and one entry, all of them finite."""
    try:
        array = np.array(given, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError(_first_fault(name, given)) from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} must be a list of numbers, got {reprlib.repr(given)}.")
    if not (usable := np.abs(array) < LARGEST_REWARD).all():
        place = _place(name, np.argwhere(~usable)[0])
        raise InputError(
            f"{place} is missing, infinite or huge. Give a number under {LARGEST_REWARD:g}."
        )
    return array


def as_probabilities(name: str, array: np.ndarray, axis: int | None) -> np.ndarray:
    """Scaled to total exactly 1 along the last axis (-1), or over all of them (None)."""
    if array.min() < 0:
        index = np.argwhere(array < 0)[0]
        raise InputError(
            f"{_place(name, index)} is {array[tuple(index)]:g}. A probability must be at least 0."
        )
    totals = array.sum(axis, keepdims=True)
    if (wrong := np.abs(totals - 1) > ROUNDING).any():
        index = np.argwhere(wrong)[0]
        raise InputError(
            f"{_place(name, index[:-1]) if axis else name} totals {totals[tuple(index)]:g}. "
            "Make its probabilities total 1."
        )
    return array / totals


def _place(name: str, index: Sequence[int] | np.ndarray) -> str:
    return name + "".join(f"[{position}]" for position in index)


def _first_fault(name: str, given: Any) -> str:
    """Go down a level at a time, to the first entry that is unlike the first of its level."""
    level = {name: given}
    while lengths := {place: _length(entry) for place, entry in level.items()}:
        first, length = next(iter(lengths.items()))
        for place, entry in level.items():
            if lengths[place] is None and not isinstance(entry, numbers.Real):
                return f"{place} is {reprlib.repr(entry)}. Give a number, as in 0.25."
            if lengths[place] != length:
                return (
                    f"{place} is {_described(lengths[place])}, but {first} is "
                    f"{_described(length)}. Lists at the same depth must be equally long."
                )
        level = {f"{at}[{i}]": entry[i] for at, entry in level.items() for i in range(length or 0)}
    return f"{name} has too many axes, or a number above {LARGEST_REWARD:g}."


def _length(entry: Any) -> int | None:
    entry = entry.tolist() if isinstance(entry, np.ndarray) and entry.ndim == 0 else entry
    return len(entry) if isinstance(entry, list | tuple | np.ndarray) else None


def _described(length: int | None) -> str:
    return "a number" if length is None else f"a list of {length}"
