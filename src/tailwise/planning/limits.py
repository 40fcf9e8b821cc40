"""Sizes past which a problem is refused before any work, and checks on its settings."""

import math
import numbers

import numpy as np

from tailwise.errors import InputError, check_whole, checked_seed

MOST_PAIRS = 50_000_000
"""Models × states × actions."""
MOST_STEPS = 100_000
MOST_STAGED = 200_000_000
"""Actions in a policy that depends on time."""
MOST_BACKUPS = 20_000_000_000
"""Steps × transitions in backward induction."""
LARGEST_REWARD = 1e100
"""Third moments of returns must not overflow."""


class TooLargeError(InputError):
    """A problem is past one of the limits."""


def check_size(what: str, size: float, most: float, mend: str) -> None:
    if size > most:
        raise TooLargeError(f"{what} is {size:,.0f}, and the limit is {most:,.0f}. {mend}")


def check_discount(discount: float, most: float = 1) -> None:
    if not isinstance(discount, numbers.Real) or not 0 <= float(discount) <= most:
        raise InputError(f"discount must be from 0 to {most}, such as 0.95, got {discount!r}.")


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    """A generator is used as it is, and `None` gives one whose draws do not repeat."""
    unseeded = seed is None or isinstance(seed, np.random.Generator)
    return np.random.default_rng(seed if unseeded else checked_seed(seed))


def check_timing(discount: float, horizon: int | None) -> None:
    check_discount(discount)
    if horizon is not None:
        check_whole("horizon", horizon, 1, MOST_STEPS)


def steps_that_matter(discount: float, horizon: int | None, negligible: float) -> int:
    """The steps until the horizon, or until discounting leaves a `negligible` share.

    >>> steps_that_matter(0.5, None, 1e-3), steps_that_matter(0.5, 4, 1e-3)
    (10, 4)
    """
    if discount == 1:
        if horizon is None:
            raise InputError(
                "episodes here can go on without end, so the risk of their return needs a horizon, "
                "or a discount below 1."
            )
        return int(horizon)
    steps = math.ceil(math.log(negligible, discount)) if discount else 1
    steps = min(steps, int(horizon or steps))
    mend = "Give a horizon, or lower the discount."
    check_size("the number of steps that matter at this discount", steps, MOST_STEPS, mend)
    return steps
