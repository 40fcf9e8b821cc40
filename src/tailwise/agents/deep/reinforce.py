"""REINFORCE with reward-to-go and a learned baseline (Williams 1992)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Shaped
from pydantic import PositiveInt

from tailwise.agents.deep.bounds import Streaks
from tailwise.agents.deep.inputs import batch_last
from tailwise.agents.deep.learner import DeepAgent, Scales, descend
from tailwise.agents.deep.networks import Layout, Network, Weights
from tailwise.agents.protocol import Choice, Environments, RoundLength, Situation, Task, Transitions
from tailwise.envs.spaces import Choices, Observation
from tailwise.risk import Mean
from tailwise.settings import Positive, SettingError

FORBIDDEN = -1e9
"""The logit of a masked action. Minus infinity would give gradients of NaN."""


class Habit(NamedTuple):
    """A policy: logits, or the centre of a normal distribution and its spread."""

    weights: Weights
    log_spread: Float[Array, "control 1"] | None


class Reinforced(NamedTuple):
    """The model. The policy and the baseline each come with their optimiser's state."""

    policy: tuple[Habit, optax.OptState]
    baseline: tuple[Weights, optax.OptState]
    scales: Scales


class Rollout(NamedTuple):
    """The batch: a round, with its steps and environments as one last axis."""

    observation: Observation
    action: Shaped[Array, "... batch"]
    returns: Float[Array, " batch"]
    real: Bool[Array, " batch"]
    scales: Scales


class Preferences(NamedTuple):
    """What `explain` gives. What does not apply to the kind of action is `None`."""

    baseline: Float[Array, ""]
    """The discounted return that the agent expects, exploration included."""
    probabilities: Float[Array, " action"] | None = None
    spread: Float[Array, " control"] | None = None
    """The standard deviation of each control, as a share of half its range."""


