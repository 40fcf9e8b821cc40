"""Training, round after round: what the loops over native and Gymnasium environments share."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jaxtyping import Array, Float, Int

from tailwise.agents.protocol import Agent, Task, Transitions
from tailwise.compiled import jit, jit_once
from tailwise.errors import InputError
from tailwise.runs.ledger import Ledger

USABLE_MEMORY = 0.8
"""The share of the free memory that the state may take."""


class World(NamedTuple):
    """All that playing a round changes."""

    episodes: Any
    """Those in progress, if the environment is native."""
    memory: Any
    ledger: Ledger
    rounds: Int[Array, ""]
    key_data: Array


class TrainingState(NamedTuple):
    """Everything that the rest of training depends on."""

    world: World
    model: Any
    batch: Any
    """The batch that an agent which overlaps has yet to learn from, on a native environment."""
    losses: Float[Array, " 2"]
    """The sum and the count of the losses since the last row of metrics."""


class Loop(ABC):
    """Advances training by any number of rounds. How they are split changes no result."""

    can_fail: bool
    """Whether the environment has said anything of failures."""
    rescued: TrainingState | None = None
    """The state after the last whole round, if an environment has raised an error."""

    def __init__(self, agent: Agent[Any, Any, Any], task: Task) -> None:
        self.agent, self.task = agent, task
        self.start = jit_once(self._start)

    @functools.cached_property
    def shapes(self) -> TrainingState:
        """The state's shapes and types, with no memory behind them."""
        shapes: TrainingState = self.start.eval_shape(jax.eval_shape(jax.random.key, 0))
        return shapes

    def refuse_if_too_large(self) -> None:
        state = self.shapes
        batch = self._batch_shapes(state) if state.batch is None else state.batch
        # A batch exists twice over, and the activations behind it take more.
        needed = _bytes(state.world) + 2 * _bytes(state.model) + 4 * _bytes(batch)
        free = psutil.virtual_memory().available
        if needed > USABLE_MEMORY * free:
            raise InputError(
                f"these settings need about {needed / 1e9:,.1f} GB of memory, and this machine has "
                f"{free / 1e9:.1f} GB free. Choose a smaller replay_size, batch or network."
            )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Compile in the background, and hold the second thread, for calls of `advance`."""
        with ThreadPoolExecutor(2, "tailwise") as self._threads:
            self._compile(self.shapes)
            yield

    def advance(self, state: TrainingState, rounds: int) -> TrainingState:
        """Train for more rounds. The state passed in is used up."""
        done = int(state.world.rounds)
        end = done + rounds
        while done < end:
            replan_at = self.agent.next_replan(self.task, done)
            until = min(end, replan_at or end)
            state, done = self._advance(state, until - done), until
            if done == replan_at:
                random = np.random.default_rng(np.asarray(state.world.key_data))
                model = self.agent.replan(self.task, state.model, state.world.memory, random)
                model = jax.tree.map(lambda x, to: np.array(x, to.dtype), model, self.shapes.model)
                if done == end:  # otherwise the next rounds take it in, at less cost
                    model = jax.device_put(model, may_alias=False)
                state = state._replace(model=model)
        return state

    @abstractmethod
    def _advance(self, state: TrainingState, rounds: int) -> TrainingState: ...

    @abstractmethod
    def _compile(self, state: TrainingState) -> None: ...

    def _compiling(
        self, function: Callable[..., Any], *arguments: Any, donate: tuple[int, ...] = ()
    ) -> Future[Any]:
        return self._threads.submit(jit(function, donate_argnums=donate).lower(*arguments).compile)

    def _start(self, key: Array) -> TrainingState:
        env_key, agent_key, key = jax.random.split(key, 3)
        model, memory = self.agent.init(self.task, agent_key)
        ledger = Ledger.empty(self.task, self.agent.environments)
        world = World(None, memory, ledger, jnp.zeros((), jnp.int32), jax.random.key_data(key))
        return self._begun(TrainingState(world, model, None, jnp.zeros(2, jnp.float32)), env_key)

    def _begun(self, state: TrainingState, key: Array) -> TrainingState:
        """The first state, with what this kind of loop adds to it."""
        return state

    def _transition_shapes(self, *axes: int) -> Transitions:
        seen, action = self.task.blank(), self.task.actions.zeros()
        others = {"observation": seen, "action": action, "reward": np.float32(0), "reached": seen}
        one = Transitions._make(others.get(name, np.False_) for name in Transitions._fields)
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*axes, *x.shape), x.dtype), one)

    def _batch_shapes(self, state: TrainingState) -> Any:
        def remembered(world: World, model: Any, transitions: Transitions) -> Any:
            key = jax.random.wrap_key_data(world.key_data)
            return self.agent.remember(self.task, model, world.memory, transitions, key)[1]

        round_ = self._transition_shapes(self.agent.round_length, self.agent.environments)
        return jax.eval_shape(remembered, state.world, state.model, round_)

    def _keys(self, world: World, count: int) -> Array:
        return jax.random.split(jax.random.wrap_key_data(world.key_data), count)

    def _progress(self, rounds: Array) -> Array:
        return rounds * (self.agent.round_steps / self.task.steps)

    def _take_in(
        self, world: World, model: Any, transitions: Transitions, keys: Array, accounted_for: Array
    ) -> tuple[World, Any]:
        """Book a round, and have the agent remember it. The first of `keys` is kept."""
        memory, batch = self.agent.remember(self.task, model, world.memory, transitions, keys[1])
        before = world.rounds * self.agent.round_steps
        ledger = world.ledger.after(self.task, transitions, before, accounted_for)
        return World(
            world.episodes, memory, ledger, world.rounds + 1, jax.random.key_data(keys[0])
        ), batch

    def _learn(self, model: Any, batch: Any, losses: Array) -> tuple[Any, Array]:
        model, loss = self.agent.update(self.task, model, batch)
        return model, losses + jnp.where(jnp.isnan(loss), 0, jnp.stack([loss, 1]))


def _bytes(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
