"""What every agent offers: frozen settings, with pure functions over its state."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

from jaxtyping import Array, Bool, Float, Int
from pydantic import Field

from tailwise.envs.protocol import Environment
from tailwise.settings import Settings

Model = TypeVar("Model")
"""What an agent has learned: all that it needs in order to act."""
Memory = TypeVar("Memory")
"""What it keeps of its experience."""
Batch = TypeVar("Batch")
"""What it learns from in one round."""


class Task(Settings):
    """What an agent is told about its environment. A run stores it, to rebuild the policy."""

    observation_shape: tuple[int, ...]
    observes_cars: bool
    actions: int
    first_action: int
    reward_range: tuple[float, float]
    steps: int
    """Transitions in the whole of training, which schedules are stretched over."""

    @classmethod
    def of(cls, env: Environment[Any], steps: int) -> "Task":
        return cls(
            observation_shape=env.observation_space.shape,
            observes_cars=env.observes_cars,
            actions=int(env.action_space.n),
            first_action=int(env.action_space.start),
            reward_range=env.reward_range,
            steps=steps,
        )


class Transitions(NamedTuple):
    """One round of experience. Actions count from 0."""

    observation: Float[Array, "step env ..."]
    action: Int[Array, "step env"]
    explored: Bool[Array, "step env"]
    """The action was not the one that the agent thought best."""
    reward: Float[Array, "step env"]
    reached: Float[Array, "step env ..."]
    terminated: Bool[Array, "step env"]
    truncated: Bool[Array, "step env"]
    failure: Bool[Array, "step env"]


class Agent(Settings, Generic[Model, Memory, Batch]):
    """A learner. Training goes in rounds: `act` for some steps, `remember`, then `update`.

    Model, memory and batch are trees of arrays. They are apart so that `update`, which needs only
    the model and a batch, can run on one core while the next round is played on another.
    """

    default_steps: Annotated[int, Field(ge=1)] = 100_000
    """Transitions to train for, unless `train` is given `steps`."""
    environments: Annotated[int, Field(ge=1, le=65_536)] = 1
    """Episodes that are played side by side."""
    round_length: Annotated[int, Field(ge=1, le=4096)] = 1
    """Steps that each environment takes in a round."""
    overlap: bool = False
    """Whether `update` gets the batch of the round before, and so can run beside this one.
    Its first batch is then all zeros, which it must ignore."""

    @property
    def round_steps(self) -> int:
        """Transitions in a round."""
        return self.environments * self.round_length

    @abstractmethod
    def init(self, task: Task, key: Array) -> tuple[Model, Memory]: ...

    @abstractmethod
    def decide(
        self, task: Task, model: Model, observation: Float[Array, "env ..."]
    ) -> Int[Array, " env"]:
        """The actions that the agent thinks best."""

    @abstractmethod
    def act(
        self,
        task: Task,
        model: Model,
        observation: Float[Array, "env ..."],
        progress: Float[Array, ""],
        key: Array,
    ) -> tuple[Int[Array, " env"], Bool[Array, " env"]]:
        """Actions for training, and which of them explore. `progress` runs from 0 to 1."""

    @abstractmethod
    def remember(
        self, task: Task, model: Model, memory: Memory, transitions: Transitions, key: Array
    ) -> tuple[Memory, Batch]:
        """Take in a round of experience, and prepare what to learn from."""

    @abstractmethod
    def update(self, task: Task, model: Model, batch: Batch) -> tuple[Model, Float[Array, ""]]:
        """Learn from a batch. Also gives the loss, which is NaN if there was nothing to learn."""

    @abstractmethod
    def explain(self, task: Task, model: Model, observation: Float[Array, "env ..."]) -> Any:
        """The reasons for `decide`'s actions: a named tuple of arrays, the batch first in each."""

    def defaults_for(self, task: Task) -> dict[str, Any]:
        """The settings whose best value depends on the task or on other settings."""
        return {}

    def check(self, task: Task) -> None:
        """Refuse a task that these settings cannot serve."""

    def suited_to(self, task: Task, changes: Mapping[str, Any] | None = None) -> Self:
        """What to train with: `changes`, over what was set, over the defaults for the task."""
        defaults = self.replace(changes).defaults_for(task)
        unset = {name: defaults[name] for name in defaults.keys() - self.model_fields_set}
        agent = self.replace(unset).replace(changes)
        agent.check(task)
        return agent
