"""How an agent departs from its best action in training."""

import math
from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from pydantic import Field

from tailwise.agents.deep.appraisal import Appraisal, picked
from tailwise.agents.protocol import Actions, Situation
from tailwise.risk import Mean, OptimisticCVaR, Risk
from tailwise.risk.moments import standard_deviation
from tailwise.settings import NonNegative, PositiveShare, Settings, Share, by_kind

Mood = Float[Array, "env size"]
Picked = tuple[Int[Array, " env"], Mood]


class _Strategy(Settings):
    needs_members: ClassVar[bool] = False
    """Whether it explores by the members' disagreement."""

    def mood_size(self, size: int) -> int:
        """`size` is the number of actions, or of controls."""
        return 0


class _Scheduled(_Strategy):
    """An amount that falls from `start` to `end`, and then stays."""

    start: NonNegative
    end: NonNegative
    decay: PositiveShare = 0.2
    """The share of training over which it falls."""
    curve: Literal["linear", "exponential"] = "linear"

    def amount(self, progress: Float[Array, ""]) -> Float[Array, ""]:
        """The exponential curve has gone 99% of the way at `decay`.

        >>> float(EpsilonGreedy(start=1, end=0.5, decay=0.5).amount(0.25))
        0.75
        """
        share = progress / self.decay
        done = jnp.minimum(share, 1) if self.curve == "linear" else 1 - 0.01**share
        return self.start + (self.end - self.start) * done


class EpsilonGreedy(_Scheduled):
    """With some probability, any allowed action."""

    kind: Literal["epsilon-greedy"] = "epsilon-greedy"
    start: Share = 1.0
    end: Share = 0.05
    persistence: Annotated[float, Field(ge=1)] = 20.0
    """The most steps that a draw is held for, on average. Each episode picks its own length, evenly
    in the logarithm: actions that are held travel further than those that change at every step."""

    def mood_size(self, size: int) -> int:
        return 3 if self.persistence > 1 else 0

    def __call__(self, appraisal: Appraisal, situation: Situation, key: Array) -> Picked:
        (actions, environments), mood = appraisal.scores.shape, situation.mood
        draws = jax.random.uniform(key, (4 if mood.size else 2, environments), jnp.float32)
        chance, choice = draws[:2]
        if mood.size:
            length = jnp.where(situation.first, self.persistence ** draws[2], mood[:, 2])
            held = ~situation.first & (draws[3] * length > 1)
            chance, choice = jnp.where(held, mood[:, :2].T, draws[:2])
            mood = jnp.stack([chance, choice, length], axis=1)
        if appraisal.allowed is None:
            any_action = (choice * actions).astype(jnp.int32)
        else:
            rank = jnp.cumsum(appraisal.allowed, axis=0)
            any_action = appraisal.best(rank > choice * rank[-1])
        explores = chance < self.amount(situation.progress)
        return jnp.where(explores, any_action, appraisal.best()), mood


class Boltzmann(_Scheduled):
    """Actions in proportion to `exp(score / temperature)`.

    The temperature is in standard deviations of the actions' scores, so it suits any reward scale.
    """

    kind: Literal["boltzmann"] = "boltzmann"
    start: NonNegative = 5.0
    end: NonNegative = 0.5

    def __call__(self, appraisal: Appraisal, situation: Situation, key: Array) -> Picked:
        scores = appraisal.scores
        spread = scores.std(axis=0, where=appraisal.allowed)
        luck = jax.random.gumbel(key, scores.shape, jnp.float32)
        temperature = self.amount(situation.progress) * spread
        return appraisal.best(
            jnp.where(spread > 0, scores + temperature * luck, luck)
        ), situation.mood


