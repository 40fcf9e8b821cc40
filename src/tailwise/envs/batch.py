"""A running batch of episodes, driven from the host with NumPy arrays.

Each array that crosses into or out of compiled code costs microseconds, as much as a whole step of
a small batch. So the state crosses as one vector of words, and a step's results as one table.
"""

import functools
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from jaxtyping import Array, Float

from tailwise.compiled import Packing, jit, one_kernel, thread_count
from tailwise.envs.protocol import Environment
from tailwise.settings import nest

SMALLEST_SHARD, LARGEST_SHARD = 128, 256
"""On a CPU a batch is stepped in shards, which fit the cache and can go to different cores."""


class Held(NamedTuple):
    """What a shard keeps between steps."""

    state: Any
    done: Array
    key_data: Array

    def with_keys(self, count: int) -> tuple["Held", list[Array]]:
        kept, *keys = jax.random.split(jax.random.wrap_key_data(self.key_data), count + 1)
        return self._replace(key_data=jax.random.key_data(kept)), keys


class Programs:
    """The compiled functions for one environment, shard size and autoreset mode.

    `conditions` names the values that each episode is given at its beginning.
    """

    def __init__(
        self, env: Environment[Any], count: int, mode: AutoresetMode, conditions: tuple[str, ...]
    ) -> None:
        self.env, self.count, self.mode, self.conditions = env, count, mode, conditions
        self.begin, self.restart = jit(self._begin), jit(self._restart)
        self.step = jit(self._step, donate_argnums=0)
        self.figures: tuple[str, ...] = ()
        """The names of the table's first columns, known once `step` has been traced."""

    def unpack(self, words: Any) -> Held:
        """Works on NumPy and JAX arrays alike."""
        return self._packing.unpack([words])

    @functools.cached_property
    def _packing(self) -> Packing:
        given = np.zeros(2, np.uint32), np.zeros((self.count, len(self.conditions)), np.float32)
        return Packing(self._first.eval_shape(*given), largest=math.inf)

    def _pack(self, held: Held) -> Array:
        return self._packing.pack(held)[0]

    @functools.cached_property
    def _first(self) -> Any:
        @jax.jit  # so that it is traced once, for its shapes and for `begin`
        def first(seed: Array, values: Float[Array, "batch condition"]) -> Held:
            first_key, key = jax.random.split(jax.random.fold_in(jax.random.key(seed[0]), seed[1]))
            conditions = nest(dict(zip(self.conditions, values.T, strict=True)))
            given = (conditions,) if conditions else ()
            state = self.env.reset(first_key, self.count, *given)
            return Held(state, jnp.zeros(self.count, bool), jax.random.key_data(key))

        return first

    def _begin(self, seed: Array, values: Array) -> tuple[Array, Array]:
        held = self._first(seed, values)
        return self._pack(held), self.env.observe(held.state)

    def _restart(self, words: Array, mask: Array) -> tuple[Array, Array]:
        held, (key,) = self.unpack(words).with_keys(1)
        state = self.env.restart(held.state, mask, key)
        held = held._replace(state=state, done=held.done & ~mask)
        return self._pack(held), self.env.observe(state)

    def _step(self, words: Array, controls: Float[Array, "batch control"]) -> tuple[Array, Array]:
        words, figures, shown = one_kernel(self._move)(words, controls)
        observations = [self.env.observe(state).reshape(self.count, -1) for state in shown]
        return words, jnp.hstack([figures, *observations], dtype=jnp.float32)

    def _move(self, words: Array, controls: Array) -> tuple[Array, Array, list[Any]]:
        """The new words, the outcome's figures, and the states that are to be observed."""
        env, (held, (advance_key, restart_key)) = self.env, self.unpack(words).with_keys(2)
        actions = env.spaces.actions
        action, others = jnp.split(controls, [controls.shape[1] - len(env.inputs)], axis=1)
        like = actions.to_env(jnp.asarray(actions.zeros(self.count)))
        action = action.reshape(like.shape).astype(like.dtype)
        inputs = {
            name: given.astype(jnp.result_type(default))
            for (name, default), given in zip(env.inputs.items(), others.T, strict=True)
        }
        state, outcome = env.advance(held.state, action, advance_key, **inputs)
        reached = []
        if self.mode is AutoresetMode.NEXT_STEP:
            state = env.restart(state, held.done, restart_key)
            outcome = jax.tree.map(lambda x: jnp.where(held.done, jnp.zeros_like(x), x), outcome)
        elif self.mode is AutoresetMode.SAME_STEP:
            reached = [state]
            state = env.restart(state, outcome.done, restart_key)
        self.figures = tuple(outcome.figures())
        figures = jnp.stack(list(outcome.figures().values()), axis=1, dtype=jnp.float32)
        return self._pack(held._replace(state=state, done=outcome.done)), figures, [state, *reached]


