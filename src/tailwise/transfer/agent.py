"""MLEMTRL (thesis Algorithm 6): plan in the likeliest mixture of the sources, while it predicts."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit, logit

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.acting import best_allowed
from tailwise.agents.bayesian.counts import Counts
from tailwise.agents.bayesian.psrl import PSRL
from tailwise.agents.bayesian.replanning import Plan
from tailwise.agents.protocol import Task, Transitions
from tailwise.compiled import one_kernel
from tailwise.envs.spaces import Observation
from tailwise.errors import InputError
from tailwise.planning import MDP, optimum, policy_iteration
from tailwise.planning.linear import LinearSystem, best_linear_policy, long_horizon_policy
from tailwise.settings import SettingError, Share
from tailwise.transfer import tracking
from tailwise.transfer.linear import LinearData, LinearHull
from tailwise.transfer.simplex import Assumption
from tailwise.transfer.sources import Sources, hull_for
from tailwise.transfer.sums import Sums, input_range
from tailwise.transfer.tabular import TabularData, TabularHull
from tailwise.transfer.trajectories import Moments

UNUSED = ("models", "centres", "fitted_horizon", "records")
LEAST_DOUBT = 0.5
"""The share of its first doubt of the sources that a tabular agent keeps for good, in training.
Those plans are PSRL's, whose cost fades as it learns."""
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
    track: bool = True
    """Whether a small tabular mixture is refitted and planned in after every round, as in the
    thesis. The trust, the rewards and the agent's own model still wait for a replan."""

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
        memory: Counts | Sums
        data: TabularData | LinearData
        if isinstance(hull, TabularHull):
            memory, nothing = Counts.empty(task), np.zeros(0, int)
            data = TabularData(hull, nothing, nothing, np.zeros(hull.allowed.size))
        else:
            memory = Sums.empty(task)
            blank = Moments(np.zeros((1, len(memory.total))), 0, states.dimensions(task))
            data = LinearData(hull, blank)
        table = self._table(task, data.mixture(weights))
        return self._plan(data, table, table, weights, self._trust(0), relies=True), memory

    def follow(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        if states.is_tabular(task) or task.actions.kind != "discrete":
            return super().follow(task, model, name, observation)
        levels = jnp.linspace(-1, 1, task.actions.size, dtype=jnp.float32)
        nearness = -abs(self.read(task, model, name, observation).clip(-1, 1) - levels)
        return best_allowed(nearness, observation)

    def explain(self, task: Task, model: Plan, observation: Observation) -> Any:
        preference = self.read(task, model, "preference", observation)
        shared = (model.tables[name] for name in ("weights", "trust"))
        batch = len(preference)
        return Reasons(preference, *(jnp.broadcast_to(x, (batch, *x.shape)) for x in shared))

    def remember(
        self, task: Task, model: Plan, memory: Any, transitions: Transitions, key: Array
    ) -> tuple[Any, Any]:
        memory, _ = super().remember(task, model, memory, transitions, key)
        return memory, memory.transitions if "relies" in model.tables else None

    def update(self, task: Task, model: Plan, batch: Any) -> tuple[Plan, Array]:
        hull = hull_for(task, self.sources)

        @one_kernel
        def tracked(counts: Array, old: dict[str, Array]) -> dict[str, Array]:
            assert isinstance(hull, TabularHull)
            weights = tracking.refitted(hull, counts, old["weights"])
            start = old["preference"].argmax(axis=1)
            table = tracking.action_values(hull, weights, old["surprise"], self.discount, start)
            return {
                "weights": weights,
                "preference": jnp.where(old["trust"] >= 0.5, table, old["preference"]),
                "sampled": jnp.where(old["relies"] > 0, table, old["sampled"]),
            }

        if batch is not None:
            model = Plan(model.tables | tracked(batch, model.tables), None)
        return super().update(task, model, None)

    def replan(self, task: Task, model: Plan, memory: Any, random: np.random.Generator) -> Plan:
        hull = hull_for(task, self.sources)
        data = (
            _counted(hull, memory)
            if isinstance(hull, TabularHull)
            else LinearData(hull, memory.moments(task))
        )
        weights = data.likelihood.fit(self.assume, np.asarray(model.tables["weights"], float))
        trust = self._trust(data.log_odds(weights))
        tabular = isinstance(data, TabularData)
        # Sources that are wrong only where their policy never goes would never be found out.
        ceiling = 1 - LEAST_DOUBT * (1 - self._trust(0)) if tabular else 1

        @functools.cache
        def table(mixed: bool) -> np.ndarray:
            return self._table(task, data.mixture(weights) if mixed else data.own_model(weights))

        relies = random.random() < min(trust, ceiling)
        if relies or not tabular:
            sampled = table(relies)
        else:
            sampled = self._table(task, self.posterior(task, memory, random).sample(random, 1)[0])
        return self._plan(data, table(trust >= 0.5), sampled, weights, trust, relies=relies)

    def _trust(self, log_odds: float) -> float:
        if self.assume != "nothing":
            return 1.0
        return self.trust if self.trust in (0, 1) else float(expit(logit(self.trust) + log_odds))

    def _plan(
        self,
        data: TabularData | LinearData,
        preference: Any,
        sampled: Any,
        weights: np.ndarray,
        trust: float,
        *,
        relies: bool,
    ) -> Plan:
        """`relies` says that `sampled` is the mixture's."""
        parts = {"preference": preference, "sampled": sampled, "weights": weights, "trust": trust}
        wanted = self.track and self.assume != "source"
        if wanted and isinstance(data, TabularData) and tracking.is_small(data.hull):
            surprise = data.surprise(weights).reshape(data.hull.shape)[:-1]
            parts |= {"relies": relies, "surprise": surprise}
        tables: dict[str, Any] = {name: np.asarray(x, np.float32) for name, x in parts.items()}
        return Plan(tables, None)

    def _table(self, task: Task, model: MDP | LinearSystem) -> np.ndarray:
        """For an MDP, each action's value. One that no source knows comes last."""
        if isinstance(model, LinearSystem):
            return self._linear_policy(task, model)
        solve = policy_iteration if model.dense else optimum
        values = model.backup(solve(model, self.discount).values, self.discount)
        values = np.where(model.allowed, values, -2 * np.abs(values).max() - 1)
        return values[: states.state_count(task)]

    def _linear_policy(self, task: Task, system: LinearSystem) -> np.ndarray:
        """The best policy, for actions on a scale of -1 to 1. A fit to few data may be one that
        cannot be stabilised, which must not stop the run."""
        _, cost = system.discounted(self.discount)
        is_action = np.arange(len(cost)) > system.states
        cost += LEAST_EFFORT * np.abs(cost).max() * np.diag(is_action)
        policy = long_horizon_policy(dataclasses.replace(system, cost=cost), self.discount)
        centre, half = input_range(task)
        policy[0] -= centre
        return policy / np.where(half > 0, half, 1)


def _counted(hull: TabularHull, memory: Counts) -> TabularData:
    counts, rewards = np.asarray(memory.transitions), np.asarray(memory.rewards)
    places, earned = np.flatnonzero(counts), np.zeros(hull.shape)
    earned[:-1] = (rewards[..., 0].astype(float) * rewards[..., 1]).sum(axis=0)
    return TabularData(hull, places, counts.take(places), earned.ravel())
