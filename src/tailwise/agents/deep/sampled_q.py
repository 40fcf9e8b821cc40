"""Q-learning with continuous actions, which maximises over sampled ones."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array
from pydantic import Field, model_validator

from tailwise.agents.deep.appraisal import Judge, Scores, picked
from tailwise.agents.deep.continuous import Action, Candidates, Continuous
from tailwise.agents.deep.ensemble_settings import Members
from tailwise.agents.deep.heads import Expectation, Head
from tailwise.agents.deep.networks import Network, Weights
from tailwise.agents.deep.off_policy import Ensemble, Returns
from tailwise.agents.protocol import Task
from tailwise.compiled import ascending, total
from tailwise.envs.spaces import Observation
from tailwise.risk import Mean, Risk
from tailwise.settings import SettingError, Settings, by_kind

Score = Callable[[Candidates], Scores]


class RandomShooting(Settings):
    """The best of actions drawn evenly over the box. The whole batch shares the draws."""

    kind: Literal["random-shooting"] = "random-shooting"
    samples: Annotated[int, Field(ge=2, le=4096)] = 32

    def __call__(self, score: Score, shape: tuple[int, int], key: Array) -> Action:
        """`shape` is (controls, batch)."""
        candidates = _latin_hypercube(key, self.samples, shape)
        return _highest(candidates, score(candidates))


class CrossEntropy(Settings):
    """Random shooting, then draws from a normal distribution fitted to the best so far."""

    kind: Literal["cross-entropy"] = "cross-entropy"
    samples: Annotated[int, Field(ge=2, le=4096)] = 12
    elites: Annotated[int, Field(ge=2)] = 3
    refits: Annotated[int, Field(ge=1, le=32)] = 1

    @model_validator(mode="after")
    def _has_a_choice(self) -> Self:
        if self.elites >= self.samples:
            raise SettingError("elites", f"they must be fewer than the {self.samples} samples.")
        return self

    def __call__(self, score: Score, shape: tuple[int, int], key: Array) -> Action:
        first_key, key = jax.random.split(key)

        def refit(
            scored: tuple[Candidates, Scores], noise: Array
        ) -> tuple[tuple[Array, ...], None]:
            candidates, scores = scored
            elite = scores >= ascending(scores)[-self.elites]
            shares = elite / total(elite.astype(jnp.float32))
            centre = total(shares * candidates, 1)[:, None]
            spread = jnp.sqrt(total(shares * (candidates - centre) ** 2, 1))[:, None]
            best = _highest(candidates, scores)[:, None]
            candidates = jnp.concatenate([best, jnp.clip(centre + spread * noise, -1, 1)], axis=1)
            return (candidates, score(candidates)), None

        candidates = _latin_hypercube(first_key, self.samples, shape)
        noise = jax.random.normal(key, (self.refits, shape[0], self.samples - 1, 1), jnp.float32)
        (candidates, scores), _ = jax.lax.scan(refit, (candidates, score(candidates)), noise)  # type: ignore[arg-type]
        return _highest(candidates, scores)


class SampledQ(Continuous):
    """Needs no actor, but its samples cover the box less well with each further control."""

    search: Annotated[CrossEntropy | RandomShooting, by_kind(CrossEntropy, RandomShooting)] = (
        CrossEntropy()
    )
    members: Members = 1
    head: Head = Expectation()
    risk: Risk = Mean()
    epistemic_risk: Risk = Mean()
    network: Network = Network(shared_layers=(64,))

    def _search(
        self,
        task: Task,
        model: Ensemble,
        judge: Judge,
        weights: Weights,
        seen: Observation,
        key: Array,
    ) -> Action:
        critic = self._critic(task, model, weights, seen)
        shape = task.actions.size, seen.parts[0].shape[-1]
        return self.search(lambda candidates: judge(critic(candidates)).scores, shape, key)

    def _best(self, task: Task, model: Ensemble, judge: Judge, seen: Observation) -> Action:
        # A fixed key, so that the same observation always gets the same action.
        return self._search(task, model, judge, model.critic.weights, seen, jax.random.key(0))

    def _best_next(
        self, task: Task, model: Ensemble, judge: Judge, reached: Observation, key: Array
    ) -> Returns:
        action = self._search(task, model, judge, model.critic.weights, reached, key)
        return self._taken(task, model, model.critic.target, reached, action)


def _highest(candidates: Candidates, scores: Scores) -> Action:
    return picked(candidates, jnp.argmax(scores, axis=0), axis=1)


def _latin_hypercube(key: Array, samples: int, shape: tuple[int, int]) -> Candidates:
    """Each control takes one value from each of `samples` equal slices, and both of its bounds."""
    order, offset = jax.random.uniform(key, (2, shape[0], samples), jnp.float32)
    slices = (order[:, :, None] > order[:, None]).sum(axis=2)
    values = jnp.clip(2 * (slices + offset - 1) / max(samples - 2, 1e-6) - 1, -1, 1)
    return jnp.broadcast_to(values[..., None], (shape[0], samples, shape[1]))
