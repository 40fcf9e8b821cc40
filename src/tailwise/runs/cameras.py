"""Pictures of one episode at even moments of true time, from either kind of environment."""

import functools
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tailwise.compiled import jit_once
from tailwise.driving.road import Action, Driving
from tailwise.envs.failures import Stepped
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.protocol import Environment
from tailwise.envs.sketch import Picture
from tailwise.errors import InputError
from tailwise.runs.taping import Tape

SMOOTH_RATE, HIGHEST_RATE = 25, 30
"""Pictures a second: what is aimed for between steps, and the rate above which some are dropped."""
ROAD_ACTIONS = {(): tuple(action.name.lower() for action in Action), (2,): ("throttle", "steering")}
"""By the shape of an action."""
Negative = Callable[[], Picture]
"""A picture that takes little room until it is called for."""


def compressed(picture: Picture) -> Negative:
    pixels, shape = zlib.compress(picture.tobytes(), 1), picture.shape
    return lambda: np.frombuffer(zlib.decompress(pixels), np.uint8).reshape(shape)


class Camera(ABC):
    """Follows the episode at `place` in a batch."""

    batch: ForeignBatch
    place: int = 0
    steps_per_second: float
    moments: int = 1
    """Pictures in each step."""
    action_names: tuple[str, ...] = ()
    """Empty where the environment has none."""

    @property
    def stride(self) -> int:
        """One picture in so many is kept."""
        return math.ceil(self.steps_per_second * self.moments / HIGHEST_RATE)

    @property
    def rate(self) -> float:
        """Pictures that are kept of each second."""
        return self.steps_per_second * self.moments / self.stride

    @abstractmethod
    def begin(self, tape: Tape) -> None: ...

    @abstractmethod
    def picture(self) -> Picture:
        """The episode as it stands."""

    @abstractmethod
    def step(
        self, action: Any, inputs: dict[str, Any], *, filmed: bool
    ) -> tuple[Stepped, list[Negative]]:
        """Take a step. If it is `filmed`, give its `moments`, from its start."""


class NativeCamera(Camera):
    """An episode's chance comes from its place, so the whole of the searched batch plays again."""

    _envs: Any

    def __init__(self, batch: ForeignBatch) -> None:
        self.batch, self._envs = batch, batch.envs
        self._env: Environment[Any] = self._envs.native
        self.steps_per_second = self._env.steps_per_second
        if type(self._env).during is not Environment.during:
            self.moments = max(round(SMOOTH_RATE / self.steps_per_second), 1)
        if isinstance(self._env, Driving):
            self.action_names = ROAD_ACTIONS.get(self._env.action_space.shape or (), ())
        batch.reset(0)
        self.picture()  # refused now, if it cannot be rendered, and not after a search

    def begin(self, tape: Tape) -> None:
        self.place = tape.place
        self.batch.reset(tape.seed)

    def picture(self) -> Picture:
        state, _, place = self._envs.batch.upcoming(self.place)
        return self._env.render(state, place)

    def step(
        self, action: Any, inputs: dict[str, Any], *, filmed: bool
    ) -> tuple[Stepped, list[Negative]]:
        pictures = self._during(action, inputs) if filmed else []
        self._envs.inputs = inputs
        return self.batch.advance(_repeated(action, self.batch.count)), pictures

    def _during(self, action: Any, inputs: dict[str, Any]) -> list[Negative]:
        if self.moments == 1:
            return [compressed(self.picture())]
        state, key, place = self._envs.batch.upcoming(self.place)
        size, is_road = self._envs.batch.shard_size, isinstance(self._env, Driving)
        if is_road:  # its physics has no chance, so the episode can move without its batch
            state, place, size = jax.tree.map(lambda x: x[..., [place]], state), 0, 1
        action, inputs = jax.tree.map(lambda x: _repeated(x, size), (action, inputs))
        states = jax.device_get(_during(self._env, self.moments)(state, action, key, **inputs))
        if states is None:
            return [compressed(self.picture())] * self.moments

        def render(at: int) -> Picture:
            return self._env.render(jax.tree.map(lambda x: x[at], states), place)

        return [
            functools.partial(render, at) if is_road else compressed(render(at))
            for at in range(self.moments)
        ]


class ForeignCamera(Camera):
    """Takes a batch of one environment, made to render. `SyncVectorEnv` seeds each by its place."""

    def __init__(self, batch: ForeignBatch) -> None:
        self.batch, self._env = batch, batch.envs.envs[0]  # type: ignore[attr-defined]
        self.steps_per_second = self._env.metadata.get("render_fps") or HIGHEST_RATE
        self._between: list[Negative] | None = None
        batch.reset(0)
        self.picture()
        inner = self._env.unwrapped
        if hasattr(inner, "set_record_video_wrapper"):
            # highway-env states twice its true rate, and shows its physics steps to a recorder.
            self.steps_per_second = inner.config["policy_frequency"]
            self.moments = max(int(inner.config["simulation_frequency"] / self.steps_per_second), 1)
            inner.set_record_video_wrapper(self)
            names = getattr(inner.action_type, "actions", {}).values()
            self.action_names = tuple(name.removeprefix("LANE_").lower() for name in names)

    def begin(self, tape: Tape) -> None:
        self.batch.reset(tape.seed + tape.place)

    def picture(self) -> Picture:
        try:
            picture: Any = self._env.render() if self._env.render_mode == "rgb_array" else None
        except Exception as error:  # such as a missing drawing package
            raise InputError(f"the environment cannot be rendered: {error!r}") from error
        if np.ndim(picture) != 3 or np.shape(picture)[2] not in (3, 4):
            raise InputError(
                "the environment gives no pictures. It needs render_mode='rgb_array', and then "
                "an array of shape (height, width, 3) from `render`."
            )
        return np.array(np.asarray(picture)[..., :3], np.uint8, order="C")

    def step(
        self, action: Any, inputs: dict[str, Any], *, filmed: bool
    ) -> tuple[Stepped, list[Negative]]:
        self._between = pictures = [compressed(self.picture())] if filmed else []
        step = self.batch.advance(_repeated(action, 1))
        return step, (pictures + pictures[-1:] * self.moments)[: self.moments]

    def _capture_frame(self) -> None:
        """highway-env calls this between its physics steps."""
        if self._between:
            self._between.append(compressed(self.picture()))


def _repeated(value: Any, count: int) -> np.ndarray:
    return np.repeat(np.asarray(value)[None], count, axis=0)


@functools.lru_cache(maxsize=8)
def _during(env: Environment[Any], count: int) -> Any:
    return jit_once(functools.partial(env.during, count=count))
