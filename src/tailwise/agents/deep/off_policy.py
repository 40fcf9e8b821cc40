"""Learning an ensemble of return distributions from replay, for either kind of action."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, Shaped

from tailwise.agents.deep.appraisal import Judge, picked
from tailwise.agents.deep.bounds import Bounds, Spread, Streaks
from tailwise.agents.deep.ensemble_settings import EnsembleSettings
from tailwise.agents.deep.heads import Categorical, Quantiles
from tailwise.agents.deep.learner import Scales, descend
from tailwise.agents.deep.networks import Layout, Weights
from tailwise.agents.deep.priorities import Priorities
from tailwise.agents.deep.replay import Replay, Stored
from tailwise.agents.protocol import Task, Transitions
from tailwise.envs.spaces import Observation
from tailwise.risk import Mean

Returns = Float[Array, "atom member batch"]
"""A network's outputs after one action."""
LEAST_ERROR = 1e-3
"""Added to each error, so that no transition's priority is 0."""
TIE_BREAK = 1e-4
"""The weight of the mean in a trained policy's scores. Where every action may crash, all their
tails lie on a categorical head's lowest atom, and the first action would win."""


class Trained(NamedTuple):
    """A network, the slower copy that targets come from, and its optimiser's state."""

    weights: Weights
    target: Weights
    optimiser: optax.OptState


class Ensemble(NamedTuple):
    """The model."""

    critic: Trained
    actor: Trained | None
    prior: Weights | None
    """A network that is never trained, whose outputs are added to the critic's."""
    anchor: Weights | None
    """The critic's first weights."""
    scales: Scales
    passes: Int[Array, ""]
    """Rounds in which it has learned."""


class Experience(NamedTuple):
    """The memory."""

    replay: Replay
    priorities: Priorities | None
    streaks: Streaks | None


class Minibatches(NamedTuple):
    """One pass of samples, with their targets already worked out. The batch is the last axis."""

    observations: Observation
    actions: Shaped[Array, "update ... batch"]
    targets: Float[Array, "update atom member batch"]
    masks: Shaped[Array, "update member batch"]
    """How much each sample counts for each member."""


class Lessons(NamedTuple):
    """The batch."""

    minibatches: Minibatches
    scales: Scales
    """Those of the new round."""
    due: Bool[Array, ""]
    """Whether there is a pass in this round."""


