"""A box of conditions: a range for each of some numeric settings of an environment."""

import itertools
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from tailwise.envs.protocol import Environment
from tailwise.errors import InputError
from tailwise.settings import SettingError, dotted

Box = dict[str, tuple[float, float]]
MOST_CONDITIONS = 12
PULLS = 8


def plausible_box(env: Environment[Any]) -> Box:
    """The environment's own, moved with any changed settings, as far as they can validly go."""
    if not env.plausible:
        return {}
    nominal, usual = dotted(env.model_dump()), dotted(type(env).model_construct().model_dump())
    box = {}
    for key, ends in env.plausible.items():
        moved = (round(end + nominal[key] - usual.get(key, nominal[key]), 6) for end in ends)
        low, high = (_pulled_in(env, {key: (end, end)}, nominal)[key][0] for end in moved)
        box[key] = low, high
    return {key: ends for key, ends in _pulled_in(env, box, nominal).items() if ends[0] < ends[1]}


def stated_box(given: Mapping[str, Any]) -> Box:
    """A user's ranges, which may be nested as the settings are."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"a box names each setting with its range, as in box.density=[1, 1.5]; got {given!r}."
        )
    box = {key.removeprefix("env."): ends for key, ends in dotted(given).items()}
    if not 0 < len(box) <= MOST_CONDITIONS:
        raise InputError(f"a box has 1 to {MOST_CONDITIONS} settings, and this has {len(box)}.")
    for key, ends in box.items():
        is_pair = isinstance(ends, list | tuple) and len(ends) == 2 and all(map(is_number, ends))
        if not (is_pair and ends[0] < ends[1]):
            raise SettingError(
                key, f"give a range such as [0.5, 1.5], the lower end first; got {ends!r}."
            )
    return {key: (float(low), float(high)) for key, (low, high) in box.items()}


def check_corners(env: Environment[Any], box: Box) -> None:
    """Refuse a box in which some combination is impossible."""
    for corner in itertools.product(*box.values()):
        try:
            env.replace(dict(zip(box, corner, strict=True)))
        except SettingError as error:
            raise error.inside("box") from None


def whole_settings(env: Environment[Any], box: Box) -> set[str]:
    """Those of a checked box that take no fractions, such as `lanes`."""
    corner, whole = {key: low for key, (low, _) in box.items()}, set()
    for key, (low, high) in box.items():
        try:
            env.replace(corner | {key: low + min(high - low, 1) / 2})
        except SettingError:
            whole.add(key)
    return whole


def values_at(box: Box, points: np.ndarray) -> dict[str, Any]:
    """The settings at points whose last axis runs from 0 to 1 across each range.

    >>> values_at({"density": (1, 2)}, np.array([[0.0], [0.25]]))
    {'density': array([1.  , 1.25])}
    """
    return {
        key: np.clip(low + (high - low) * points[..., index], low, high)
        for index, (key, (low, high)) in enumerate(box.items())
    }


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _pulled_in(env: Environment[Any], box: Box, nominal: Mapping[str, Any]) -> Box:
    """The box, shrunk towards the nominal settings until every corner is valid."""
    for pull in range(PULLS):
        shrunk: Any = {
            key: tuple(round(end + (nominal[key] - end) * pull / PULLS, 6) for end in ends)
            for key, ends in box.items()
        }
        try:
            check_corners(env, shrunk)
        except SettingError:
            continue
        return shrunk
    return {key: (nominal[key], nominal[key]) for key in box}