def reward_to_go(
    transitions: Transitions, after: Array, discount: float
) -> Float[Array, "step env"]:
    """The discounted return from each step. Where a time limit or the end of the round cuts an
    episode short, the value of the state reached, `after`, stands in for the rest."""

    def back(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        reward, terminated, truncated, value = step
        total = reward + discount * ~terminated * jnp.where(truncated, value, later)
        return total, total

    steps = transitions.reward, transitions.terminated, transitions.truncated, after
    return jax.lax.scan(back, after[-1], steps, reverse=True)[1]


class Reinforce(DeepAgent[Reinforced, Streaks | None, Rollout]):
    """Each round gives one gradient step for the policy, and `updates` for the baseline."""

    network: Network = Network(shared_layers=(64,), dueling=False)
    first_spread: Positive = 0.5
    """That of continuous actions, as a share of half their range. It is then learned."""
    default_steps: PositiveInt = 500_000
    environments: Environments = 16
    round_length: RoundLength = 128
    learning_rate: Positive = 5e-3

    def check(self, task: Task) -> None:
        super().check(task)
        mend = "Use sentinel, or sentinel-ac for continuous actions."
        self._refuse_epistemic_risk(mend)
        if self.risk != Mean():
            raise SettingError("risk", f"reinforce climbs only the mean return. {mend}")
        if self.overlap:
            raise SettingError("overlap", "reinforce must learn from its current policy's steps.")

    def init(self, task: Task, key: Array) -> tuple[Reinforced, Streaks | None]:
        policy_key, baseline_key = jax.random.split(key)
        size, log_spread = task.actions.size, None
        if not isinstance(task.actions, Choices):
            log_spread = jnp.full((size, 1), math.log(self.first_spread), jnp.float32)
        habit = Habit(self.network.init(task, Layout(atoms=size), policy_key, 0.01), log_spread)
        baseline = self.network.init(task, Layout(), baseline_key)
        scales, streaks = self._first_scales(task)
        return Reinforced(
            policy=(habit, self._adam(task, 1).init(habit)),
            baseline=(baseline, self._adam(task, self.updates).init(baseline)),
            scales=scales,
        ), streaks

    def decide(self, task: Task, model: Reinforced, observation: Observation) -> Array:
        leanings = self._leanings(task, model.scales, model.policy[0], batch_last(observation))
        if isinstance(task.actions, Choices):
            return jnp.argmax(leanings, axis=0).astype(jnp.int32)
        return jnp.clip(leanings.T, -1, 1)

    def act(self, task: Task, model: Reinforced, situation: Situation, key: Array) -> Choice:
        habit = model.policy[0]
        leanings = self._leanings(task, model.scales, habit, batch_last(situation.observation))
        if habit.log_spread is None:
            action = jax.random.categorical(key, leanings, axis=0).astype(jnp.int32)
        else:  # it is clipped only on its way to the environment, so that its density stays normal
            noise = jax.random.normal(key, leanings.shape, jnp.float32)
            action = (leanings + jnp.exp(habit.log_spread) * noise).T
        return Choice(action, jnp.zeros_like(situation.first), situation.mood)

    def remember(
        self,
        task: Task,
        model: Reinforced,
        memory: Streaks | None,
        transitions: Transitions,
        key: Array,
    ) -> tuple[Streaks | None, Rollout]:
        transitions, memory, scales = self._take_in(task, memory, transitions)
        flat = jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(self.round_steps, *x.shape[2:]), 0, -1), transitions
        )
        after = self._values(task, model.scales, model.baseline[0], flat.reached)
        returns = reward_to_go(transitions, after.reshape(transitions.reward.shape), self.discount)
        return memory, Rollout(flat.observation, flat.action, returns.ravel(), flat.real, scales)

    def update(self, task: Task, model: Reinforced, batch: Rollout) -> tuple[Reinforced, Array]:
        seen, counted = batch.observation, batch.real / jnp.maximum(batch.real.sum(), 1)
        advantages = batch.returns - self._values(task, model.scales, model.baseline[0], seen)
        advantages -= counted @ advantages
        advantages /= jnp.sqrt(counted @ advantages**2) + 1e-12

        def surrogate(habit: Habit, _: Array) -> Array:
            leanings = self._leanings(task, model.scales, habit, seen)
            if habit.log_spread is None:
                taken = jax.nn.one_hot(batch.action, len(leanings), axis=0)
                log_chance = taken * jax.nn.log_softmax(leanings, axis=0)
            else:
                log_chance = jax.scipy.stats.norm.logpdf(
                    batch.action, leanings, jnp.exp(habit.log_spread)
                )
            return -(counted * advantages) @ log_chance.sum(axis=0)

        scales, (weights, state) = model.scales.merged(batch.scales), model.baseline
        bounds = self.bounds(task, scales)
        weights = weights.rescaled(*self.bounds(task, model.scales).carried_to(bounds))

        def error(weights: Weights, _: Array) -> Array:
            misses = self._values(task, scales, weights, seen) - batch.returns
            return counted @ (misses / bounds.unit) ** 2 / 2

        policy, _ = descend(surrogate, self._adam(task, 1), model.policy, jnp.zeros(1))
        optimiser = self._adam(task, self.updates)
        baseline, loss = descend(error, optimiser, (weights, state), jnp.zeros(self.updates))
        return Reinforced(policy, baseline, scales), loss

    def explain(self, task: Task, model: Reinforced, observation: Observation) -> Preferences:
        seen, habit = batch_last(observation), model.policy[0]
        baseline = self._values(task, model.scales, model.baseline[0], seen)
        leanings = self._leanings(task, model.scales, habit, seen)
        if habit.log_spread is None:
            return Preferences(baseline, probabilities=jax.nn.softmax(leanings, axis=0).T)
        spread = jnp.broadcast_to(jnp.exp(habit.log_spread), leanings.shape)
        return Preferences(baseline, spread=spread.T)

    def _leanings(self, task: Task, scales: Scales, habit: Habit, seen: Observation) -> Array:
        """Each action's logit, or each control's centre."""
        features = self.network.features(task, habit.weights, scales.inputs, seen)
        outputs = self.network(Layout(atoms=task.actions.size), habit.weights, features)[:, 0, 0]
        return outputs if seen.allowed is None else jnp.where(seen.allowed, outputs, FORBIDDEN)

    def _values(self, task: Task, scales: Scales, weights: Weights, seen: Observation) -> Array:
        features = self.network.features(task, weights, scales.inputs, seen)
        return self.bounds(task, scales).returns(self.network(Layout(), weights, features)[0, 0, 0])

    def _adam(self, task: Task, updates: int) -> optax.GradientTransformation:
        return self._optimiser(self.learning_rate, updates * task.steps / self.round_steps)
