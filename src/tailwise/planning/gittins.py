"""Gittins indices of Bernoulli arms under Beta priors.

An arm's index is the most discounted reward per discounted pull that any rule for leaving it can
earn. Backward induction finds the best rule against a safe arm that pays a known `rate`. What that
rule earns per pull is a lower bound on the index, and is the index once the rate is.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailwise.errors import InputError, check_whole
from tailwise.planning.limits import check_discount, check_size, steps_that_matter

Floats = NDArray[np.float64]

LARGEST_DISCOUNT = 0.999
MOST_CELLS = 5_000_000_000
"""Beliefs backed up in one sweep, over all arms or rates."""
_CACHED_CELLS = 32_768
"""Width of the blocks in which arms are swept, so that a sweep stays in the processor's cache."""
_RATES = 1024


def gittins_index(
    successes: ArrayLike, failures: ArrayLike, discount: float, *, tolerance: float = 1e-6
) -> Floats:
    """The index of each arm whose chance of paying 1 is believed Beta(`successes`, `failures`).

    The two broadcast, and are any positive numbers. The result is at most `tolerance` too low.

    >>> gittins_index([1, 2, 1], [1, 1, 2], 0.9).round(4).tolist()
    [0.7029, 0.8001, 0.5001]
    """
    successes, failures = _checked(successes, failures)
    depth = _lookahead(discount, tolerance)
    _check_work(successes.size, depth)
    wins, losses = successes.ravel(), failures.ravel()
    index = wins / (wins + losses)
    for block in _blocks(index.size, depth):
        while block.size:  # Newton's method, which climbs to the index from below
            sweep = _earnings(wins[block], losses[block], index[block], discount, depth)
            earned = deque(sweep, maxlen=1)[0][0]
            rising = earned > index[block] + tolerance / 100
            index[block] = earned
            block = block[rising]
    return index.reshape(successes.shape)


def gittins_table(successes: float, failures: float, discount: float, pulls: int) -> Floats:
    """The index of a Beta(`successes`, `failures`) arm after each history of up to `pulls` pulls.

    Entry `[wins, losses]` is NaN where the two total more than `pulls`. Histories share their
    sweeps, so this is far quicker than `gittins_index` on each. It is at most 1e-3 too low, and
    about 1e-5 for a weak prior.

    >>> gittins_table(1, 1, 0.9, pulls=1).round(3).tolist()
    [[0.703, 0.5], [0.8, nan]]
    """
    prior = _checked(successes, failures)
    if prior[0].size != 1:
        raise InputError("a table is for one prior. For several, use gittins_index.")
    check_whole("pulls", pulls, 0, 3000)
    depth = int(pulls) + _lookahead(discount, 1e-4)
    _check_work(_RATES, depth)
    rates = np.sin(np.linspace(0, np.pi / 2, _RATES)) ** 2  # even in units of a belief's spread
    table = np.full((int(pulls) + 1,) * 2, np.nan)
    for block in _blocks(_RATES, depth):
        for earned in _earnings(prior[0].item(), prior[1].item(), rates[block], discount, depth):
            if len(earned) <= len(table):
                wins = np.arange(len(earned))
                table[wins, wins[::-1]] = np.fmax(table[wins, wins[::-1]], earned.max(axis=1))
    return table


def _earnings(
    successes: Floats | float, failures: Floats | float, rate: Floats, discount: float, depth: int
) -> Iterator[Floats]:
    """Reward per pull from pulling once, and then for as long as that beats `rate`.

    Yields `[wins, rate]` after `depth - 1` pulls, then after one fewer, down to none. From `depth`
    pulls on, nothing more is learned.
    """
    wins = successes + np.arange(depth + 1.0)[:, None]
    surplus = (wins / (successes + failures + depth) - rate) / (1 - discount)
    time = np.full_like(surplus, 1 / (1 - discount))
    for pulls in reversed(range(depth)):
        staying = discount * (surplus > 0)
        surplus, time = surplus * staying, time * staying
        chance = wins[: pulls + 1] / (successes + failures + pulls)
        surplus = chance * (1 + surplus[1:] - surplus[:-1]) + surplus[:-1] - rate
        time = chance * (time[1:] - time[:-1]) + time[:-1] + 1
        yield rate + surplus / time


def _lookahead(discount: float, tolerance: float) -> int:
    """Pulls after which learning adds less than `tolerance` to any index."""
    check_discount(discount, LARGEST_DISCOUNT)
    if not 1e-12 <= tolerance <= 0.1:
        raise InputError(f"tolerance must be from 1e-12 to 0.1, got {tolerance!r}.")
    return steps_that_matter(discount, None, tolerance)


def _checked(successes: ArrayLike, failures: ArrayLike) -> list[Floats]:
    try:
        prior = np.broadcast_arrays(np.asarray(successes, float), np.asarray(failures, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"successes and failures must be numbers of one shape: {error}") from None
    if not all(np.all((side > 0) & (side < 1e300)) for side in prior):
        raise InputError(
            "successes and failures must be positive and finite. They include the prior, so "
            "add 1 to each count for a uniform one."
        )
    return list(prior)


def _check_work(sweeps: int, depth: int) -> None:
    mend = "Lower the discount, or ask for fewer indices."
    check_size("the number of beliefs to back up", sweeps * depth**2 / 2, MOST_CELLS, mend)


def _blocks(size: int, depth: int) -> list[NDArray[np.intp]]:
    return np.array_split(np.arange(size), 1 + size * depth // _CACHED_CELLS)