class SampledMember(_Strategy):
    """Follow one member, drawn at random, for a whole episode: deep exploration."""

    kind: Literal["sampled-member"] = "sampled-member"
    needs_members: ClassVar[bool] = True

    def mood_size(self, size: int) -> int:
        return 1

    def __call__(self, appraisal: Appraisal, situation: Situation, key: Array) -> Picked:
        fresh = jax.random.uniform(key, situation.mood.shape, jnp.float32)
        mood = jnp.where(situation.first[:, None], fresh, situation.mood)
        member = (mood[:, 0] * len(appraisal.risks)).astype(jnp.int32)
        return appraisal.best(picked(appraisal.risks, member, axis=0)), mood


class Thompson(_Strategy):
    """Score each action by a normal draw, with the mean and variance of the members' risks.

    What a member adds to all actions alike is left out of the variance, since it changes no choice.
    """

    kind: Literal["thompson"] = "thompson"
    needs_members: ClassVar[bool] = True
    scale: NonNegative = 1.0
    """Multiplies the standard deviation."""
    correlation: Share = 0.0
    """Between the draws at one step and at the next."""

    def mood_size(self, size: int) -> int:
        return size

    def __call__(self, appraisal: Appraisal, situation: Situation, key: Array) -> Picked:
        centre = Mean().score(appraisal.risks, appraisal.weights)
        offsets = appraisal.risks - centre
        offsets -= offsets.mean(axis=1, keepdims=True, where=appraisal.allowed)
        spread = standard_deviation(offsets, appraisal.weights)
        luck = _wandered(situation, self.correlation, key)
        return appraisal.best(centre + self.scale * spread * luck.T), luck


class Optimism(_Strategy):
    """Act on a risk-seeking measure over the members, which favours what they dispute."""

    kind: Literal["optimism"] = "optimism"
    needs_members: ClassVar[bool] = True
    epistemic_risk: Risk = OptimisticCVaR(0.25)

    def __call__(self, appraisal: Appraisal, situation: Situation, key: Array) -> Picked:
        equal = jnp.full_like(appraisal.weights, 1 / len(appraisal.weights))  # FTRL mutes dissent
        return appraisal.best(self.epistemic_risk.score(appraisal.risks, equal)), situation.mood


class GaussianNoise(_Scheduled):
    """Independent noise on each control. Its standard deviation is a share of half the range."""

    kind: Literal["gaussian"] = "gaussian"
    start: NonNegative = 1.0
    end: NonNegative = 0.1

    def __call__(self, best: Actions, situation: Situation, key: Array) -> tuple[Actions, Mood]:
        noise = jax.random.normal(key, best.shape, jnp.float32)
        return best + self.amount(situation.progress) * noise, situation.mood


class OrnsteinUhlenbeck(_Scheduled):
    """Noise of the same size that wanders slowly, and so pushes one way for many steps."""

    kind: Literal["ornstein-uhlenbeck"] = "ornstein-uhlenbeck"
    start: NonNegative = 1.0
    end: NonNegative = 0.1
    correlation: Share = 0.9
    """Between the noise at one step and at the next."""

    def mood_size(self, size: int) -> int:
        return size

    def __call__(self, best: Actions, situation: Situation, key: Array) -> tuple[Actions, Mood]:
        noise = _wandered(situation, self.correlation, key)
        return best + self.amount(situation.progress) * noise, noise


def _wandered(situation: Situation, correlation: float, key: Array) -> Mood:
    """Standard normal draws that are correlated with those of the step before."""
    fresh = jax.random.normal(key, situation.mood.shape, jnp.float32)
    carried = correlation * situation.mood + math.sqrt(1 - correlation**2) * fresh
    return jnp.where(situation.first[:, None], fresh, carried)


DiscreteExploration = Annotated[
    EpsilonGreedy | Boltzmann | SampledMember | Thompson | Optimism,
    by_kind(EpsilonGreedy, Boltzmann, SampledMember, Thompson, Optimism),
]
Noise = Annotated[GaussianNoise | OrnsteinUhlenbeck, by_kind(GaussianNoise, OrnsteinUhlenbeck)]
