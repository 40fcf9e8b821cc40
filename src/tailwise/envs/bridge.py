"""A native environment as a Gymnasium `Env` or `VectorEnv`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tailwise.envs.batch import Batch
from tailwise.envs.protocol import Environment
from tailwise.envs.spaces import MASK_KEY
from tailwise.errors import InputError, check_whole

MOST_ENVIRONMENTS = 2**20


class _Bridge:
    """`info` holds `failure`, any `action_mask`, and the environment's measures.

    `inputs` holds what the environment takes besides the action. On the road,
    `env.unwrapped.inputs["autopilot"] = True` hands over to the autopilot.
    """

    def __init__(
        self, env: Environment[Any], count: int, mode: AutoresetMode, render_mode: str | None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, got {render_mode!r}.")
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": env.steps_per_second}
        self.native, self.inputs, self.render_mode = env, dict(env.inputs), render_mode
        self.batch, self._space = Batch(env, count, mode), env.observation_space
        self._shape = env.spaces.parts[0].shape
        self._actions, self._width = env.action_space, env.spaces.actions.zeros().size
        self._controls = np.zeros((count, self._width + len(env.inputs)), np.float32)
        self._choices: frozenset[int] = frozenset()
        if isinstance(self._actions, gymnasium.spaces.Discrete):
            self._choices = frozenset((self._actions.start + np.arange(self._actions.n)).tolist())

    def _masks(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        allowed = self.native.allowed(observations)
        return {} if allowed is None else {MASK_KEY: np.asarray(allowed, np.int8)}

    def _checked(self, actions: np.ndarray) -> np.ndarray:
        """Continuous actions are clipped to their bounds."""
        count, space = len(self._controls), self._actions
        fits = actions.size == count * self._width
        if isinstance(space, gymnasium.spaces.Box):
            if fits and actions.dtype.kind in "iuf" and not np.isnan(actions).any():
                return actions.reshape(count, *space.shape).clip(space.low, space.high)
            wanted = f"numbers of shape {space.shape}"
        elif fits and self._choices.issuperset(actions.ravel().tolist()):
            return actions
        else:
            wanted = f"a whole number from {min(self._choices)} to {max(self._choices)}"
        raise InputError(
            f"pass {wanted} for each environment, {count} in all; got {actions!s:.80}."
        )

    def _step(self, actions: np.ndarray) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """The figures' names and values, and the observations, each with the batch first."""
        count = len(self._controls)
        self._controls[:, : self._width] = self._checked(actions).reshape(count, -1)
        for column, name in enumerate(self.native.inputs, start=self._width):
            self._controls[:, column] = self.inputs[name]
        table = self.batch.step(self._controls)
        names = self.batch.programs.figures
        observations = table[:, len(names) :].reshape(count, -1, *self._shape)
        return names, table[:, : len(names)], observations.astype(self._space.dtype)


class GymnasiumEnv(_Bridge, gymnasium.Env[Any, Any]):
    """One episode at a time."""

    def __init__(self, env: Environment[Any], render_mode: str | None = None) -> None:
        super().__init__(env, 1, AutoresetMode.DISABLED, render_mode)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observations = self.batch.reset(self.np_random).astype(self._space.dtype)
        return observations[0], {key: mask[0] for key, mask in self._masks(observations).items()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        names, figures, observations = self._step(np.asarray(action))
        reward, terminated, truncated, failure, *measures = figures[0].tolist()
        info = dict(zip(names[4:], measures, strict=True))
        if self.native.can_fail:
            info["failure"] = failure > 0
        info |= {key: mask[0] for key, mask in self._masks(observations[0]).items()}
        return observations[0, 0], reward, terminated > 0, truncated > 0, info

    def render(self) -> Any:
        return self.batch.render()[0] if self.render_mode else None


class GymnasiumVectorEnv(_Bridge, VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """The compiled batch, in any of Gymnasium's autoreset modes.

    Each of `inputs` may be one value, or an array with one for each episode.
    """

    def __init__(
        self,
        env: Environment[Any],
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        check_whole("num_envs", num_envs, 1, MOST_ENVIRONMENTS)
        num_envs = int(num_envs)
        super().__init__(env, num_envs, AutoresetMode(autoreset_mode), render_mode)
        self.metadata["autoreset_mode"] = AutoresetMode(autoreset_mode)
        self.num_envs = num_envs
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "reset_mask" in options:
            mask = np.asarray(options["reset_mask"], bool).reshape(self.num_envs)
            observations = self.batch.restart(mask)
        else:
            mask = np.ones(self.num_envs, bool)
            observations = self.batch.reset(self.np_random, (options or {}).get("conditions"))
        observations = observations.astype(self._space.dtype)
        return observations, _masked(self._masks(observations), mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        names, figures, observations = self._step(np.asarray(actions))
        reward, terminated, truncated, failure, *measures = figures.T.copy()
        reported = dict(zip(names[4:], measures, strict=True))
        if self.native.can_fail:
            reported["failure"] = failure > 0
        info = _masked(reported | self._masks(observations[:, 0]), np.ones(self.num_envs, bool))
        done = terminated + truncated > 0
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP and done.any():
            last = np.full(self.num_envs, None)
            for index in np.flatnonzero(done):
                last[index] = observations[index, 1]
            final = _masked(reported | self._masks(observations[:, 1]), done)
            info |= _masked({"final_obs": last, "final_info": final}, done)
        return np.ascontiguousarray(observations[:, 0]), reward, terminated > 0, truncated > 0, info

    def render(self) -> Any:
        return self.batch.render() if self.render_mode else None


def _masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium's vector info: beside each key, `_key` says which episodes it holds for."""
    return info | {f"_{name}": mask for name in info}
