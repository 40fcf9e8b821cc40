"""MLEMTRL (thesis Algorithm 6): plan in the likeliest mixture of the sources, while it predicts."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit, logit

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.counts import Counts
from tailwise.agents.bayesian.psrl import PSRL
from tailwise.agents.bayesian.quadratic import riccati_gain
from tailwise.agents.bayesian.replanning import Plan, Tables
from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation
from tailwise.errors import InputError
from tailwise.planning import MDP, policy_iteration
from tailwise.planning.linear import LinearSystem, best_linear_policy
from tailwise.settings import SettingError, Share
from tailwise.transfer.linear import LinearData, LinearHull
from tailwise.transfer.simplex import Assumption
from tailwise.transfer.sources import Sources, hull_for
from tailwise.transfer.sums import Sums, input_range
from tailwise.transfer.tabular import TabularData, TabularHull
from tailwise.transfer.trajectories import Moments

UNUSED = ("models", "centres", "fitted_horizon", "records")
LEAST_EFFORT = 1e-9
"""The least cost of an action, as a share of the largest cost, so that one action is best."""


class Reasons(NamedTuple):
    """What `explain` gives."""

    preference: Float[Array, " action"]
    """Each action's value; or with continuous states, the action on a scale of -1 to 1."""
    weights: Float[Array, " source"]
    trust: Float[Array, ""]
    """The probability that the task is a mixture of the sources."""


class MLEMTRL(PSRL):
    """Each replan refits the weights. It then plans in the mixture with the probability that the
    mixture is right, and otherwise in a model of its own data; it decides by the likelier of them.

    With continuous states the models are linear, and the rewards are taken from the sources.
    """

    sources: Sources = ()
    """Known tasks: models, logs, files of either, or built-in tasks with other settings."""
    assume: Assumption = "nothing"
    """That the task is one `source`, or lies in their `hull`: the agent then never doubts it."""
    trust: Share = 0.5
    """The probability that the task lies in the hull, before any data."""

    def check(self, task: Task) -> None:
        for name in UNUSED:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise SettingError(name, "mlemtrl has no use for it. Leave it out.")
        super().check(task)
        if not self.sources:
            raise SettingError("sources", 'give the known tasks, as in ["dry.csv", "wet.csv"].')
        try:
            hull = hull_for(task, self.sources)
        except InputError as error:
            raise SettingError("sources", str(error)) from None
        for source in hull.sources if isinstance(hull, LinearHull) else ():
            try:
                best_linear_policy(source.system, self.discount)
            except InputError as error:
                raise SettingError("sources", f"{source.name}: {error}") from None

    def init(self, task: Task, key: Array) -> tuple[Plan, Any]:
        """The first plan is that of equal weights: the jump start."""
        hull = hull_for(task, self.sources)
        weights = np.full(len(hull.names), 1 / len(hull.names))
        if isinstance(hull, TabularHull):
            nothing = np.zeros(0, int)
            data = TabularData(hull, nothing, nothing, np.zeros(hull.allowed.size))
            memory, table = Counts.empty(task), self._action_values(data.mixture(weights))
            return self._plan(table, table, weights, self._trust(0)), memory
        sums = Sums.empty(task)
        blank = Moments(np.zeros((1, len(sums.total))), 0, states.dimensions(task))
        table = self._gains(task, LinearData(hull, blank).mixture(weights))
        return self._plan(table, table, weights, self._trust(0)), sums

    def read(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        if states.is_tabular(task):
            return super().read(task, model, name, observation)
        policy = model.tables[name]
        return policy[0] + states.state_vector(task, observation) @ policy[1:]

    def follow(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        if states.is_tabular(task) or task.actions.kind != "discrete":
            return super().follow(task, model, name, observation)
        levels = jnp.linspace(-1, 1, task.actions.size, dtype=jnp.float32)
        nearness = -abs(self.read(task, model, name, observation).clip(-1, 1) - levels)
        return states.among_allowed(nearness, observation).argmax(axis=-1).astype(jnp.int32)

    def explain(self, task: Task, model: Plan, observation: Observation) -> Any:
        preference = self.read(task, model, "preference", observation)
        shared = (model.tables[name] for name in ("weights", "trust"))
        batch = len(preference)
        return Reasons(preference, *(jnp.broadcast_to(x, (batch, *x.shape)) for x in shared))

    def replan(self, task: Task, model: Plan, memory: Any, random: np.random.Generator) -> Plan:
        hull = hull_for(task, self.sources)
        data = (
            _counted(hull, memory)
            if isinstance(hull, TabularHull)
            else LinearData(hull, memory.moments(task))
        )
        weights = data.likelihood.fit(self.assume, np.asarray(model.tables["weights"], float))
        trust = self._trust(data.log_odds(weights))
        chance = trust
        if isinstance(data, TabularData) and self.assume == "nothing":
            # Sources that are wrong only where their policy never goes would never be found out.
            chance = min(trust, 1 - (1 - self.trust) / max(data.count, 1) ** 0.25)
        relies = {"preference": trust >= 0.5, "sampled": random.random() < chance}

        tables: Tables = {}
        if not all(relies.values()):
            if isinstance(data, TabularData):
                tables |= super().replan(task, model, memory, random).tables
            else:
                tables |= dict.fromkeys(relies, self._gains(task, data.own_model(weights)))
        if any(relies.values()):
            mixed = data.mixture(weights)
            table = (
                self._action_values(mixed) if isinstance(mixed, MDP) else self._gains(task, mixed)
            )
            tables |= {name: table for name in relies if relies[name]}
        return self._plan(tables["preference"], tables["sampled"], weights, trust)

    def _trust(self, log_odds: float) -> float:
        if self.assume != "nothing":
            return 1.0
        return self.trust if self.trust in (0, 1) else float(expit(logit(self.trust) + log_odds))

    def _plan(self, preference: Any, sampled: Any, weights: np.ndarray, trust: float) -> Plan:
        parts = {"preference": preference, "sampled": sampled, "weights": weights, "trust": trust}
        tables: dict[str, Any] = {name: np.asarray(x, np.float32) for name, x in parts.items()}
        return Plan(tables, None)

    def _action_values(self, mdp: MDP) -> np.ndarray:
        """An action that no source knows comes last."""
        values = mdp.backup(policy_iteration(mdp, self.discount).values, self.discount)
        return np.where(mdp.allowed, values, -2 * np.abs(values).max() - 1)[:-1]

    def _gains(self, task: Task, system: LinearSystem) -> np.ndarray:
        """The best policy, for actions on a scale of -1 to 1. A fit to few data may be one that
        cannot be stabilised, which must not stop the run."""
        onward, cost = system.discounted(self.discount)
        is_action = np.arange(len(cost)) > system.states
        cost += LEAST_EFFORT * np.abs(cost).max() * np.diag(is_action)
        policy, (centre, half) = riccati_gain(onward, cost).T, input_range(task)
        policy[0] -= centre
        return policy / np.where(half > 0, half, 1)


def _counted(hull: TabularHull, memory: Counts) -> TabularData:
    counts, rewards = np.asarray(memory.transitions), np.asarray(memory.rewards)
    places, earned = np.flatnonzero(counts), np.zeros(hull.shape)
    earned[:-1] = (rewards[..., 0].astype(float) * rewards[..., 1]).sum(axis=0)
    return TabularData(hull, places, counts.take(places), earned.ravel())