class OffPolicy(EnsembleSettings[Ensemble, Experience, Lessons]):
    """Each member learns the return distribution from its own share of the experience.

    An action's score is `epistemic_risk`, over the members, of the `risk` of each one's returns.
    A subclass says how the action of the highest score is found.
    """

    @abstractmethod
    def layout(self, task: Task) -> Layout:
        """The critic's."""

    @abstractmethod
    def _taken(
        self, task: Task, model: Ensemble, weights: Weights, seen: Observation, action: Array
    ) -> Returns:
        """The critic's outputs, under these weights, for actions that were taken."""

    @abstractmethod
    def _best_next(
        self, task: Task, model: Ensemble, judge: Judge, reached: Observation, key: Array
    ) -> Returns:
        """The target network's outputs for the action to bootstrap from."""

    def bounds(self, task: Task, scales: Scales) -> Bounds:
        support = getattr(self.head, "support", None)
        return Bounds(*support) if support else super().bounds(task, scales)

    def judge(self, task: Task, model: Ensemble, progress: Array | None = None) -> Judge:
        """`progress` is given in training, for the warm-up of risk."""
        neutrality: Array | float | None = None
        if progress is not None and self.risk_warm_up > 0 and self.risk != Mean():
            neutrality = jnp.maximum(1 - progress / self.risk_warm_up, 0)
        elif progress is None and isinstance(self.head, Categorical) and self.risk != Mean():
            neutrality = TIE_BREAK
        bounds = self.bounds(task, model.scales)
        return Judge(self.head, bounds, self.risk, self.epistemic_risk, self.ftrl_rate, neutrality)

    def init(self, task: Task, key: Array) -> tuple[Ensemble, Experience]:
        layout, prior = self.layout(task), None
        weights = self.network.init(task, layout, key)
        if self.prior_scale:
            prior = self.network.init(task, layout, jax.random.fold_in(key, 2), self.prior_scale)
        scales, streaks = self._first_scales(task)
        # Atoms must cover every return, and priors be large enough to promise any.
        if scales.returns and not (isinstance(self.head, Categorical) or self.prior_scale):
            scales = scales._replace(targets=Spread.across(scales.returns))
        model = Ensemble(
            critic=Trained(weights, weights, self._critic_optimiser(task).init(weights)),
            actor=None,
            prior=prior,
            anchor=weights if self.anchoring else None,
            scales=scales,
            passes=jnp.zeros((), jnp.int32),
        )
        steps = math.ceil(min(self.replay_size, task.steps) / self.round_steps) * self.round_length
        replay = Replay.empty(task, steps, self.environments, self._masks)
        priorities = Priorities.empty(steps * self.environments) if self.priority_exponent else None
        return model, Experience(replay, priorities, streaks)

    def remember(
        self, task: Task, model: Ensemble, memory: Experience, transitions: Transitions, key: Array
    ) -> tuple[Experience, Lessons]:
        transitions, streaks, scales = self._take_in(task, memory.streaks, transitions)
        shape, priorities = (*transitions.reward.shape, self._masks), memory.priorities
        mask = jnp.ones(shape, bool)
        if self.mask_probability < 1:
            mask_key, key = jax.random.split(key)
            mask = jax.random.bernoulli(mask_key, self.mask_probability, shape)
        replay = memory.replay.add(Stored.of(transitions, mask))
        if priorities:
            places = memory.replay.next_place + jnp.arange(self.round_steps)
            priorities = priorities.set(places, jnp.full(self.round_steps, priorities.highest))

        def prepare() -> tuple[Minibatches, Any]:
            return self._minibatches(task, model, replay, priorities, key)

        rounds = replay.written // self.round_length
        due = rounds >= math.ceil(self.warm_up / self.round_steps)
        if self.schedule == "steady":
            minibatches, errors = prepare()
        else:
            due &= _is_triangular(rounds)
            nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(prepare))
            minibatches, errors = jax.lax.cond(due, prepare, lambda: nothing)
        if priorities:
            places, values = errors
            priorities = priorities.set(places, jnp.where(due, values, priorities.highest))
        return Experience(replay, priorities, streaks), Lessons(minibatches, scales, due)

    def update(self, task: Task, model: Ensemble, batch: Lessons) -> tuple[Ensemble, Array]:
        model = self._rescaled(task, model, batch)
        learned: tuple[Ensemble, Array] = jax.lax.cond(
            batch.due,
            lambda: self._pass(task, model, batch.minibatches),
            lambda: (model, jnp.float32(jnp.nan)),
        )
        return learned

    @property
    def _masks(self) -> int:
        """Masks that a transition carries."""
        return self.members if self.mask_probability < 1 else 1

    def _rescaled(self, task: Task, model: Ensemble, batch: Lessons) -> Ensemble:
        """When the scale of returns changes, what has been learned keeps its meaning."""
        scales, critic = model.scales.merged(batch.scales), model.critic
        if scales.returns and scales.targets:
            moved = scales.targets.after(batch.minibatches.targets)
            moved = optax.tree.where(batch.due, moved, scales.targets)
            first = Spread.across(scales.returns)
            scales = scales._replace(targets=optax.tree.where(model.passes > 0, moved, first))
        if scales.returns and not isinstance(self.head, Categorical):
            factor, shift = self.bounds(task, model.scales).carried_to(self.bounds(task, scales))
            change = jnp.where(model.passes > 0, factor, 1), jnp.where(model.passes > 0, shift, 0)
            critic = critic._replace(
                weights=critic.weights.rescaled(*change), target=critic.target.rescaled(*change)
            )
        return model._replace(critic=critic, scales=scales)

    def _minibatches(
        self, task: Task, model: Ensemble, replay: Replay, priorities: Priorities | None, key: Array
    ) -> tuple[Minibatches, Any]:
        """Sample a pass and work out its targets. With priorities, also the places' new ones."""
        count = self.updates * self.batch_size
        progress = replay.written // self.round_length * (self.round_steps / task.steps)
        judge = self.judge(task, model, progress)
        places, drawn = priorities.draw(key, count) if priorities else (None, None)
        sample = replay.stretches(
            replay.uniform_places(key, count) if places is None else places,
            members=self._masks,
            n_steps=self.n_steps,
            discount=self.discount,
        )
        sample, drawn = jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(self.updates, self.batch_size, *x.shape[1:]), 1, -1),
            (sample, drawn),
        )

        limits = self._quantile_limits(task, model)

        def target(stretch: tuple[Array, Array, Observation, Array]) -> Array:
            reward, discount, reached, update = stretch
            outputs = self._best_next(task, model, judge, reached, jax.random.fold_in(key, update))
            if self.backup == "worst":
                gloomiest = jnp.argmin(judge(outputs[:, :, None]).risks[:, 0], axis=0)
                outputs = picked(outputs, gloomiest, axis=1)[:, None]
            after = self.head.distribution(outputs, judge.bounds, ordered=False)
            if limits:
                after = after._replace(values=jnp.clip(after.values, *limits))
            return self.head.target(after.backed_up(reward, discount), judge.bounds)

        stretches = sample.reward, sample.discount, sample.reached, np.arange(self.updates)
        targets = jax.lax.map(target, stretches)
        minibatches = Minibatches(sample.observation, sample.action, targets, sample.mask)
        if drawn is None:
            return minibatches, None
        # These are the errors that the pass is about to see, so `update` need not report back.
        losses = jax.lax.map(
            lambda batch: self._losses(task, model, model.critic.weights, batch), minibatches
        )
        errors = jnp.sqrt(jnp.maximum(losses * sample.mask, 0).mean(axis=1)).ravel() + LEAST_ERROR
        importance = drawn ** -(1 - (1 - self.priority_correction) * (1 - progress))
        masks = sample.mask * (importance / importance.mean())[:, None]
        return minibatches._replace(masks=masks), (places, errors**self.priority_exponent)

    def _quantile_limits(self, task: Task, model: Ensemble) -> Bounds | None:
        """An outer quantile follows the most extreme of its targets, so at a discount near 1 it can
        feed on its own errors without end. Priors, though, must be free to promise more."""
        if not isinstance(self.head, Quantiles) or self.prior_scale:
            return None
        return model.scales.returns or self.possible_returns(task)

    def _losses(
        self, task: Task, model: Ensemble, weights: Weights, batch: Minibatches
    ) -> Float[Array, "member batch"]:
        outputs = self._taken(task, model, weights, batch.observations, batch.actions)
        return self.head.loss(outputs, batch.targets, self.bounds(task, model.scales))

    def _pass(self, task: Task, model: Ensemble, batches: Minibatches) -> tuple[Ensemble, Array]:
        def loss(weights: Weights, batch: Minibatches) -> Array:
            value = jnp.mean(batch.masks * self._losses(task, model, weights, batch))
            if model.anchor:
                moved = optax.tree.norm(optax.tree.sub(weights, model.anchor), squared=True)
                value += self.anchoring * moved / self.members
            return value / self.mask_probability

        model = model._replace(passes=model.passes + 1)
        critic, value = self._fit(loss, self._critic_optimiser(task), model.critic, batches, model)
        return model._replace(critic=critic), value

    def _fit(
        self, loss: Any, optimiser: Any, network: Trained, batches: Any, model: Ensemble
    ) -> tuple[Trained, Array]:
        """Descend, and then move the target network."""
        start = network.weights, network.optimiser
        (weights, state), value = descend(loss, optimiser, start, batches)
        rate = jnp.where(model.passes % self.target_period == 0, self.target_rate, 0)
        return Trained(
            weights, optax.incremental_update(weights, network.target, rate), state
        ), value

    def _passes(self, task: Task) -> float:
        """In all of training."""
        rounds = (task.steps - self.warm_up) / self.round_steps
        return rounds if self.schedule == "steady" else math.sqrt(2 * max(rounds, 0))

    def _critic_optimiser(self, task: Task) -> optax.GradientTransformation:
        return self._optimiser(self.learning_rate, self._passes(task) * self.updates)


def _is_triangular(count: Int[Array, ""]) -> Bool[Array, ""]:
    """Whether `count` is one of 1, 3, 6, 10, ..."""
    side = jnp.floor(jnp.sqrt(2.0 * count)).astype(count.dtype)
    return side * (side + 1) // 2 == count
