"""Scoring actions by the composite risk of an ensemble's return distributions (thesis §3.3)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from tailwise.agents.deep.bounds import Bounds
from tailwise.agents.deep.heads import Categorical, Distribution, Head
from tailwise.compiled import largest, total
from tailwise.risk import DistortionMeasure, Mean, RiskMeasure
from tailwise.risk.moments import standard_deviation

Outputs = Float[Array, "atom member action batch"]
PerMember = Float[Array, "member action batch"]
Scores = Float[Array, "action batch"]
Allowed = Bool[Array, "action batch"] | None


class Appraisal(NamedTuple):
    """What an ensemble thinks of each action."""

    risks: PerMember
    """The aleatory risk in each member's view."""
    weights: PerMember
    scores: Scores
    """The composite risk."""
    allowed: Allowed = None

    def best(
        self, scores: Float[Array, "... action batch"] | None = None
    ) -> Int[Array, "... batch"]:
        """The allowed action of the highest composite risk, or of the highest of `scores`."""
        scores = self.scores if scores is None else scores
        if self.allowed is not None:
            scores = jnp.where(self.allowed, scores, -jnp.inf)
        return jnp.argmax(scores, axis=-2).astype(jnp.int32)


class Explanation(NamedTuple):
    """Why an action was chosen. Returns are discounted, and include any failure penalty.

    With continuous actions there is no action axis: it tells of the chosen action alone.
    """

    values: Float[Array, "action member atom"]
    """Each member's possible returns after each action."""
    masses: Float[Array, "action member atom"]
    """Their probabilities."""
    member_weights: Float[Array, "action member"]
    mean: Float[Array, " action"]
    aleatory_risk: Float[Array, " action"]
    """`risk` of each member's returns, averaged over the members: additive risk."""
    epistemic_risk: Float[Array, " action"]
    """`epistemic_risk` of the members' mean returns."""
    composite_risk: Float[Array, " action"]
    """`epistemic_risk` of the members' risks. The allowed action with the highest is chosen,
    and a categorical head breaks ties by the mean."""
    disagreement: Float[Array, " action"]
    """The standard deviation of the members' mean returns."""
    hand_over: Bool[Array, ""] | None = None
    """Whether that of the chosen action is above the policy's threshold, if it has one."""


class Judge(NamedTuple):
    """All that turns a network's outputs into scores."""

    head: Head
    bounds: Bounds
    risk: RiskMeasure
    epistemic_risk: RiskMeasure
    ftrl_rate: float
    neutrality: Float[Array, ""] | float | None = None
    """How far the aleatory score is moved from `risk` to the mean, as it is early in training."""

    def __call__(
        self, outputs: Outputs, allowed: Allowed = None, *, smooth: bool = False
    ) -> Appraisal:
        """To be `smooth`, for a gradient, quantiles are taken in the order they were learned."""
        ranks = isinstance(self.risk, DistortionMeasure) and self.risk != Mean()
        returns = self.head.distribution(outputs, self.bounds, ordered=ranks and not smooth)
        if smooth and ranks and isinstance(self.head, Categorical):
            risks = _by_survival(self.risk, returns)
        else:
            risks = self.risk.score_sorted(*returns)
        if self.neutrality is not None:
            risks += self.neutrality * (Mean().score(*returns) - risks)
        weights = jax.lax.stop_gradient(self.member_weights(returns))
        risks, weights = jax.lax.optimization_barrier((risks, weights))
        scores = self.epistemic_risk.score(risks, weights) if len(risks) > 1 else risks[0]
        return Appraisal(risks, weights, jax.lax.optimization_barrier(scores), allowed)

    def member_weights(self, returns: Distribution) -> PerMember:
        """Follow the regularised leader: a member far from the ensemble's mean counts less."""
        shape = jnp.broadcast_shapes(*map(jnp.shape, returns))[1:]
        if self.ftrl_rate == 0 or shape[0] == 1:
            return jnp.full(shape, 1 / shape[0], jnp.float32)
        divergences = self.head.divergences(returns, self.bounds)
        scores = jax.lax.optimization_barrier(-self.ftrl_rate * divergences)
        odds = jnp.exp(scores - largest(scores))
        return odds / total(odds)

    def explain(self, outputs: Float[Array, "atom member *action batch"]) -> Explanation:
        returns = self.head.distribution(outputs, self.bounds)
        weights = self.member_weights(returns)
        risks, means = self.risk.score_sorted(*returns), Mean().score(*returns)
        values, masses = jnp.broadcast_arrays(*returns)
        explanation = Explanation(
            values=values,
            masses=masses,
            member_weights=weights,
            mean=Mean().score(means, weights),
            aleatory_risk=Mean().score(risks, weights),
            epistemic_risk=self.epistemic_risk.score(means, weights),
            composite_risk=self.epistemic_risk.score(risks, weights),
            disagreement=standard_deviation(means - means.mean(axis=0), 1 / len(means)),
        )
        return jax.tree.map(jnp.transpose, explanation)


def _by_survival(risk: Any, returns: Distribution) -> PerMember:
    """A distortion of fixed atoms, as two matrix products. The gradient of a running sum that is
    written out term by term takes several times as long as all the rest of training."""
    values, masses = returns.values.reshape(-1), returns.masses
    below = jnp.tensordot(np.tri(len(values) - 1, len(values), dtype=np.float32), masses, 1)
    survival = 1 - risk.distort(jnp.minimum(below, 1))
    return values[0] + jnp.tensordot(jnp.diff(values), survival, 1)


def picked(options: Array, index: Int[Array, "... batch"], axis: int) -> Array:
    """For each of the batch, the option at its index. A masked sum is faster than a gather."""
    places = jnp.arange(options.shape[axis]).reshape(-1, *[1] * (options.ndim - axis - 1))
    chosen = jnp.expand_dims(index, axis - options.ndim) if index.ndim > 1 else index
    return jax.lax.optimization_barrier(total(jnp.where(chosen == places, options, 0), axis))
