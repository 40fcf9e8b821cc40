"""Policies: what training produces, and the fixed ones that it is compared with."""

import dataclasses
import functools
from typing import Any, Protocol

import gymnasium
import jax
import numpy as np

from tailwise.agents.protocol import Agent, Task
from tailwise.compiled import jit
from tailwise.errors import InputError

LARGEST_BATCH = 512
"""More observations than this are taken in pieces, which stay in the processor's cache."""


def batch_size(count: int) -> int:
    """The size of batch that serves `count`: a power of two, so that few are ever compiled."""
    return min(1 << (count - 1).bit_length(), LARGEST_BATCH)


class Predictor(Protocol):
    """Anything with Stable-Baselines3's `predict`, its own models included."""

    def predict(self, observation: Any, *, deterministic: bool = ...) -> tuple[Any, Any]: ...


class Policy:
    """A trained agent, with NumPy in and out. It takes one observation or a batch of them."""

    def __init__(self, agent: Agent[Any, Any, Any], task: Task, model: Any) -> None:
        self.agent, self.task, self.model = agent, task, jax.device_put(model)
        self._decide, self._explain, self._explore = _programs(agent, task)
        self._random = np.random.default_rng()

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.agent, self.task, jax.device_get(self.model))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, None]:
        """The best action, and `None` where Stable-Baselines3 returns a recurrent state.

        With `deterministic=False` it explores as it did at the end of training.
        """
        batch, single = self._checked(observation)
        if deterministic and len(batch) == 1:
            actions = np.asarray(self._decide_one(batch))
        elif deterministic:
            actions = self._in_pieces(self._decide, batch)
        else:
            actions = self._in_pieces(
                lambda *inputs: self._explore(*inputs, self._random.integers(2**31)), batch
            )
        actions = actions.astype(np.int64) + self.task.first_action
        return actions[0] if single else actions, None

    def explain(self, observation: Any) -> Any:
        """For each action: its return distribution, both risks, and the members' disagreement."""
        batch, single = self._checked(observation)
        told = self._in_pieces(self._explain, batch)
        return jax.tree.map(lambda part: part[0], told) if single else told

    @functools.cached_property
    def _decide_one(self) -> Any:
        """With the weights compiled in: passing them would take as long as the decision."""
        return jit(functools.partial(self.agent.decide, self.task, self.model))

    def _in_pieces(self, program: Any, batch: np.ndarray) -> Any:
        size = batch_size(len(batch))
        padded = np.resize(batch, (-(-len(batch) // size), size, *batch.shape[1:]))
        pieces = [program(self.model, piece) for piece in padded]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(batch)], *pieces)

    def _checked(self, observation: Any) -> tuple[np.ndarray, bool]:
        shape = self.task.observation_shape
        try:
            array = np.asarray(observation, np.float32)
        except (TypeError, ValueError):
            raise InputError(
                f"an observation must be an array of shape {shape}, got {observation!r:.80}. "
                "Gymnasium's reset returns a pair: pass its first item."
            ) from None
        single = array.shape == shape
        if not single and (array.shape[1:] != shape or not array.size):
            raise InputError(
                f"this policy takes an observation of shape {shape}, or a batch of them; "
                f"got shape {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InputError("the observation holds NaN or infinity, so no action is safe.")
        return array[None] if single else array, single


@functools.lru_cache(maxsize=32)
def _programs(agent: Agent[Any, Any, Any], task: Task) -> tuple[Any, Any, Any]:
    """They take the model as an argument, so the policies of one run share them."""

    def explore(model: Any, observation: Any, seed: Any) -> Any:
        return agent.act(task, model, observation, jax.numpy.ones(()), jax.random.key(seed))[0]

    decide, explain = (functools.partial(method, task) for method in (agent.decide, agent.explain))
    return jit(decide), jit(explain), jit(explore)


@dataclasses.dataclass(frozen=True)
class FixedPolicy:
    """The same action at every step."""

    action: int

    def predict(self, observation: Any, *, deterministic: bool = True) -> tuple[Any, None]:
        """Takes a batch."""
        return np.full(len(observation), self.action), None


class RandomPolicy:
    """Actions drawn uniformly from a batched action space."""

    def __init__(self, space: gymnasium.Space[Any], seed: int) -> None:
        self.space = space
        space.seed(seed)

    def predict(self, observation: Any, *, deterministic: bool = True) -> tuple[Any, None]:
        return self.space.sample(), None
