"""What every native environment offers: pure functions over a batch of episodes."""

from abc import abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import gymnasium
import jax
from jaxtyping import Array, Bool, Float, Shaped

from tailwise.envs.sketch import Picture
from tailwise.envs.spaces import Spaces
from tailwise.errors import InputError
from tailwise.settings import Settings

LARGEST_REWARD = 1e12
"""Training sums the squares of rewards in float32."""
State = TypeVar("State")


class Outcome(NamedTuple):
    """What one step did to each episode of the batch."""

    reward: Float[Array, " batch"]
    terminated: Bool[Array, " batch"]
    """The episode reached an end that the task defines; nothing is earned after it."""
    truncated: Bool[Array, " batch"]
    """The clock ran out; the future still has value."""
    failure: Bool[Array, " batch"]
    """A crash, a fall: what the failure rate counts. It terminates the episode."""
    measures: dict[str, Float[Array, " batch"]]
    """Quantities that an evaluation averages over steps, such as `speed`."""

    @property
    def done(self) -> Bool[Array, " batch"]:
        return self.terminated | self.truncated

    def figures(self) -> dict[str, Array]:
        """The first four fields, then the measures, by name."""
        return dict(zip(self._fields[:4], self[:4], strict=True)) | self.measures


class Step(NamedTuple):
    """A step that restarts the episodes which it ends."""

    outcome: Outcome
    reached: Shaped[Array, "batch ..."]
    """Where the action led: the true last observation, if it ended the episode."""
    observation: Shaped[Array, "batch ..."]
    """What to act on next: the first observation of a new episode, if one began."""


class Environment(Settings, Generic[State]):
    """A task, as frozen settings with pure methods that can be traced.

    Observations, actions and outcomes have the batch as their first axis. The state is any tree
    of arrays, in the layout that suits the environment.
    """

    can_fail: ClassVar[bool] = False
    """Whether `Outcome.failure` means anything. If not, no failure rate is reported."""
    observes_cars: ClassVar[bool] = False
    """Whether observations have the ego car's row, then a row for each of the others, in no
    meaningful order, with presence in the first column. A network can pool over such rows."""
    inputs: ClassVar[dict[str, Any]] = {}
    """Keyword inputs that `advance` takes besides the action, with their defaults."""
    plausible: ClassVar[dict[str, tuple[float, float]]] = {}
    """The box that a stress test searches: the range of each setting, by its dotted key."""

    @property
    @abstractmethod
    def observation_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete: ...

    @property
    @abstractmethod
    def action_space(self) -> gymnasium.spaces.Box | gymnasium.spaces.Discrete: ...

    @property
    def reward_range(self) -> tuple[float, float] | None:
        """The least and the most that one step can pay, if that is known."""
        return None

    @property
    def spaces(self) -> Spaces:
        masked = type(self).allowed is not Environment.allowed
        return Spaces.of_gymnasium(self.observation_space, self.action_space, masked=masked)

    @property
    def nominal(self) -> "Environment[Any]":
        """What a policy that trains here is checked on."""
        return self

    @property
    def dynamics(self) -> "Environment[Any]":
        """One that does with a state exactly what this one does, and can share its programs."""
        return self

    def allowed(self, observation: Any) -> Bool[Array, "batch action"] | None:
        """Override it to mask discrete actions. It gets a NumPy or JAX batch of observations."""
        return None

    @abstractmethod
    def reset(self, key: Array, count: int) -> State:
        """Begin `count` episodes."""

    @abstractmethod
    def observe(self, state: State) -> Shaped[Array, "batch ..."]: ...

    @abstractmethod
    def advance(
        self, state: State, action: Shaped[Array, "batch ..."], key: Array
    ) -> tuple[State, Outcome]:
        """Take one step in every episode, and restart none."""

    @abstractmethod
    def restart(self, state: State, where: Bool[Array, " batch"], key: Array) -> State:
        """Begin new episodes at the marked places of the batch."""

    def step(
        self, state: State, action: Shaped[Array, "batch ..."], key: Array, **inputs: Any
    ) -> tuple[State, Step]:
        """Advance, then restart the episodes that ended. `inputs` go to `advance`."""
        advance_key, restart_key = jax.random.split(key)
        state, outcome = self.advance(state, action, advance_key, **inputs)
        reached = self.observe(state)
        state = self.restart(state, outcome.done, restart_key)
        return state, Step(outcome, reached, self.observe(state))

    @property
    def steps_per_second(self) -> int:
        """The rate at which frames, one a step, play at true speed."""
        return 1

    def during(
        self, state: State, action: Shaped[Array, "batch ..."], key: Array, count: int
    ) -> State | None:
        """For smooth video: the states at `count` even moments of the step that `advance` takes,
        from its start, along a new first axis. `None` if there is nothing between steps."""
        return None

    def render(self, state: State, index: int = 0) -> Picture:
        """A picture of one episode of the batch."""
        raise InputError(f"{type(self).__name__} cannot be rendered: it has no `render` method.")
