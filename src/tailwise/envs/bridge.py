"""A native environment as a Gymnasium `Env` or `VectorEnv`, with NumPy in and out."""

import functools
import math
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from jaxtyping import Array

from tailwise.compiled import jit
from tailwise.envs.protocol import Environment, Outcome
from tailwise.errors import InputError


class Packing:
    """A tree of arrays as one vector of 32-bit words.

    Each array that crosses into or out of compiled code costs microseconds, as much as a whole
    step of a small batch.
    """

    def __init__(self, shapes: Any) -> None:
        leaves, self.tree = jax.tree.flatten(shapes)
        ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves]).tolist()
        self.fields = [
            (slice(end - math.prod(leaf.shape), end), leaf.shape, leaf.dtype, _word(leaf.dtype))
            for leaf, end in zip(leaves, ends, strict=True)
        ]

    def pack(self, tree: Any) -> Array:
        return jnp.concatenate(
            [
                leaf.astype(_word(leaf.dtype)).view(np.int32).ravel()
                for leaf in jax.tree.leaves(tree)
            ]
        )

    def unpack(self, words: Any) -> Any:
        """Works on NumPy and JAX arrays alike. NumPy's results are copies, which can be written."""
        return self.tree.unflatten(
            words[place].view(word).astype(dtype).reshape(shape)
            for place, shape, dtype, word in self.fields
        )


def _word(dtype: np.dtype[Any]) -> type:
    return {"f": np.float32, "u": np.uint32}.get(dtype.kind, np.int32)


class Held(NamedTuple):
    """What the bridge keeps between steps."""

    state: Any
    done: Array
    key: Array


class Seen(NamedTuple):
    observation: Any
    outcome: Outcome
    reached: Any


class Programs:
    """The compiled functions for one environment, batch size and autoreset mode."""

    def __init__(self, env: Environment[Any], count: int, mode: AutoresetMode) -> None:
        self.env, self.count, self.mode = env, count, mode
        seed = np.zeros(2, np.uint32)
        held, _ = jax.eval_shape(self._begin, seed)
        self.held = Packing(held)
        self.begin = jit(lambda seed: self._packed(*self._begin(seed)))
        self.restart = jit(lambda words, mask: self._packed(*self._restart(words, mask)))
        self.step = jit(self._step, donate_argnums=0)
        self.seen: Packing  # known once `step` has been traced

    def _packed(self, held: Held, observation: Array) -> tuple[Array, Array]:
        return self.held.pack(held), observation

    def _begin(self, seed: Array) -> tuple[Held, Array]:
        key, (reset_key,) = _split(seed, 1)
        state = self.env.reset(reset_key, self.count)
        return Held(state, jnp.zeros(self.count, bool), key), self.env.observe(state)

    def _restart(self, words: Array, mask: Array) -> tuple[Held, Array]:
        held = self.held.unpack(words)
        key, (restart_key,) = _split(held.key, 1)
        state = self.env.restart(held.state, mask, restart_key)
        return Held(state, held.done & ~mask, key), self.env.observe(state)

    def _step(self, words: Array, controls: Array) -> tuple[Array, Array]:
        """`controls` has a row of actions, then a row for each of the environment's inputs."""
        env, (state, was_done, key) = self.env, self.held.unpack(words)
        key, (advance_key, restart_key) = _split(key, 2)
        inputs = {
            name: row.astype(jnp.result_type(default))
            for (name, default), row in zip(env.inputs.items(), controls[1:], strict=True)
        }
        state, outcome = env.advance(state, controls[0].astype(jnp.int32), advance_key, **inputs)
        reached = None
        if self.mode is AutoresetMode.NEXT_STEP:
            state = env.restart(state, was_done, restart_key)
            outcome = jax.tree.map(lambda x: jnp.where(was_done, jnp.zeros_like(x), x), outcome)
        elif self.mode is AutoresetMode.SAME_STEP:
            reached = env.observe(state)
            state = env.restart(state, outcome.done, restart_key)
        seen = Seen(env.observe(state), outcome, reached)
        self.seen = Packing(seen)
        return self.held.pack(Held(state, outcome.done, key)), self.seen.pack(seen)


def _split(key_data: Array, count: int) -> tuple[Array, list[Array]]:
    kept, *keys = jax.random.split(
        jax.random.wrap_key_data(key_data, impl="threefry2x32"), count + 1
    )
    return jax.random.key_data(kept), keys


_programs = functools.lru_cache(maxsize=32)(Programs)


