"""The realisability gap, and what it can cost (thesis Theorem 7 and Remark 1, as corrected).

The distance between two models is the largest L1 distance between their rows for an action.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tailwise.transfer.tabular import TabularData

MOST_TERMS = 20_000
"""Sources × transitions in the linear programme. Past it, the most tried actions stand for all."""


class Gaps(NamedTuple):
    realisability: float
    """From the log's frequencies to the nearest mixture, over the actions tried."""
    estimation: float
    """From that mixture to the fitted one, which need not be the nearest."""
    sampling: float
    """The most from the truth to the log's frequencies, at the given confidence."""


def loss_bound(distance: float, discount: float, reward_span: float = 1.0) -> float:
    """The most that a model's best policy loses in a true one with the same rewards.

    >>> round(loss_bound(0.1, 0.5), 6)
    1.2
    """
    return 3 * distance * reward_span / (1 - discount) ** 2 if discount < 1 else np.inf


def sampling_radius(visits: np.ndarray, states: int, chance: float) -> np.ndarray:
    """The L1 error that a row's frequencies pass with this `chance` (Weissman et al. 2003)."""
    subsets = states * np.log(2) + np.log1p(-(2.0 ** (1 - max(states, 2))))
    with np.errstate(divide="ignore"):
        return np.minimum(np.sqrt(2 * (subsets - np.log(chance)) / visits), 2)


def gaps(data: TabularData, weights: np.ndarray, confidence: float = 0.95) -> Gaps:
    hull = data.hull
    places = np.union1d(hull.places[data.visits[hull.pair] > 0], data.places)
    pair = places // hull.states
    seen, sources = np.zeros(len(places)), np.zeros((len(places), len(weights)))
    seen[places.searchsorted(data.places)] = data.counts / data.visits[data.pair]
    sources[np.isin(places, hull.places)] = hull.probabilities[np.isin(hull.places, places)]

    order = np.argsort(-data.visits[pair], kind="stable")
    kept = np.isin(pair, pair[order[: MOST_TERMS // len(weights)]])
    nearest = _nearest_mixture(pair[kept], sources[kept], seen[kept])
    offered = data.visits[hull.allowed.ravel()]
    radius = sampling_radius(offered, hull.states, (1 - confidence) / len(offered))
    return Gaps(
        float(np.bincount(pair, np.abs(sources @ nearest - seen)).max()),
        float(np.bincount(hull.pair, np.abs(hull.probabilities @ (nearest - weights))).max()),
        float(radius.max()),
    )


def _nearest_mixture(pair: np.ndarray, sources: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The unknowns are the weights, each transition's excess, and the largest sum of excesses,
    which is half of a row's L1 distance."""
    (size, count), rows = sources.shape, np.unique(pair, return_inverse=True)[1]
    summing = sparse.csr_array((np.ones(size), (rows, np.arange(size))))
    largest = -np.ones((summing.shape[0], 1))
    found = linprog(
        np.append(np.zeros(count + size), 1),
        sparse.block_array([[-sources, -sparse.eye_array(size), None], [None, summing, largest]]),
        np.append(-seen, np.zeros(len(largest))),
        np.append(np.ones(count), np.zeros(size + 1))[None],
        [1],
    )
    return found.x[:count]
