"""Gymnasium's spaces as data that a run can store, and observations as agents take them."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field

from tailwise.errors import InputError
from tailwise.settings import Settings

MASK_KEY = "action_mask"
SMALLEST_IMAGE = 8
"""Pixels along each side. A smaller grid is taken as plain numbers."""
Path = tuple[str | int, ...]


class Observation(NamedTuple):
    """A NumPy or JAX array for each of the task's `parts`, with the same leading axes."""

    parts: tuple[Any, ...]
    allowed: Any = None
    """Which actions may be taken, if the environment masks them."""


class Part(Settings):
    """One array of an observation, which `path` leads to through dictionaries and tuples."""

    path: Path
    kind: Literal["numbers", "image", "bits", "labels"]
    shape: tuple[int, ...]
    dtype: str
    """How it is kept: bytes stay bytes, and nothing takes more than four."""
    labels: tuple[tuple[int, int], ...] = ()
    """For each entry of a discrete part, its first value and the number of values."""

    @classmethod
    def of(cls, path: Path, space: Any) -> Self:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            labels = zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True)
            return cls(
                path=path,
                kind="labels",
                shape=np.shape(counts),
                dtype="int32",
                labels=tuple(labels),
            )
        if isinstance(space, spaces.MultiBinary):
            return cls(path=path, kind="bits", shape=space.shape, dtype="int8")
        if not isinstance(space, spaces.Box):
            raise InputError(
                f"cannot learn from observations in {space}. Use Box, Discrete, MultiDiscrete or "
                "MultiBinary, alone or within Dict and Tuple."
            )
        shape, dtype = space.shape, space.dtype.name if space.dtype.itemsize < 4 else "float32"
        has_plane = sum(side >= SMALLEST_IMAGE for side in shape) >= 2
        is_even = (
            has_plane
            and space.is_bounded()
            and all((x == x.flat[0]).all() for x in (space.low, space.high))
        )
        is_image = is_even and (len(shape) > 2 or dtype == "uint8")
        return cls(path=path, kind="image" if is_image else "numbers", shape=shape, dtype=dtype)

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        return functools.reduce(operator.getitem, self.path, observation)

    def is_sound(self, values: Any) -> Any:
        """Whether each entry is finite, or is one of the labels. Takes NumPy or JAX arrays."""
        if self.kind != "labels":
            return values.__array_namespace__().isfinite(values)
        first, count = np.array(self.labels).T.reshape(2, *self.shape)
        return (values >= first) & (values < first + count) & (values % 1 == 0)

    def __str__(self) -> str:
        values = f" in {[range(a, a + n) for a, n in self.labels]}" if self.labels else ""
        return f"{self.name} of shape {self.shape}{values}"


class Choices(Settings):
    """Discrete actions. Agents count them from 0."""

    kind: Literal["discrete"] = "discrete"
    size: int
    first: int = 0
    masked: bool = False

    def zeros(self, *shape: int) -> Any:
        return np.zeros(shape, np.int32)

    def to_env(self, action: Any) -> Any:
        return action.astype(np.int64 if isinstance(action, np.ndarray) else np.int32) + self.first

    def __str__(self) -> str:
        return str(spaces.Discrete(self.size, start=self.first))


class Controls(Settings):
    """Continuous actions. Agents give a flat vector between -1 and 1."""

    kind: Literal["continuous"] = "continuous"
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def zeros(self, *shape: int) -> Any:
        return np.zeros((*shape, self.size), np.float32)

    def to_env(self, action: Any) -> Any:
        """Takes NumPy or JAX arrays.

        >>> Controls(shape=(1,), low=(2,), high=(10,), dtype="float32").to_env(np.zeros(1))
        array([6.], dtype=float32)
        """
        low, high = np.array(self.low, self.dtype), np.array(self.high, self.dtype)
        scaled = (low * ((1 - action) / 2) + high * ((1 + action) / 2)).clip(low, high)
        dtype = self.dtype if isinstance(action, np.ndarray) else np.float32
        return scaled.astype(dtype).reshape(*action.shape[:-1], *self.shape)

    def __str__(self) -> str:
        return f"a Box from {list(self.low)} to {list(self.high)}"


class Spaces(Settings):
    """What an environment shows, and what it accepts."""

    parts: tuple[Part, ...]
    actions: Annotated[Choices | Controls, Field(discriminator="kind")]

    @staticmethod
    def of_gymnasium(observations: Any, actions: Any, *, masked: bool = False) -> "Spaces":
        """Refuses what cannot be learned. An `action_mask` entry of a Dict makes it `masked`."""
        masked |= isinstance(observations, spaces.Dict) and MASK_KEY in observations.spaces
        parts = tuple(_parts((), observations))
        if not parts:
            raise InputError("the observation space is empty, so there is nothing to learn from.")
        return Spaces(parts=parts, actions=_actions(actions, masked))

    @property
    def masked(self) -> bool:
        return isinstance(self.actions, Choices) and self.actions.masked

    def blank(self, *shape: int) -> Observation:
        """Observations of zeros, with these leading axes."""
        parts = tuple(np.zeros((*shape, *part.shape), part.dtype) for part in self.parts)
        if self.masked:
            return Observation(parts, np.ones((*shape, self.actions.size), bool))
        return Observation(parts)

    def nested(self, values: Any) -> Any:
        """A value for each part, in the dictionaries and tuples that the environment uses."""
        return _nested([(part.path, v) for part, v in zip(self.parts, values, strict=True)])

    def matches(self, other: "Spaces") -> bool:
        """Whether a policy for one can act in the other."""
        ours, theirs = (
            (
                [(part.path, part.kind, part.shape, part.labels) for part in side.parts],
                str(side.actions),
            )
            for side in (self, other)
        )
        return ours == theirs

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.parts))} and actions in {self.actions}"


def mask_within(observation: Any) -> Any:
    """The action mask that a Dict observation carries, or `None`."""
    return observation.get(MASK_KEY) if isinstance(observation, dict) else None


def _parts(path: Path, space: Any) -> Iterator[Part]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _parts((*path, key), space[key])
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space):
            yield from _parts((*path, index), inner)
    else:
        yield Part.of(path, space)


def _nested(entries: list[tuple[Path, Any]]) -> Any:
    if not entries[0][0]:
        return entries[0][1]
    inner = {
        key: _nested([(path[1:], value) for path, value in entries if path[0] == key])
        for key in dict.fromkeys(path[0] for path, _ in entries)
    }
    return tuple(inner.values()) if list(inner) == list(range(len(inner))) else inner


def _actions(space: Any, masked: bool) -> Choices | Controls:
    if isinstance(space, spaces.Discrete):
        return Choices(size=int(space.n), first=int(space.start), masked=masked)
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        raise InputError(
            f"cannot act in {space}. Use Discrete actions or a Box of floats; "
            "gymnasium.wrappers.TransformAction can map one of those to yours."
        )
    if not space.is_bounded():
        raise InputError(
            f"cannot act in {space}, whose bounds are not finite. Give the Box finite bounds; "
            "gymnasium.wrappers.TransformAction can replace the space."
        )
    low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
    return Controls(shape=space.shape, low=low, high=high, dtype=space.dtype.name)
