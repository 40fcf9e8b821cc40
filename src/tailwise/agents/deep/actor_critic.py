"""A learned maximiser: an actor that climbs the critics' score."""

import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from pydantic import PositiveInt

from tailwise.agents.deep.appraisal import Appraisal, Judge, picked
from tailwise.agents.deep.bands import Bands
from tailwise.agents.deep.continuous import Action, Candidates, Continuous
from tailwise.agents.deep.ensemble_settings import Backup, Members
from tailwise.agents.deep.heads import Expectation, Head
from tailwise.agents.deep.inputs import batch_last
from tailwise.agents.deep.networks import Layout, Network, Weights
from tailwise.agents.deep.off_policy import Ensemble, Experience, Minibatches, Returns, Trained
from tailwise.agents.protocol import Choice, Situation, Task
from tailwise.envs.spaces import Observation
from tailwise.risk import Mean, Risk
from tailwise.settings import NonNegative, Positive, PositiveShare, SettingError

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
    bands: Bands = Bands()
    actor_encodes: bool = True
    """Whether the actor learns an encoder of its own. If not, it reads the critics' features."""

    def check(self, task: Task) -> None:
        super().check(task)
        if len(self.bands.cuts) not in (0, task.actions.size):
            raise SettingError(
                "bands.cuts",
                f"it needs a list for each of the {task.actions.size} controls, got "
                f"{len(self.bands.cuts)}. An empty list leaves a control whole.",
            )

    def init(self, task: Task, key: Array) -> tuple[Ensemble, Experience]:
        model, memory = super().init(task, key)
        weights = self.network.init(task, self._actor_layout(task), jax.random.fold_in(key, 3))
        if not self.actor_encodes:
            weights = weights._replace(encoders=[], own=None)
        actor = Trained(weights, weights, self._actor_optimiser(task).init(weights))
        return model._replace(actor=actor), memory

    def act(self, task: Task, model: Ensemble, situation: Situation, key: Array) -> Choice:
        if self.bands.count == 1:
            return super().act(task, model, situation, key)
        judge, (band_key, key) = self.judge(task, model, situation.progress), jax.random.split(key)
        proposals, appraisal = self._offers(task, model, judge, batch_last(situation.observation))
        band = self.bands.drawn(appraisal, judge.bounds, band_key)
        action, mood = self.exploration(picked(proposals, band, axis=1).T, situation, key)
        return Choice(action.clip(-1, 1), band != appraisal.best(), mood)

    def _actor_layout(self, task: Task) -> Layout:
        return Layout(atoms=task.actions.size * self.bands.count)

    def _drive(
        self, task: Task, model: Ensemble, actor: Weights, critic: Weights, seen: Observation
    ) -> Candidates:
        """The proposals before tanh."""
        encoder = actor if self.actor_encodes else critic
        features = self.network.features(task, encoder, model.scales.inputs, seen)
        outputs = self.network(self._actor_layout(task), actor, features)
        return outputs.reshape(task.actions.size, self.bands.count, -1)

    def _squashed(self, drive: Candidates) -> Candidates:
        """tanh, stretched a little so that a band's ends are reached exactly, at `FREE_DRIVE`."""
        return self.bands.placed(jnp.tanh(drive) / math.tanh(FREE_DRIVE))

    def _offers(
        self, task: Task, model: Ensemble, judge: Judge, seen: Observation
    ) -> tuple[Candidates, Appraisal]:
        """The actor's proposals, and what the critics think of them."""
        assert model.actor
        drive = self._drive(task, model, model.actor.weights, model.critic.weights, seen)
        proposals = self._squashed(drive).clip(-1, 1)
        return proposals, judge(self._critic(task, model, model.critic.weights, seen)(proposals))

    def _best(self, task: Task, model: Ensemble, judge: Judge, seen: Observation) -> Action:
        return _favoured(*self._offers(task, model, judge, seen))

    def _best_next(
        self, task: Task, model: Ensemble, judge: Judge, reached: Observation, key: Array
    ) -> Returns:
        assert model.actor
        critic = model.critic.target
        proposals = self._squashed(self._drive(task, model, model.actor.target, critic, reached))
        if self.target_noise:
            noise = jax.random.normal(key, proposals.shape, jnp.float32)
            proposals += self.target_noise * noise.clip(-LARGEST_TARGET_NOISE, LARGEST_TARGET_NOISE)
        outputs = self._critic(task, model, critic, reached)(proposals.clip(-1, 1))
        return _favoured(outputs, judge(outputs))

    def _pass(self, task: Task, model: Ensemble, batches: Minibatches) -> tuple[Ensemble, Array]:
        model, critic_loss = super()._pass(task, model, batches)
        judge = self.judge(task, model, model.passes / max(self._passes(task), 1))

        def loss(weights: Weights, seen: Observation) -> Array:
            drive = self._drive(task, model, weights, model.critic.weights, seen)
            outputs = self._critic(task, model, model.critic.weights, seen)(self._squashed(drive))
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
    backup: Backup = "worst"
    actor_period: PositiveInt = 2
    target_noise: NonNegative = 0.2


def _favoured(
    options: Float[Array, "... action batch"], appraisal: Appraisal
) -> Float[Array, "... batch"]:
    """A lone proposal needs no appraisal, which is then never computed."""
    if options.shape[-2] == 1:
        return options[..., 0, :]
    return picked(options, appraisal.best(), axis=options.ndim - 2)
