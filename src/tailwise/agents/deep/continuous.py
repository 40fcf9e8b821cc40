"""Replay learning with continuous actions, where the critic takes the action as an input."""

from abc import abstractmethod
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tailwise.agents.deep.appraisal import Explanation, Judge, Outputs
from tailwise.agents.deep.exploration import GaussianNoise, Noise
from tailwise.agents.deep.inputs import batch_last
from tailwise.agents.deep.networks import Layout, Weights
from tailwise.agents.deep.off_policy import Ensemble, OffPolicy, Returns
from tailwise.agents.protocol import Choice, Situation, Task
from tailwise.envs.spaces import Controls, Observation
from tailwise.errors import InputError
from tailwise.settings import SettingError

Action = Float[Array, "control batch"]
Candidates = Float[Array, "control action batch"]


class Continuous(OffPolicy):
    """A subclass says how the action of the highest score is found."""

    exploration: Noise = GaussianNoise()

    @abstractmethod
    def _best(self, task: Task, model: Ensemble, judge: Judge, seen: Observation) -> Action: ...

    def check(self, task: Task) -> None:
        if not isinstance(task.actions, Controls):
            raise InputError(
                f"this agent needs a Box of actions, and the environment has {task.actions}. Use "
                "sentinel, dqn, c51, qr-dqn, bootstrapped-dqn, ua-dqn or reinforce."
            )
        super().check(task)
        if self.backup == "own":
            raise SettingError("backup", "members share one best action here. Use shared or worst.")

    def layout(self, task: Task) -> Layout:
        return Layout(self.members, atoms=self.head.atoms, controls=task.actions.size)

    def mood_size(self, task: Task) -> int:
        return self.exploration.mood_size(task.actions.size)

    def decide(self, task: Task, model: Ensemble, observation: Observation) -> Array:
        return self._best(task, model, self.judge(task, model), batch_last(observation)).T

    def act(self, task: Task, model: Ensemble, situation: Situation, key: Array) -> Choice:
        judge = self.judge(task, model, situation.progress)
        best = self._best(task, model, judge, batch_last(situation.observation))
        action, mood = self.exploration(best.T, situation, key)
        # Every action has noise, so a multi-step return would never be formed if that counted.
        return Choice(jnp.clip(action, -1, 1), jnp.zeros_like(situation.first), mood)

    def assess(self, task: Task, model: Ensemble, observation: Observation) -> tuple[Array, Array]:
        best, told = self._explained(task, model, batch_last(observation))
        return best.T, told.disagreement

    def explain(self, task: Task, model: Ensemble, observation: Observation) -> Explanation:
        return self._explained(task, model, batch_last(observation))[1]

    def _explained(
        self, task: Task, model: Ensemble, seen: Observation
    ) -> tuple[Action, Explanation]:
        judge = self.judge(task, model)
        best = self._best(task, model, judge, seen)
        return best, judge.explain(self._taken(task, model, model.critic.weights, seen, best))

    def _critic(
        self, task: Task, model: Ensemble, weights: Weights, seen: Observation
    ) -> Callable[[Candidates], Outputs]:
        """Encodes the observations once, for any number of candidate actions."""
        networks = [weights, model.prior] if model.prior else [weights]
        encoded = [self.network.features(task, w, model.scales.inputs, seen) for w in networks]

        def through(weights: Weights, features: Array, actions: Candidates) -> Outputs:
            repeated = jnp.broadcast_to(features[:, None], (len(features), *actions.shape[1:]))
            joined = jnp.concatenate([repeated, actions])
            outputs = self.network(self.layout(task), weights, joined.reshape(len(joined), -1))
            return outputs.reshape(*outputs.shape[:2], *actions.shape[1:])

        return lambda actions: jax.tree.reduce(
            jnp.add, [through(*pair, actions) for pair in zip(networks, encoded, strict=True)]
        )

    def _taken(
        self, task: Task, model: Ensemble, weights: Weights, seen: Observation, action: Action
    ) -> Returns:
        return self._critic(task, model, weights, seen)(action[:, None])[:, :, 0]
