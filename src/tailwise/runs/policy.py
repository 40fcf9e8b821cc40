"""Policies: what training produces, and the fixed ones that it is compared with."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import gymnasium
import jax
import numpy as np

from tailwise.agents.protocol import Agent, Situation, Task
from tailwise.compiled import jit, one_kernel, thread_count
from tailwise.envs.spaces import Observation, Part, mask_within
from tailwise.errors import InputError

LARGEST_BATCH = 512
"""More observations than this are taken in pieces, which fit the cache and go to all the cores."""


def batch_size(count: int) -> int:
    """The size of batch that serves `count`: a power of two, so that few are ever compiled."""
    return min(1 << (count - 1).bit_length(), LARGEST_BATCH)


class Predictor(Protocol):
    """Anything with Stable-Baselines3's `predict`, its own models included."""

    def predict(self, observation: Any, *, deterministic: bool = ...) -> tuple[Any, Any]: ...


class Policy:
    """A trained agent, with NumPy in and out. It takes one observation or a batch of them."""

    def __init__(
        self, agent: Agent[Any, Any, Any], task: Task, model: Any, threshold: float | None = None
    ) -> None:
        self.agent, self.task, self.model = agent, task, jax.device_put(model)
        self.threshold = threshold
        """The disagreement above which it hands over. An ensemble's is calibrated in training."""
        self._decide, self._assess, self._explain, self._explore = _programs(agent, task)
        self._random = np.random.default_rng()

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.agent, self.task, jax.device_get(self.model), self.threshold)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The best action, and `None` where Stable-Baselines3 returns a recurrent state.

        With `deterministic=False` it explores as it did at the end of training. A policy that was
        trained with `action_masks` needs them, unless they are part of the observation.
        """
        batch, single = self._checked(observation, action_masks, needs_masks=self.task.masked)
        if deterministic and len(batch.parts[0]) == 1:
            actions = np.asarray(self._decide_one(batch))
        elif deterministic:
            actions = self._in_pieces(self._decide, batch)
        else:
            actions = self._in_pieces(
                lambda *inputs: self._explore(*inputs, self._random.integers(2**31)), batch
            )
        actions = self.task.actions.to_env(actions)
        return actions[0] if single else actions, None

    def assess(self, observation: Any, action_masks: Any = None) -> tuple[Any, Any]:
        """The best action, and the members' disagreement on it."""
        batch, single = self._checked(observation, action_masks, needs_masks=self.task.masked)
        actions, disagreement = self._in_pieces(self._assess, batch)
        actions = self.task.actions.to_env(actions)
        return (actions[0], disagreement[0]) if single else (actions, disagreement)

    def hands_over(self, disagreement: Any) -> Any:
        """Whether a disagreement, as `assess` gives it, calls for the fallback."""
        if self.threshold is None:
            raise InputError(
                "this policy has no threshold to hand over at. One is calibrated at the end of "
                "training, for an agent of several members such as sentinel."
            )
        return np.greater(disagreement, self.threshold)

    def explain(self, observation: Any, action_masks: Any = None) -> Any:
        """For each action: its return distribution, both risks, and the members' disagreement."""
        return self.review(observation, action_masks)[0]

    def review(self, observation: Any, action_masks: Any = None) -> tuple[Any, Any]:
        """What `explain` gives, and the disagreement that `assess` gives, in one pass."""
        batch, single = self._checked(observation, action_masks)
        told, disagreement = self._in_pieces(self._explain, batch)
        if self.threshold is not None:
            told = told._replace(hand_over=self.hands_over(disagreement))
        found = told, disagreement
        return jax.tree.map(lambda part: part[0], found) if single else found

    @functools.cached_property
    def _decide_one(self) -> Any:
        """With the weights compiled in: passing them would take as long as the decision."""
        return jit(one_kernel(functools.partial(self.agent.decide, self.task, self.model)))

    @functools.cached_property
    def _cores(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(thread_count(), "tailwise")

    def _in_pieces(self, program: Any, batch: Observation) -> Any:
        count = len(batch.parts[0])
        size = batch_size(count)
        if count == size:
            return jax.tree.map(np.array, program(self.model, batch))

        def piece(rows: np.ndarray) -> Any:
            return jax.tree.map(
                np.asarray, program(self.model, jax.tree.map(lambda x: x[rows], batch))
            )

        rows = np.resize(np.arange(count), (-(-count // size), size))
        pieces = (self._cores.map if len(rows) > 1 else map)(piece, rows)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *pieces)

    def _checked(
        self, observation: Any, masks: Any = None, *, needs_masks: bool = False
    ) -> tuple[Observation, bool]:
        """As a batch, and whether it was a single observation."""
        arrays, batch = [], None
        for part in self.task.parts:
            array = _checked_part(part, observation)
            leading = array.shape[: array.ndim - len(part.shape)]
            if batch not in (None, leading):
                raise InputError(f"the {part.name} is not of the same batch as the other parts.")
            arrays.append(array if leading else array[None])
            batch = leading
        if masks is None and self.task.masked:
            masks = mask_within(observation)
        if masks is None and needs_masks:
            raise InputError(
                "this policy was trained with action masks, and has learned nothing of forbidden "
                "actions. Pass action_masks."
            )
        allowed = None if masks is None else self._checked_masks(masks, batch or ())
        return Observation(tuple(arrays), allowed), not batch

    def _checked_masks(self, masks: Any, batch: tuple[int, ...]) -> np.ndarray:
        actions, allowed = self.task.actions, np.asarray(masks) != 0
        if actions.kind != "discrete":
            raise InputError("only discrete actions can be masked.")
        if allowed.shape != (*batch, actions.size):
            raise InputError(
                f"action_masks must have shape {(*batch, actions.size)}, got {allowed.shape}."
            )
        if not allowed.any(axis=-1).all():
            raise InputError("an action mask allows no action.")
        return allowed.reshape(-1, actions.size)


def _checked_part(part: Part, observation: Any) -> np.ndarray:
    try:
        array = np.asarray(part.pick(observation))
        if array.dtype != part.dtype:
            array = array.astype(np.float64 if part.labels else np.float32)
    except (TypeError, ValueError, LookupError):
        raise InputError(
            f"the {part.name} must be an array of shape {part.shape}, but the policy was given "
            f"{observation!r:.80}. Gymnasium's reset returns a pair: pass its first item."
        ) from None
    if array.shape != part.shape and (array.shape[1:] != part.shape or not array.size):
        raise InputError(
            f"this policy takes an {part.name} of shape {part.shape}, or a batch of them; "
            f"got shape {array.shape}."
        )
    if not part.is_sound(array).all():
        problem = f"it must be an {part}" if part.labels else "it holds NaN or infinity"
        raise InputError(f"no action is safe for this {part.name}: {problem}.")
    if array.dtype == part.dtype:
        return array
    kept = array.astype(part.dtype)
    if kept.dtype.kind != "f" and not np.array_equal(kept, array):
        raise InputError(f"the {part.name} must hold whole numbers that fit in {part.dtype}.")
    return kept


@functools.lru_cache(maxsize=32)
def _programs(agent: Agent[Any, Any, Any], task: Task) -> tuple[Any, ...]:
    """They take the model as an argument, so the policies of one run share them."""

    def explore(model: Any, observation: Any, seed: Any) -> Any:
        count = len(observation.parts[0])
        mood = np.zeros((count, agent.mood_size(task)), np.float32)
        situation = Situation(observation, np.ones(count, bool), mood, jax.numpy.ones(()))  # type: ignore[arg-type]
        return agent.act(task, model, situation, jax.random.key(seed)).action

    def explain(model: Any, observation: Any) -> Any:
        return agent.explain(task, model, observation), agent.assess(task, model, observation)[1]

    decide, assess = (functools.partial(method, task) for method in (agent.decide, agent.assess))
    return jit(decide), jit(assess), jit(explain), jit(explore)


@dataclasses.dataclass(frozen=True)
class FixedPolicy:
    """The same action at every step."""

    action: Any

    def predict(self, observation: Any, *, deterministic: bool = True) -> tuple[Any, None]:
        """Takes a batch."""
        return np.full((len(observation), *np.shape(self.action)), self.action), None


class RandomPolicy:
    """Actions drawn uniformly from a batched action space, or from those that are allowed."""

    def __init__(self, space: gymnasium.Space[Any], seed: int) -> None:
        self.space = space
        space.seed(seed)

    def predict(
        self, observation: Any, *, deterministic: bool = True, action_masks: Any = None
    ) -> tuple[Any, None]:
        if action_masks is None or not isinstance(self.space, gymnasium.spaces.MultiDiscrete):
            return self.space.sample(), None
        draws = self.space.np_random.random(action_masks.shape)
        return self.space.start + (draws + action_masks).argmax(axis=-1), None
