"""Posterior sampling (Strens 2000): act as if one model drawn from the posterior were true."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.quadratic import QuadraticPosterior
from tailwise.agents.bayesian.records import Records
from tailwise.agents.bayesian.replanning import Memory, Plan, Posterior, ReplanningAgent, Tables
from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation
from tailwise.errors import InputError
from tailwise.planning import MDP, optimum
from tailwise.risk import Mean
from tailwise.settings import NonNegative, SettingError

TOLERANCE = 1e-6
"""That of the values, as a share of the rewards' span."""


class PSRL(ReplanningAgent):
    """It trains by the best policy of a drawn model, and decides by that of the likeliest one.

    With continuous actions the models are linear-quadratic, and the policies linear.
    """

    fills: ClassVar[tuple[str, ...]] = ("preference", "sampled")

    dither: NonNegative = 0.05
    """Noise on continuous actions in training, as a share of half their range. Under a linear
    policy alone, the effect of an action cannot be told from that of the state."""

    def check(self, task: Task) -> None:
        super().check(task)
        if self.epistemic_risk != Mean():
            raise SettingError("epistemic_risk", "psrl draws one model. Use ersbi, erspg or bbi.")
        if self.epsilon and task.actions.kind != "discrete":
            raise SettingError("epsilon", "it is for discrete actions. Use dither.")

    def _check_spaces(self, task: Task) -> None:
        if task.actions.kind == "discrete":
            super()._check_spaces(task)
        elif not states.is_continuous(task):
            raise InputError(
                "with continuous actions, psrl needs observations that are plain numbers. "
                "Use sentinel-ac or td3."
            )

    def init(self, task: Task, key: Array) -> tuple[Plan, Memory]:
        model, memory = super().init(task, key)
        if task.actions.kind == "discrete":
            return model, memory
        rows = 1 + states.dimensions(task)
        return Plan({name: table[:rows] for name, table in model.tables.items()}, None), memory

    def follow(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        if task.actions.kind == "discrete":
            return super().follow(task, model, name, observation)
        return jnp.clip(self.read(task, model, name, observation), -1, 1)

    def try_out(self, task: Task, model: Plan, observation: Observation, key: Array) -> Array:
        action = self.follow(task, model, "sampled", observation)
        if task.actions.kind == "discrete":
            return action
        noise = self.dither * jax.random.normal(key, action.shape, jnp.float32)
        return jnp.clip(action + noise, -1, 1)

    def _replan(self, task: Task, model: Plan, memory: Memory, random: np.random.Generator) -> Plan:
        if task.actions.kind == "discrete" or not isinstance(memory, Records):
            return super()._replan(task, model, memory, random)
        posterior = QuadraticPosterior(memory)
        policies: dict[str, Any] = {
            "preference": posterior.likeliest_policy(self.discount),
            "sampled": posterior.sampled_policy(self.discount, random),
        }
        return Plan(policies, None)

    def plan(self, posterior: Posterior, model: Plan, random: np.random.Generator) -> Tables:
        def action_values(mdp: MDP) -> np.ndarray:
            tolerance = TOLERANCE * posterior.reward_span
            best = optimum(mdp, self.discount, posterior.horizon, tolerance=tolerance)
            return mdp.backup(best.values, self.discount)

        return {
            "preference": action_values(posterior.likeliest()),
            "sampled": action_values(posterior.sample(random, 1)[0]),
        }
