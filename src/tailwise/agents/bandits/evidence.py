"""What is known of each arm, in a fixed size. Everything here takes NumPy or JAX arrays.

Axes run (atom, arm, run), so a figure of a whole run broadcasts over its arms. A single bandit has
no run axis.
"""

from typing import Any, NamedTuple

from tailwise.risk.arrays import Array, namespace


class Atoms(NamedTuple):
    """Each arm's rewards as weighted values, from worst to best."""

    values: Array
    weights: Array

    def updated(self, arm: Array, pulled: Array, reward: Array) -> "Atoms":
        """Add the reward, then merge the two neighbours whose merging loses least variance."""
        xp = namespace(self.values)
        values, weights = (xp.take_along_axis(x, xp.asarray(arm)[None, None], 1) for x in self)
        places = _along_first(xp, len(values) + 1, values)
        place = (values < reward).sum(axis=0)

        def inserted(old: Array, new: Array) -> Array:
            before, after = xp.concatenate([old, old[:1]]), xp.concatenate([old[:1], old])
            return xp.where(places < place, before, xp.where(places == place, new, after))

        values, weights = inserted(values, reward), inserted(weights, 1)
        joint, gap = weights[:-1] + weights[1:], values[1:] - values[:-1]
        share = weights[1:] / xp.maximum(joint, 1)
        centre = xp.where(weights[:-1] > 0, values[:-1] + share * gap, values[1:])
        pair = (gap * xp.sqrt(share * weights[:-1])).argmin(axis=0)

        def merged(old: Array, new: Array) -> Array:
            rest = xp.where(places[:-1] < pair, old[:-1], old[1:])
            return xp.where(places[:-1] == pair, new, rest)

        return Atoms(
            xp.where(pulled, merged(values, centre), self.values),
            xp.where(pulled, merged(weights, joint), self.weights),
        )

    @property
    def masses(self) -> Array:
        """Totalling 1, also for an untried arm."""
        weights = self.weights + (self.weights.sum(axis=0) == 0)
        return weights / weights.sum(axis=0)


class Evidence(NamedTuple):
    pulls: Array
    mean: Array
    scatter: Array
    """The sum of squared deviations from the mean."""
    low: Array
    """This and the next two are of all the arms' rewards together."""
    high: Array
    two_valued: Array
    atoms: Atoms | None
    """Kept only where a risk measure needs more than the mean."""

    @classmethod
    def empty(cls, xp: Any, shape: tuple[int, ...], atoms: int) -> "Evidence":
        """Of `shape` (arm,) or (arm, run)."""
        zeros = xp.zeros(shape)
        beyond = xp.full(shape[1:], xp.finfo(zeros.dtype).max / 4, zeros.dtype)
        table = Atoms(xp.zeros((atoms, *shape)), xp.zeros((atoms, *shape), int)) if atoms else None
        two_valued = xp.ones(shape[1:], bool)
        return cls(xp.zeros(shape, int), zeros, zeros, beyond, -beyond, two_valued, table)

    def updated(self, arm: Array, reward: Array) -> "Evidence":
        """After one pull in each run, by Welford's recurrence.

        >>> import numpy as np
        >>> seen = Evidence.empty(np, (2,), atoms=0).updated(1, 3.0).updated(1, 5.0)
        >>> seen.mean.tolist(), seen.scatter.tolist()
        ([0.0, 4.0], [0.0, 2.0])
        """
        xp, low, high = namespace(self.mean), self.low, self.high
        pulled = _along_first(xp, len(self.mean), self.mean) == arm
        pulls, surprise = self.pulls + pulled, pulled * (reward - self.mean)
        mean = self.mean + surprise / xp.maximum(pulls, 1)
        return Evidence(
            pulls,
            mean,
            self.scatter + surprise * (reward - mean),
            xp.minimum(low, reward),
            xp.maximum(high, reward),
            self.two_valued & ((low >= high) | (low == reward) | (high == reward)),
            self.atoms and self.atoms.updated(arm, pulled, reward),
        )

    @property
    def span(self) -> Array:
        """From the lowest reward to the highest. While all are equal, any unit will do."""
        span = self.high - self.low
        return span * (span > 0) + (span <= 0)

    @property
    def room(self) -> Array:
        """How far each arm's mean lies below the highest reward, or `span` if not at all.

        It sets the scale of exploration where an arm's own rewards have shown no spread yet. Unlike
        `span`, it is not inflated by a disaster on another arm.
        """
        room = self.high - self.mean
        return namespace(room).where(room > 0, room, self.span)


def _along_first(xp: Any, count: int, like: Array) -> Array:
    return xp.arange(count).reshape(-1, *[1] * (like.ndim - 1))
