"""Any Gymnasium vector environment as a stream of whole transitions, in any autoreset mode."""

from typing import Any, NamedTuple, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from tailwise.envs.failures import Failure, Stepped
from tailwise.envs.lending import MASK_METHOD, Lent
from tailwise.envs.spaces import MASK_KEY, Observation, Spaces, mask_within
from tailwise.errors import InputError


class Seen(NamedTuple):
    """Observations as the environments gave them, and their action masks if they have any."""

    observation: Any
    allowed: np.ndarray | None


class Moved(NamedTuple):
    step: Stepped
    failure: np.ndarray
    """NaN where the environment did not say."""
    real: np.ndarray
    """False where the step was only a next-step autoreset, and the action was ignored."""
    reached: Observation


class ForeignBatch:
    """Keeps a vector environment running. `seen` is always what to act on next."""

    def __init__(self, envs: VectorEnv[Any, Any, Any], failure: Failure) -> None:
        self.envs, self.failure, self.count = envs, failure, envs.num_envs
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._call = cast("Any", getattr(envs.unwrapped, "call", None))
        lent = isinstance(getattr(envs, "envs", [None])[0], Lent)  # those ask for themselves
        asks = self._call is not None and not lent
        self._asks_masks = asks and all(self._call("has_wrapper_attr", MASK_METHOD))
        space = envs.single_action_space
        self._choices = int(space.n) if isinstance(space, gymnasium.spaces.Discrete) else 0
        if self._asks_masks and self.mode is AutoresetMode.SAME_STEP:
            raise InputError(
                f"a same-step autoreset hides the last {MASK_METHOD}() of each episode. "
                f"Use another autoreset mode, or give the mask as info[{MASK_KEY!r}]."
            )

    def reset(self, seed: int, options: dict[str, Any] | None = None) -> None:
        """Begin an episode in every environment."""
        # EnvPool takes its seed when it is made, and warns of any other.
        seeded = "envpool" not in type(self.envs.unwrapped).__name__.lower()
        given = {"options": options} if options else {}
        observation, info = self.envs.reset(seed=seed if seeded else None, **given)
        if not isinstance(info, dict):
            raise InputError("`info` must be a dictionary. Leave out DictInfoToList.")
        if len(info.get("env_id", range(self.count))) != self.count:
            raise InputError(
                f"the vector environment must step all its {self.count} environments together. "
                "With EnvPool, leave out batch_size."
            )
        offered = mask_within(observation) is not None or self._asks_masks or MASK_KEY in info
        self.masked = offered and self._choices > 0
        self.seen = Seen(observation, self._masks(observation, info))
        self._ended = np.zeros(self.count, bool)

    def spaces(self) -> Spaces:
        """Known after a reset, which shows whether there are masks."""
        return Spaces.of_gymnasium(
            self.envs.single_observation_space, self.envs.single_action_space, masked=self.masked
        )

    def advance(self, action: Any) -> Stepped:
        """Step, and leave the episodes that end as the environments do."""
        observation, *outcome, info = self.envs.step(action)
        self.seen = Seen(observation, self._masks(observation, info))
        reward, terminated, truncated = map(np.asarray, outcome)
        return Stepped(observation, reward, terminated != 0, truncated != 0, info)

    def restart(self, done: np.ndarray) -> None:
        """Begin anew the episodes that have ended, unless the environments do it themselves."""
        if self.mode is AutoresetMode.DISABLED and done.any():
            observation, info = self.envs.reset(options={"reset_mask": done.copy()})
            masks, before = self._masks(observation, info), self.seen.allowed
            if masks is not None and before is not None:  # the others have no new `info`
                masks = np.where(done[:, None], masks, before)
            self.seen = Seen(observation, masks)

    def step(self, spaces: Spaces, action: Any) -> Moved:
        """Advance and restart, keeping the true last observation of each episode."""
        real = ~self._ended
        step = self.advance(action)
        done, reached = step.terminated | step.truncated, observed(spaces, self.seen)
        if self.mode is AutoresetMode.NEXT_STEP:
            self._ended = done
        elif self.mode is AutoresetMode.SAME_STEP and done.any():
            self._put_back_last(spaces, reached, step.info, done)
        self.restart(done)
        return Moved(step, self.failure(step), real, reached)

    def _put_back_last(
        self, spaces: Spaces, reached: Observation, info: dict[str, Any], done: np.ndarray
    ) -> None:
        if "final_obs" not in info:
            raise InputError("a same-step autoreset must leave the last observation in final_obs.")
        final_masks = info.get("final_info", {}).get(MASK_KEY)
        for index in np.flatnonzero(done):
            last = info["final_obs"][index]
            for part, values in zip(spaces.parts, reached.parts, strict=True):
                values[index] = part.pick(last)
            if reached.allowed is not None and mask_within(last) is not None:
                reached.allowed[index] = mask_within(last)
            elif reached.allowed is not None:
                has_mask = final_masks is not None and final_masks[index] is not None
                reached.allowed[index] = final_masks[index] if has_mask else True

    def _masks(self, observation: Any, info: dict[str, Any]) -> np.ndarray | None:
        """Where an `info` has no mask, every action is allowed."""
        if not self.masked:
            if self._choices and MASK_KEY in info:
                raise InputError(f"`step` gives info[{MASK_KEY!r}], so `reset` must give it too.")
            return None
        if mask_within(observation) is not None:
            return self._checked(mask_within(observation))
        if self._asks_masks:
            return self._checked(self._call(MASK_METHOD))
        masks = np.ones((self.count, self._choices), bool)
        if MASK_KEY in info:
            given = info.get(f"_{MASK_KEY}", slice(None))
            masks[given] = self._checked(np.asarray(info[MASK_KEY])[given].tolist())
        return masks

    def _checked(self, rows: Any) -> np.ndarray:
        masks, count = np.array(rows) != 0, self._choices
        if masks.shape[1:] != (count,):
            raise InputError(
                f"an action mask needs an entry for each of the {count} actions, "
                f"but it has shape {masks.shape[1:]}."
            )
        return masks


def observed(spaces: Spaces, seen: Seen) -> Observation:
    """A copy of a batch of observations, as an agent takes it."""
    parts = tuple(np.array(part.pick(seen.observation), part.dtype) for part in spaces.parts)
    return Observation(parts, np.array(seen.allowed) if spaces.masked else None)