class _Batch:
    """A running batch of episodes."""

    def __init__(self, env: Environment[Any], count: int, mode: AutoresetMode) -> None:
        self.env, self.programs = env, _programs(env, count, mode)
        self.words: Array | None = None
        self.first_action = int(env.action_space.start)
        self.last_action = self.first_action + int(env.action_space.n) - 1

    def reset(self, random: np.random.Generator) -> np.ndarray:
        self.words, observation = self.programs.begin(
            random.integers(2**32, size=2, dtype=np.uint32)
        )
        return np.array(observation)

    def restart(self, mask: np.ndarray) -> np.ndarray:
        self.words, observation = self.programs.restart(self._started(), mask)
        return np.array(observation)

    def step(self, actions: Any, inputs: dict[str, Any]) -> Seen:
        controls = np.empty((1 + len(self.env.inputs), self.programs.count), np.float32)
        controls[0] = actions
        for row, name in enumerate(self.env.inputs, start=1):
            controls[row] = inputs[name]
        self.words, seen = self.programs.step(self._started(), controls)
        unpacked: Seen = self.programs.seen.unpack(np.asarray(seen))
        return unpacked

    def refuse_actions(self, given: Any, wanted: str) -> InputError:
        return InputError(
            f"pass {wanted} from {self.first_action} to {self.last_action}; got {given!r:.100}."
        )

    def info(self, outcome: Outcome) -> dict[str, Any]:
        return outcome.measures | ({"failure": outcome.failure} if self.env.can_fail else {})

    def render(self, indices: range) -> tuple[np.ndarray, ...]:
        state = self.programs.held.unpack(np.asarray(self._started())).state
        return tuple(self.env.render(state, index) for index in indices)

    def _started(self) -> Array:
        if self.words is None:
            raise gymnasium.error.ResetNeeded("Call reset before using the environment.")
        return self.words


def _metadata(env: Environment[Any], render_mode: str | None) -> dict[str, Any]:
    if render_mode not in (None, "rgb_array"):
        raise InputError(f"render_mode must be 'rgb_array' or None, got {render_mode!r}.")
    return {"render_modes": ["rgb_array"], "render_fps": env.steps_per_second}


class GymnasiumEnv(gymnasium.Env[np.ndarray, Any]):
    """One episode at a time. `info` holds `failure` and the environment's measures.

    `inputs` holds what the environment takes besides the action: on the road,
    `env.unwrapped.inputs["autopilot"] = True` hands over to the autopilot.
    """

    def __init__(self, env: Environment[Any], render_mode: str | None = None) -> None:
        self.metadata, self.render_mode = _metadata(env, render_mode), render_mode
        self.native, self.inputs = env, dict(env.inputs)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._batch = _Batch(env, 1, AutoresetMode.DISABLED)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self._batch.reset(self.np_random)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        if np.size(action) != 1 or action not in range(batch.first_action, batch.last_action + 1):
            raise batch.refuse_actions(action, "one whole number")
        observation, outcome, _ = batch.step(action, self.inputs)
        info = {name: value.item() for name, value in batch.info(outcome).items()}
        ends = outcome.terminated.item(), outcome.truncated.item()
        return observation[0], outcome.reward.item(), *ends, info

    def render(self) -> Any:
        return self._batch.render(range(1))[0] if self.render_mode else None


class GymnasiumVectorEnv(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """The compiled batch, in any of Gymnasium's autoreset modes.

    `inputs` is as in `GymnasiumEnv`; each may be one value, or an array with one for each episode.
    """

    def __init__(
        self,
        env: Environment[Any],
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, got {num_envs}.")
        mode = AutoresetMode(autoreset_mode)
        self.metadata = _metadata(env, render_mode) | {"autoreset_mode": mode}
        self.num_envs, self.render_mode = num_envs, render_mode
        self.native, self.inputs = env, dict(env.inputs)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)
        self._batch = _Batch(env, num_envs, mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            return self._batch.restart(np.asarray(options["reset_mask"], bool)), {}
        return self._batch.reset(self.np_random), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        batch, actions = self._batch, np.asarray(actions)
        if actions.shape != (self.num_envs,) or not np.all(
            (actions >= batch.first_action) & (actions <= batch.last_action) & (actions % 1 == 0)
        ):
            raise batch.refuse_actions(actions, f"{self.num_envs} whole numbers")
        observation, outcome, reached = batch.step(actions, self.inputs)
        info = _masked(batch.info(outcome), np.ones(self.num_envs, bool))
        done = np.asarray(outcome.done)
        if reached is not None and done.any():
            last = np.full(self.num_envs, None)
            for index in np.flatnonzero(done):
                last[index] = reached[index]
            final = {"final_obs": last, "final_info": _masked(batch.info(outcome), done)}
            info |= _masked(final, done)
        return observation, outcome.reward, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        return self._batch.render(range(self.num_envs)) if self.render_mode else None


def _masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium's vector info: beside each key, `_key` says which episodes it holds for."""
    return info | {f"_{name}": mask for name in info}