_programs = functools.lru_cache(maxsize=32)(Programs)


class Batch:
    """The shards depend on the batch's size alone, so results do not depend on the cores."""

    def __init__(self, env: Environment[Any], count: int, mode: AutoresetMode) -> None:
        shards = max(math.ceil(count / LARGEST_SHARD), 2)
        if count < 2 * SMALLEST_SHARD or jax.default_backend() != "cpu":
            shards = 1
        self.env, self.count, self.shards = env, count, shards
        self.shard_size, self._mode = math.ceil(count / shards), mode
        self._nominal = self._under({})
        self.programs = self._nominal[0]
        self._words: list[Array] = []
        self._cores = min(thread_count(), shards)
        self._helpers = ThreadPoolExecutor(max(self._cores - 1, 1), "tailwise")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle takes the episodes along, and makes its own programs and threads."""
        words = [np.array(shard) for shard in self._words]
        return Batch, (self.env, self.count, self._mode), (words, self.programs.conditions)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._words, conditions = state
        self.programs = _programs(self.env.dynamics, self.shard_size, self._mode, conditions)

    def reset(
        self, random: np.random.Generator, conditions: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """The first observations. On a road, each episode can be given its own `conditions`."""
        self.programs, values = self._under(conditions) if conditions else self._nominal
        seeds = random.integers(2**32, size=(self.shards, 2), dtype=np.uint32)
        begun = map(self.programs.begin, seeds, values)
        self._words, observations = map(list, zip(*begun, strict=True))
        return np.concatenate(observations)[: self.count]

    def restart(self, mask: np.ndarray) -> np.ndarray:
        """The observations, after beginning the marked episodes anew."""
        return self._run(self.programs.restart, mask)

    def step(self, controls: Float[np.ndarray, "batch control"]) -> np.ndarray:
        """Takes the flattened action, then the environment's inputs.

        Gives a row for each episode: `programs.figures`, the flattened observation, and after a
        same-step autoreset the one that the action led to.
        """
        return self._run(self.programs.step, controls)

    def render(self) -> tuple[np.ndarray, ...]:
        states = [self.programs.unpack(np.asarray(words)).state for words in self._started()]
        places = (divmod(index, self.shard_size) for index in range(self.count))
        return tuple(self.env.render(states[shard], index) for shard, index in places)

    def upcoming(self, index: int) -> tuple[Any, Array, int]:
        """The state of an episode's shard, the key of its next `advance`, and its place there."""
        shard, place = divmod(index, self.shard_size)
        held = self.programs.unpack(np.array(self._started()[shard]))
        return held.state, held.with_keys(2)[1][0], place

    def _under(self, changes: Mapping[str, np.ndarray]) -> tuple[Programs, np.ndarray]:
        """The programs for these conditions, and their values as (shard, episode, condition)."""
        knows_its_own = self.env.dynamics is self.env and not changes
        given = {} if knows_its_own else self.env.condition_values(changes)
        each = [np.broadcast_to(value, self.count) for value in given.values()]
        values = np.array(each, np.float32).reshape(-1, self.count).T
        programs = _programs(self.env.dynamics, self.shard_size, self._mode, tuple(given))
        return programs, np.resize(values, (self.shards, self.shard_size, len(given)))

    def _run(self, program: Any, given: np.ndarray) -> np.ndarray:
        words = self._started()
        if self.shards == 1:
            words[0], result = program(words[0], given)
            return np.array(result)
        pieces = np.resize(given, (self.shards, self.shard_size, *given.shape[1:]))
        results: list[Any] = [None] * self.shards

        def run_share(core: int) -> None:
            for shard in range(core, self.shards, self._cores):
                words[shard], result = program(words[shard], pieces[shard])
                results[shard] = np.asarray(result)

        if not self.programs.figures:  # compile once, and not in every thread
            program.lower(words[0], pieces[0]).compile()
        others = [self._helpers.submit(run_share, core) for core in range(1, self._cores)]
        run_share(0)
        for other in others:
            other.result()
        return np.concatenate(results)[: self.count]

    def _started(self) -> list[Array]:
        if not self._words:
            raise gymnasium.error.ResetNeeded("Call reset before using the environment.")
        return self._words
