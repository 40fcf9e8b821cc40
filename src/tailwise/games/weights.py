"""The weight that a risk measure puts on each outcome, which is its gradient.

Where outcomes tie, the weights jump. Adding a little independent noise to the outcomes, of size
`blur`, makes them smooth. Outcomes and masses are (profile, batch).
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tailwise.games.complex_step import STEP, at_point
from tailwise.risk import (
    CVaR,
    DistortionMeasure,
    Entropic,
    EVaR,
    MeanStd,
    OptimisticCVaR,
    RiskMeasure,
    VaR,
)
from tailwise.risk.measure import lowest, mean
from tailwise.risk.spelling import NEUTRAL

Blurred = Callable[[np.ndarray, np.ndarray], np.ndarray]
DISTORTION_ERROR, MOST_LEVELS = 2e-5, 128
"""A curved distortion is followed by straight lines, this closely or with this many corners."""
FLAT = 1e-12
"""Keeps a Newton step finite where the root does not matter, since nothing changes around it."""


def weights(risk: RiskMeasure, values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """A gradient of the risk with respect to the outcomes; one of several where they tie.

    >>> weights(CVaR(0.5), np.array([[3.0], [1], [2]]), np.array([[0.25], [0.25], [0.5]])).ravel()
    array([0. , 0.5, 0.5])
    """
    masses = np.broadcast_to(masses, values.shape)
    if risk in NEUTRAL:
        return masses
    if not isinstance(risk, DistortionMeasure):
        spread = np.ptp(values, axis=0)
        return _moment_weights(risk, masses, values, np.where(spread > 0, 1e-8 * spread, 1))
    order, batch = values.argsort(0), np.arange(values.shape[1])
    cumulative = masses[order, batch].cumsum(0)
    found = np.empty(values.shape)
    found[order, batch] = np.diff(risk.distort(cumulative / cumulative[-1]), axis=0, prepend=0)
    return found


def blurred(risk: RiskMeasure, masses: np.ndarray) -> Blurred:
    """The smooth weights of one prior, as a function of the outcomes and the blur."""
    if risk in NEUTRAL or np.count_nonzero(masses) == 1:
        return lambda values, _: np.broadcast_to(masses, values.shape)
    if not isinstance(risk, DistortionMeasure):
        return functools.partial(_moment_weights, risk, masses)
    levels = _corners(risk, least=min(masses[masses > 0].min(), 0.25))
    slopes = np.diff(risk.distort(levels)) / np.diff(levels)

    def mixture_of_tails(values: np.ndarray, blur: np.ndarray) -> np.ndarray:
        shares = _tail_shares(values, masses, blur, levels[1:-1])
        return masses * (slopes[-1] - (np.diff(slopes)[:, None] * shares).sum(1))

    return mixture_of_tails


def _corners(risk: DistortionMeasure, least: float) -> np.ndarray:
    """Levels, from 0 to 1, between which the distortion is straight or nearly so.

    No cumulative mass lies within `least` of either end, so the shape there is of no account.
    """
    match risk:
        case CVaR(level):
            return np.array([0, level, 1])
        case OptimisticCVaR(level):
            return np.array([0, 1 - level, 1])
        case VaR(level):
            return np.unique([0, level * (1 - 1e-4), level, 1])
    near_ends = np.geomspace(least, 0.5, 512)
    grid = np.unique([*np.linspace(least, 1 - least, 2048), *near_ends, *(1 - near_ends)])
    heights, levels = risk.distort(grid), np.array([0.0, 1.0])
    while len(levels) < MOST_LEVELS:
        errors = np.abs(heights - np.interp(grid, levels, risk.distort(levels)))
        if errors.max() < DISTORTION_ERROR:
            break
        levels = np.union1d(levels, grid[errors.argmax()])
    return levels


def _tail_shares(
    values: np.ndarray, masses: np.ndarray, blur: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """How much of each outcome lies in each tail, under logistic noise: (profile, level, batch)."""
    order = at_point(values)[:, 0].argsort()
    quantiles = values[order[np.searchsorted(masses[order, 0].cumsum()[:-1], levels)]]
    margins = (at_point(quantiles) - values[:, None]) / blur
    masses, levels, fixed = masses[:, None], levels[:, None], at_point(margins)

    def surplus(shifts: np.ndarray) -> np.ndarray:
        return mean(_sigmoid(fixed + shifts[:, None]).swapaxes(0, 1), masses[:, None]) - levels

    shares = _sigmoid(margins + _root(surplus, np.full_like(levels, -32), width=64))
    density = shares * (1 - shares)
    return shares - density * (mean(shares, masses) - levels) / (mean(density, masses) + FLAT)


def _moment_weights(
    risk: RiskMeasure, masses: np.ndarray, values: np.ndarray, blur: np.ndarray
) -> np.ndarray:
    match risk:
        case MeanStd(aversion):
            deviations = values - mean(values, masses)
            spread = np.sqrt(mean(deviations**2, masses) + blur**2)
            return masses * (1 - aversion * deviations / spread)
        case Entropic(aversion):
            return _tilted(masses, values * aversion / (1 + abs(aversion) * blur))[0]
        case EVaR(level):
            return _evar_weights(masses, values, blur, -math.log(level))
    return _differences(risk, masses, values, blur)


def _tilted(masses: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights in proportion to `masses * exp(-costs)`, and their KL divergence from the masses."""
    costs = np.where(masses > 0, costs - lowest(costs.real, masses), 0)
    odds = masses * np.exp(-costs)
    total = odds.sum(0)
    return odds / total, -mean(costs, odds) / total - np.log(total)


