"""What the Bayesian agents share: they act by a table, which is planned anew from time to time."""

import bisect
import functools
import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field, PositiveInt

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.acting import among_allowed, best_allowed, epsilon_greedy
from tailwise.agents.bayesian.candidates import FinitePosterior, Models, check_models, offered_by
from tailwise.agents.bayesian.counts import Counts, TabularPosterior
from tailwise.agents.bayesian.fitted import Basis, LinearPosterior
from tailwise.agents.bayesian.folding import fold_real
from tailwise.agents.bayesian.records import Records
from tailwise.agents.protocol import Agent, Choice, Situation, Task, Transitions
from tailwise.envs.spaces import Observation
from tailwise.envs.tabular import OutcomeTable
from tailwise.errors import InputError
from tailwise.planning.limits import check_size
from tailwise.risk import Mean, Risk
from tailwise.settings import Positive, SettingError, Share

MOST_COUNTS = 25_000_000
"""States × actions × states."""
MOST_DIMENSIONS = 32
Discount = Annotated[float, Field(ge=0, lt=1)]
Posterior = TabularPosterior | FinitePosterior | LinearPosterior
Memory = Counts | Records
Tables = dict[str, np.ndarray]


class Outlook(NamedTuple):
    """What `explain` gives, for each action. What the agent does not work out is `None`."""

    preference: Float[Array, " action"]
    """The allowed action with the highest is chosen. With continuous actions, the action itself,
    scaled to a range of -1 to 1 and not yet clipped."""
    mean: Float[Array, " action"] | None = None
    """The expected discounted return, averaged over the models."""
    epistemic_risk: Float[Array, " action"] | None = None
    """`epistemic_risk` of the models' expected returns."""
    disagreement: Float[Array, " action"] | None = None
    """Their standard deviation."""
    sampled: Float[Array, " action"] | None = None
    """PSRL's preference in the model that it drew last, which it follows in training."""
    visits: Float[Array, " action"] | None = None
    """How often the action had been tried in this state at the last replan, in a tabular task."""


class Plan(NamedTuple):
    """The model: fields of `Outlook`, each with a row for each state or for each feature."""

    tables: dict[str, Float[Array, "row action"]]
    basis: Basis | None
    """Without one, the features of a continuous state are (1, state)."""


