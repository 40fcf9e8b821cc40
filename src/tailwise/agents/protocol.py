"""What every agent offers: frozen settings, with pure functions over its state."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped
from pydantic import Field, PositiveInt

from tailwise.envs.protocol import Environment
from tailwise.envs.spaces import Observation, Spaces
from tailwise.settings import Settings

LONGEST_ROUND = 4096
Environments = Annotated[int, Field(ge=1, le=65_536)]
RoundLength = Annotated[int, Field(ge=1, le=LONGEST_ROUND)]
Model = TypeVar("Model")
"""What an agent has learned: all that it needs in order to act."""
Memory = TypeVar("Memory")
"""What it keeps of its experience."""
Batch = TypeVar("Batch")
"""What it learns from in one round."""
Actions = Shaped[Array, "env ..."]
"""Discrete ones count from 0, and continuous ones are flat vectors between -1 and 1."""


class Task(Spaces):
    """What an agent is told about its environment. A run stores it, to rebuild the policy."""

    observes_cars: bool = False
    reward_range: tuple[float, float] | None = None
    candidates: Annotated[str | None, Field(repr=False)] = None
    """The models that the environment offers as a prior: an `OutcomeTable`, as JSON text."""
    steps: int
    """Transitions in the whole of training, which schedules are stretched over."""

    @classmethod
    def of(cls, env: Environment[Any], steps: int) -> "Task":
        known: dict[str, Any] = {
            "observes_cars": env.observes_cars,
            "reward_range": env.reward_range,
        }
        if candidates := getattr(env, "candidates", None):
            known["candidates"] = candidates.model_dump_json()
        return cls(**dict(env.spaces), **known, steps=steps)


class Situation(NamedTuple):
    """What an agent acts on in training."""

    observation: Observation
    first: Bool[Array, " env"]
    """This step begins an episode."""
    mood: Float[Array, "env size"]
    """What exploration carries from step to step, such as its noise."""
    progress: Float[Array, ""]
    """From 0 at the start of training to 1 at its end."""


class Choice(NamedTuple):
    action: Actions
    explored: Bool[Array, " env"]
    """What follows this action says little of what follows the best one."""
    mood: Float[Array, "env size"]


class Transitions(NamedTuple):
    """One round of experience. Every array starts with the axes (step, env)."""

    observation: Observation
    first: Bool[Array, "step env"]
    """The step does not continue from the one before it."""
    action: Shaped[Array, "step env ..."]
    explored: Bool[Array, "step env"]
    reward: Float[Array, "step env"]
    reached: Observation
    terminated: Bool[Array, "step env"]
    truncated: Bool[Array, "step env"]
    failure: Bool[Array, "step env"]
    real: Bool[Array, "step env"]
    """False for a step that a vector environment spent on its reset. Learn nothing from it."""


class Agent(Settings, Generic[Model, Memory, Batch]):
    """A learner. Training goes in rounds: `act` for some steps, `remember`, then `update`.

    Model, memory and batch are trees of arrays. They are apart so that `update`, which needs only
    the model and a batch, can run on one core while the next round is played on another.
    """

    default_steps: PositiveInt = 100_000
    """Transitions to train for, unless `train` is given `steps`."""
    environments: Environments = 1
    """Episodes that are played side by side."""
    round_length: RoundLength = 1
    """Steps that each environment takes in a round."""
    overlap: bool = False
    """Whether a round is learned from while the next is played, which therefore lags by one
    `update`. The first batch may then be all zeros, which `update` must ignore."""

    @property
    def round_steps(self) -> int:
        """Transitions in a round."""
        return self.environments * self.round_length

    @abstractmethod
    def init(self, task: Task, key: Array) -> tuple[Model, Memory]: ...

    @abstractmethod
    def decide(self, task: Task, model: Model, observation: Observation) -> Actions:
        """The actions that the agent thinks best."""

    @abstractmethod
    def act(self, task: Task, model: Model, situation: Situation, key: Array) -> Choice:
        """Actions for training."""

    @abstractmethod
    def remember(
        self, task: Task, model: Model, memory: Memory, transitions: Transitions, key: Array
    ) -> tuple[Memory, Batch]:
        """Take in a round of experience, and prepare what to learn from."""

    @abstractmethod
    def update(self, task: Task, model: Model, batch: Batch) -> tuple[Model, Float[Array, ""]]:
        """Learn from a batch. Also gives the loss, which is NaN if there was nothing to learn."""

    @abstractmethod
    def explain(self, task: Task, model: Model, observation: Observation) -> Any:
        """The reasons for `decide`'s actions: a named tuple of arrays, the batch first in each."""

    def assess(
        self, task: Task, model: Model, observation: Observation
    ) -> tuple[Actions, Float[Array, " env"]]:
        """`decide`'s actions, and how far an ensemble's members disagree on each."""
        actions = self.decide(task, model, observation)
        return actions, jnp.zeros(len(actions), jnp.float32)

    def next_replan(self, task: Task, rounds: int) -> int | None:
        """After which round, later than this one, `replan` is next called."""
        return None

    def replan(
        self, task: Task, model: Model, memory: Memory, random: np.random.Generator
    ) -> Model:
        """A new model, worked out on the host, where NumPy and SciPy can be used."""
        return model

    def mood_size(self, task: Task) -> int:
        return 0

    def defaults_for(self, task: Task) -> dict[str, Any]:
        """The settings whose best value depends on the task or on other settings."""
        return {}

    def defaults_for_batch(self, environments: int) -> dict[str, Any]:
        """The settings that keep the pace of learning, where the user's batch has a fixed size."""
        length = min(max(round(self.round_steps / environments), 1), LONGEST_ROUND)
        return {"environments": environments, "round_length": length}

    def check(self, task: Task) -> None:
        """Refuse a task that these settings cannot serve."""

    def over(self, *defaults: Mapping[str, Any]) -> Self:
        """These settings, with what has not been set taken from the last that has it."""
        agent = self
        for layer in defaults:
            agent = agent.replace(
                {k: v for k, v in layer.items() if k not in self.model_fields_set}
            )
        return agent

    def suited_to(
        self, task: Task, changes: Mapping[str, Any] | None = None, *tuned: Mapping[str, Any]
    ) -> Self:
        """What to train with: `changes`, over what was set, over `defaults_for`, over `tuned`."""
        defaults = self.over(*tuned).replace(changes).defaults_for(task)
        agent = self.over(*tuned, defaults).replace(changes)
        agent.check(task)
        return agent