def _evar_weights(
    masses: np.ndarray, values: np.ndarray, blur: np.ndarray, radius: float
) -> np.ndarray:
    """Under normal noise, the best aversion has `KL + (aversion * blur)^2 / 2 = radius`."""
    scaled = (values - lowest(at_point(values), masses)) / blur
    fixed = at_point(scaled)

    def surplus(log_aversions: np.ndarray) -> np.ndarray:
        aversions = np.exp(log_aversions)
        return _tilted(masses[:, None], aversions * fixed[:, None])[1] + aversions**2 / 2 - radius

    highest = np.full(fixed.shape[1], math.log(2 * radius) / 2)
    aversion = np.exp(_root(surplus, highest - 40, width=40))
    found, divergence = _tilted(masses, aversion * scaled)
    variance = mean((scaled - mean(scaled, found)) ** 2, found)
    slope = aversion**2 * (variance + 1) + FLAT
    aversion = aversion * (1 - (divergence + aversion**2 / 2 - radius) / slope)
    return _tilted(masses, aversion * scaled)[0]


def _differences(
    risk: RiskMeasure, masses: np.ndarray, values: np.ndarray, blur: np.ndarray
) -> np.ndarray:
    """For a measure of the user's own, central differences as wide as the blur."""
    if np.iscomplexobj(values):  # its code need not take complex numbers
        nudge = 1e-5 * np.minimum(blur.real / np.abs(values.real).max(initial=1e-300), 1) / STEP
        here = _differences(risk, masses, at_point(values), at_point(blur))
        near = _differences(risk, masses, *(z.real + nudge * z.imag for z in (values, blur)))
        return here + 1j * (near - here) / nudge
    moves = np.eye(len(values))[:, :, None] * blur
    higher, lower = (risk.score(values[:, None] + m, masses[:, None]) for m in (moves, -moves))
    return (higher - lower) / (2 * blur)


def _root(rising: Callable[[np.ndarray], np.ndarray], low: np.ndarray, width: float) -> np.ndarray:
    """Where each of many rising functions crosses 0, to 3e-8 of `width`.

    On arrays this small a call costs more than its arithmetic, so it cuts each bracket 32 ways.
    """
    cuts = np.arange(1, 32).reshape(-1, *[1] * low.ndim)
    for _ in range(5):
        width /= 32
        low = low + width * (rising(low + width * cuts) < 0).sum(0)
    return low


def _sigmoid(margins: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(margins / 2)) / 2
