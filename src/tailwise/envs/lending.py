"""One of a user's environments, made fit to stand in a batch."""

import numbers
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tailwise.envs.spaces import MASK_KEY
from tailwise.errors import InputError

MASK_METHOD = "action_masks"
"""sb3-contrib's way to give masks. The others are `MASK_KEY` in `info` or in a Dict observation."""
TESTED = "tailwise_failure"
"""The entry of `info` that holds the verdict of a user's failure function."""


class Lent(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Observations take their space's types, and `info` keeps only what Tailwise reads.

    Gymnasium would batch all of `info` in the type of the first value, which loses some values and
    refuses others. Closing is left to whoever made the environment.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], flags: tuple[str, ...], test: Any) -> None:
        super().__init__(env)
        self._flags, self._test, self._space = flags, test, env.observation_space
        self._masks = env.has_wrapper_attr(MASK_METHOD) and env.get_wrapper_attr(MASK_METHOD)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        result: Any = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError("the environment's reset must return (observation, info).")
        return _conformed(self._space, result[0]), self._mask(result[1])

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        try:
            observation, reward, terminated, truncated, info = result
            reward = reward if isinstance(reward, float) else float(np.asarray(reward).item())
        except (TypeError, ValueError):
            raise InputError(
                "the environment's step must return (observation, reward, terminated, truncated, "
                f"info), with one number as the reward. It gave {result!r:.80}."
            ) from None
        # Nothing follows a terminal state, and the environment may have no mask for it.
        kept = {} if terminated else self._mask(info)
        kept |= {key: bool(info[key]) for key in self._flags if key in info}
        if "speed" in info and isinstance(info["speed"], numbers.Real):
            kept["speed"] = float(info["speed"])
        if self._test:
            kept[TESTED] = bool(self._test(*result))
        return _conformed(self._space, observation), reward, terminated, truncated, kept

    def close(self) -> None:
        pass

    def _mask(self, info: dict[str, Any]) -> dict[str, Any]:
        mask = self._masks() if callable(self._masks) else info.get(MASK_KEY)
        return {} if mask is None else {MASK_KEY: np.asarray(mask) != 0}


def _conformed(space: Any, observation: Any) -> Any:
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        observation = np.asarray(observation, space.dtype)
        if observation.shape != space.shape:
            raise InputError(
                f"the environment gave an observation of shape {observation.shape}, where its "
                f"observation_space has {space.shape}."
            )
    elif isinstance(space, spaces.Dict):
        return {key: _conformed(inner, observation[key]) for key, inner in space.items()}
    elif isinstance(space, spaces.Tuple):
        return tuple(map(_conformed, space, observation))
    return observation
