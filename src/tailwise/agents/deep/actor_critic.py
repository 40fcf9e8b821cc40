"""A learned maximiser: an actor that climbs the critics' score."""

import math
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from pydantic import PositiveInt

from tailwise.agents.deep.appraisal import Judge
from tailwise.agents.deep.continuous import Action, Continuous
from tailwise.agents.deep.ensemble_settings import Members
from tailwise.agents.deep.heads import Expectation, Head
from tailwise.agents.deep.networks import Layout, Network, Weights
from tailwise.agents.deep.off_policy import Ensemble, Experience, Minibatches, Returns, Trained
from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation
from tailwise.risk import Mean, Risk
from tailwise.settings import NonNegative, Positive, PositiveShare

LARGEST_TARGET_NOISE = 2.5
"""In standard deviations."""
FREE_DRIVE, SATURATION_COST = 3.0, 1e-3
"""The actor pays for outputs past this, where tanh is so flat that it could never come back."""


class SentinelAC(Continuous):
    """The actor climbs the composite risk of an ensemble of distributional critics."""

    actor_learning_rate: Positive = 1e-3
    actor_period: PositiveInt = 2
    """The critic's gradient steps for each of the actor's."""
    target_noise: NonNegative = 0.1
    """Added to the action that targets bootstrap from, so that narrow peaks are not trusted."""

    def init(self, task: Task, key: Array) -> tuple[Ensemble, Experience]:
        model, memory = super().init(task, key)
        weights = self.network.init(task, _layout(task), jax.random.fold_in(key, 3))
        actor = Trained(weights, weights, self._actor_optimiser(task).init(weights))
        return model._replace(actor=actor), memory

    def _drive(self, task: Task, model: Ensemble, weights: Weights, seen: Observation) -> Action:
        """The action before tanh."""
        features = self.network.features(task, weights, model.scales.inputs, seen)
        return self.network(_layout(task), weights, features)[:, 0, 0]

    def _best(self, task: Task, model: Ensemble, judge: Judge, seen: Observation) -> Action:
        assert model.actor
        return _squashed(self._drive(task, model, model.actor.weights, seen)).clip(-1, 1)

    def _best_next(
        self, task: Task, model: Ensemble, judge: Judge, reached: Observation, key: Array
    ) -> Returns:
        assert model.actor
        action = _squashed(self._drive(task, model, model.actor.target, reached))
        if self.target_noise:
            noise = jax.random.normal(key, action.shape, jnp.float32)
            action += self.target_noise * noise.clip(-LARGEST_TARGET_NOISE, LARGEST_TARGET_NOISE)
        return self._taken(task, model, model.critic.target, reached, action.clip(-1, 1))

    def _pass(self, task: Task, model: Ensemble, batches: Minibatches) -> tuple[Ensemble, Array]:
        model, critic_loss = super()._pass(task, model, batches)
        judge = self.judge(task, model, model.passes / max(self._passes(task), 1))

        def loss(weights: Weights, seen: Observation) -> Array:
            drive = self._drive(task, model, weights, seen)
            outputs = self._critic(task, model, model.critic.weights, seen)(
                _squashed(drive)[:, None]
            )
            score = judge(outputs, smooth=True).scores.mean() / judge.bounds.unit
            return SATURATION_COST * jnp.mean(jax.nn.relu(abs(drive) - FREE_DRIVE) ** 2) - score

        assert model.actor
        seen = jax.tree.map(lambda x: x[:: self.actor_period], batches.observations)
        optimiser, actor = self._actor_optimiser(task), model.actor

        def climbed() -> Trained:
            return self._fit(loss, optimiser, actor, seen, model)[0]

        due = model.passes % self._actor_rest == 0
        actor = jax.lax.cond(due, climbed, lambda: actor) if self._actor_rest > 1 else climbed()
        return model._replace(actor=actor), critic_loss

    @property
    def _actor_rest(self) -> int:
        """Passes between the actor's, where a pass is shorter than its period."""
        return math.ceil(self.actor_period / self.updates)

    def _actor_optimiser(self, task: Task) -> optax.GradientTransformation:
        updates = (
            self._passes(task) * math.ceil(self.updates / self.actor_period) / self._actor_rest
        )
        return self._optimiser(self.actor_learning_rate, updates)


class DDPG(SentinelAC):
    """One critic of the mean return (Lillicrap et al. 2016)."""

    members: Members = 1
    head: Head = Expectation()
    risk: Risk = Mean()
    epistemic_risk: Risk = Mean()
    actor_period: PositiveInt = 1
    target_noise: NonNegative = 0.0


class TD3(DDPG):
    """The lower of two critics, a delayed actor and noisy targets (Fujimoto et al. 2018)."""

    members: Members = 2
    mask_probability: PositiveShare = 1.0
    network: Network = Network(shared_layers=(), member_layers=(128, 64))
    backup: Literal["shared", "own", "worst"] = "worst"
    actor_period: PositiveInt = 2
    target_noise: NonNegative = 0.2


def _layout(task: Task) -> Layout:
    return Layout(atoms=task.actions.size)


def _squashed(drive: Action) -> Action:
    """tanh, stretched a little so that both bounds are reached exactly, at `FREE_DRIVE`."""
    return jnp.tanh(drive) / math.tanh(FREE_DRIVE)
