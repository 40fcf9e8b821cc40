"""Cutting continuous controls into bands, so that an actor can climb several peaks at once."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from pydantic import field_validator

from tailwise.agents.deep.appraisal import Appraisal
from tailwise.agents.deep.bounds import Bounds
from tailwise.agents.deep.continuous import Candidates
from tailwise.errors import InputError
from tailwise.settings import NonNegative, Settings

MOST_PROPOSALS = 64
Cuts = tuple[tuple[float, ...], ...]


class Bands(Settings):
    """The actor proposes an action in every combination of bands, and the critics choose.

    A lone proposal climbs only the peak that it is on, so it never learns that the next lane is
    better when the line between is worse.
    """

    cuts: Cuts = ()
    """For each control, where its range is cut, on a scale from -1 to 1."""
    temperature: NonNegative = 0.025
    """In training, a proposal is taken in proportion to `exp(score / temperature)`. This is a share
    of the range of returns, so close rivals are tried often and known disasters hardly ever."""

    @field_validator("cuts")
    @classmethod
    def _are_usable(cls, given: Cuts) -> Cuts:
        if any(low >= high for cuts in given for low, high in _ranges(cuts)):
            raise InputError(f"each list must rise, strictly between -1 and 1; got {given}.")
        if _count(given) > MOST_PROPOSALS:
            raise InputError(f"they make more than {MOST_PROPOSALS} proposals. Use fewer.")
        return given

    @property
    def count(self) -> int:
        """How many proposals there are."""
        return _count(self.cuts)

    def placed(self, within: Candidates) -> Candidates:
        """From -1 to 1 within each proposal's own bands, to the same over the whole range.

        >>> Bands(cuts=[[], [0.5]]).placed(jnp.zeros((2, 2, 1)))[..., 0].T.tolist()
        [[0.0, -0.25], [0.0, 0.75]]
        """
        if self.count == 1:
            return within
        boxes = list(itertools.product(*map(_ranges, self.cuts)))
        low, high = np.array(boxes, np.float32).T[..., None]
        return jnp.asarray((low + high) / 2 + (high - low) / 2 * within)

    def drawn(self, appraisal: Appraisal, bounds: Bounds, key: Array) -> Int[Array, " env"]:
        """The proposal to take in training."""
        luck = jax.random.gumbel(key, appraisal.scores.shape, jnp.float32)
        return appraisal.best(appraisal.scores + self.temperature * bounds.width * luck)


def _ranges(cuts: tuple[float, ...]) -> list[tuple[float, float]]:
    return list(itertools.pairwise((-1.0, *cuts, 1.0)))


def _count(given: Cuts) -> int:
    return math.prod(len(cuts) + 1 for cuts in given)