class ReplanningAgent(Agent[Plan, Memory, None]):
    """Keeps a posterior over models, and plans in it at steps 1, 3, 6, 10 and so on."""

    fills: ClassVar[tuple[str, ...]] = ("preference", "mean", "epistemic_risk", "disagreement")
    """The tables that `plan` gives."""

    discount: Discount = 0.99
    risk: Risk = Mean()
    """The attitude to chance within a model, which must be the mean."""
    epistemic_risk: Risk = Mean()
    """The attitude to not knowing which model holds."""
    replan_every: PositiveInt | None = None
    """Steps between replans, in place of waits that grow."""
    replan_growth: Share = 0.0
    """The least wait, as a share of the steps so far. It makes long runs cheap."""
    epsilon: Share = 0.0
    """The probability of a random discrete action in training. In a large task with little chance
    in it, a plan can otherwise go round in a circle until the next replan."""
    models: Models = None
    """MDPs of which the task is one, as a set, a list or a file, or `task` for those that it
    offers. They replace the two priors."""
    concentration: Positive | None = None
    """The Dirichlet prior's count for each next state. By default they total 1."""
    reward_prior: tuple[float, Positive, Positive, Positive] | None = None
    """The Normal-Gamma prior's mean, count, shape and rate. By default it is weak, and
    has the centre and the scale of the task's `reward_range`, or else of the rewards seen."""
    centres: Annotated[int, Field(ge=1, le=200)] = 24
    """Gaussian features of a continuous state."""
    fitted_horizon: Annotated[int, Field(ge=1, le=1000)] = 20
    """Steps that a plan looks ahead from a continuous state."""
    records: Annotated[int, Field(ge=1, le=10**7)] = 20_000
    """The most transitions between continuous states that are kept."""

    @abstractmethod
    def plan(self, posterior: Posterior, model: Plan, random: np.random.Generator) -> Tables:
        """The tables named by `fills`, each over the states of the posterior's models."""

    def candidates(self, task: Task) -> OutcomeTable | None:
        return offered_by(task) if isinstance(self.models, str) else self.models

    def defaults_for(self, task: Task) -> dict[str, Any]:
        """A prior of the user's own takes the place of tuned `models`."""
        return {"models": None} if self.concentration or self.reward_prior else {}

    def check(self, task: Task) -> None:
        if self.risk != Mean():
            raise SettingError(
                "risk",
                "this agent takes the mean within each model. For what it does not know, give "
                "ersbi, erspg or bbi an epistemic_risk; for chance, use sentinel.",
            )
        if self.overlap:
            raise SettingError("overlap", "this agent has no update to overlap. Leave it out.")
        self._check_spaces(task)
        if candidates := self.candidates(task):
            check_models(candidates, task)
        if (self.models or not states.is_tabular(task)) and (
            self.concentration or self.reward_prior
        ):
            raise InputError(
                "concentration and reward_prior are for a tabular task without `models`. "
                "Leave them out."
            )
        if states.is_tabular(task):
            size = states.state_count(task) ** 2 * task.actions.size
            check_size("states × actions × states", size, MOST_COUNTS, "Use q-learning or dqn.")
        else:
            mend = "Use sentinel, or sentinel-ac for continuous actions."
            check_size("an observation's size", states.dimensions(task), MOST_DIMENSIONS, mend)

    def _check_spaces(self, task: Task) -> None:
        if task.actions.kind != "discrete":
            raise InputError("this agent needs discrete actions. Use psrl, sentinel-ac or td3.")
        if not (states.is_tabular(task) or states.is_continuous(task)):
            raise InputError(
                "this agent needs observations that are all Discrete, or all plain numbers. "
                "Use sentinel or dqn."
            )

    def init(self, task: Task, key: Array) -> tuple[Plan, Memory]:
        if states.is_tabular(task):
            names, rows = (*self.fills, "visits"), states.state_count(task)
            return Plan(_zeros(names, rows, task), None), Counts.empty(task)
        basis = Basis.blank(task, self.centres)
        memory = Records.empty(task, min(self.records, task.steps))
        return Plan(_zeros(self.fills, basis.size, task), basis), memory

    def read(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        """One of the model's tables, at these observations."""
        table = jnp.asarray(model.tables[name])
        if states.is_tabular(task):
            return table[states.state_index(task, observation)]
        state = states.state_vector(task, observation)
        return table[0] + state @ table[1:] if model.basis is None else model.basis(state) @ table

    def follow(self, task: Task, model: Plan, name: str, observation: Observation) -> Array:
        return best_allowed(self.read(task, model, name, observation), observation)

    def decide(self, task: Task, model: Plan, observation: Observation) -> Array:
        return self.follow(task, model, "preference", observation)

    def act(self, task: Task, model: Plan, situation: Situation, key: Array) -> Choice:
        seen, explored = situation.observation, jnp.zeros_like(situation.first)
        action = self.try_out(task, model, seen, key)
        if self.epsilon:
            planned = among_allowed(jax.nn.one_hot(action, task.actions.size), seen)
            key = jax.random.fold_in(key, 1)
            action, explored = epsilon_greedy(planned, self.epsilon, key)
        return Choice(action, explored, situation.mood)

    def try_out(self, task: Task, model: Plan, observation: Observation, key: Array) -> Array:
        """The actions of training."""
        return self.decide(task, model, observation)

    def explain(self, task: Task, model: Plan, observation: Observation) -> Outlook:
        told = {name: self.read(task, model, name, observation) for name in model.tables}
        if "disagreement" in told:  # a fit can dip below 0
            told["disagreement"] = jnp.maximum(told["disagreement"], 0)
        return Outlook(**told)

    def remember(
        self, task: Task, model: Plan, memory: Memory, transitions: Transitions, key: Array
    ) -> tuple[Memory, None]:
        def add(memory: Memory, step: Transitions, index: Array) -> Memory:
            return memory.after(task, step, jax.random.fold_in(key, index))

        candidates = self.candidates(task)
        if candidates and len(candidates.states) == states.state_count(task):
            # These models have terminal states of their own, and which one was reached is evidence.
            transitions = transitions._replace(terminated=jnp.zeros_like(transitions.terminated))
        # The ledger names an unsound step and stops training, but a replan can come first.
        sound = transitions.real & jnp.isfinite(transitions.reward)
        for seen in (transitions.observation, transitions.reached):
            sound &= jnp.isfinite(states.state_vector(task, seen)).all(axis=-1)
        return fold_real(add, memory, transitions._replace(real=sound)), None

    def update(self, task: Task, model: Plan, batch: None) -> tuple[Plan, Array]:
        return model, jnp.float32(jnp.nan)

    def next_replan(self, task: Task, rounds: int) -> int | None:
        """The last round ends with one too, so that the policy has all the data."""
        done = rounds * self.round_steps
        if self.replan_every:
            due = (done // self.replan_every + 1) * self.replan_every
        else:
            schedule = _schedule(self.replan_growth, 2 ** int(done).bit_length())
            due = schedule[bisect.bisect(schedule, done)]
        return math.ceil((min(due, task.steps) if done < task.steps else due) / self.round_steps)

    def replan(self, task: Task, model: Plan, memory: Memory, random: np.random.Generator) -> Plan:
        empty = isinstance(memory, Records) and not memory.seen
        return model if empty else self._replan(task, model, memory, random)

    def _replan(self, task: Task, model: Plan, memory: Memory, random: np.random.Generator) -> Plan:
        posterior = self.posterior(task, memory, random)
        planned = self.plan(posterior, model, random)
        tables: dict[str, Any] = {name: posterior.stored(planned[name]) for name in self.fills}
        if posterior.visits is not None:
            tables["visits"] = posterior.visits
        return Plan(tables, posterior.basis)

    def posterior(self, task: Task, memory: Memory, random: np.random.Generator) -> Posterior:
        if isinstance(memory, Counts) and (candidates := self.candidates(task)):
            return FinitePosterior(memory, candidates)
        if isinstance(memory, Counts):
            return TabularPosterior(
                task, memory, self.discount, self.concentration, self.reward_prior
            )
        return LinearPosterior(task, memory, self.centres, self.fitted_horizon, random)


@functools.lru_cache(maxsize=8)
def _schedule(growth: float, until: int) -> tuple[int, ...]:
    """The steps at which replans are due, up to the first from `until` on."""
    due, wait = [0], 0
    while due[-1] < until:
        wait = max(wait + 1, int(growth * due[-1]))
        due.append(due[-1] + wait)
    return tuple(due)


def _zeros(names: tuple[str, ...], rows: int, task: Task) -> dict[str, Array]:
    return {name: jnp.zeros((rows, task.actions.size), jnp.float32) for name in names}
