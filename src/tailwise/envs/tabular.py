"""Any tabular MDP as an environment."""

import dataclasses
import functools
import os
from abc import abstractmethod
from typing import Annotated, Any, Self

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field, ValidationInfo, field_validator, model_validator

from tailwise.envs import sketch
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.envs.protocol import LARGEST_REWARD
from tailwise.envs.spaces import Spaces
from tailwise.errors import InputError, suggestion
from tailwise.planning import MDP, Labels, from_outcomes, read_mdp, stack, weighted
from tailwise.planning.limits import check_size
from tailwise.planning.policy import start_index
from tailwise.risk import arrays
from tailwise.settings import SettingError, Settings

MOST_OUTCOMES = 200_000
"""A run stores them among its settings."""
Row = tuple[int, int, int, float, float]
"""An outcome: state, action, next state, probability and reward."""
Label = Annotated[str, Field(coerce_numbers_to_str=True)]


def from_rows(rows: Any, labels: Labels | None = None) -> MDP:
    state, action, next_state, probability, reward = zip(*rows, strict=True)
    return from_outcomes(state, action, next_state, probability, reward, labels=labels)


class TabularEnvironment(EpisodicEnvironment):
    """Plays `mdp`, which the solvers of `tailwise.planning` take as it is.

    Observations and actions are indices into its labels. An episode terminates in a state that
    offers no action. Other states' actions are masked; one that is taken though it is not on offer
    has the effect of the first that is.
    """

    @abstractmethod
    def build(self) -> MDP: ...

    @functools.cached_property
    def mdp(self) -> MDP:
        return self.build()

    @property
    def first_state(self) -> int:
        return 0

    @property
    def failing_states(self) -> list[int]:
        """The terminal states that count as failures."""
        return []

    @property
    def observation_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(self.mdp.states)

    @property
    def action_space(self) -> gymnasium.spaces.Discrete:
        return gymnasium.spaces.Discrete(self.mdp.actions)

    @property
    def reward_range(self) -> tuple[float, float]:
        paid = self.mdp.listing().reward
        return float(paid.min()), float(paid.max())

    @property
    def spaces(self) -> Spaces:
        masked = self._masks.table is not None
        return Spaces.of_gymnasium(self.observation_space, self.action_space, masked=masked)

    @property
    def steps_per_second(self) -> int:
        return 5

    def allowed(self, observation: Any) -> Any:
        table = self._masks.table
        return None if table is None else arrays.namespace(observation).asarray(table)[observation]

    def begin(self, key: Array) -> Array:
        return jnp.int32(self.first_state)

    def move(self, state: Array, action: Array, key: Array) -> Move:
        mdp, outcomes = self.mdp, self.mdp.outcomes
        taken = np.where(mdp.allowed, np.arange(mdp.actions), mdp.allowed.argmax(axis=1)[:, None])
        rows = np.arange(mdp.states)[:, None] * mdp.actions + taken
        low, high = (
            jnp.asarray(ends[rows], jnp.int32)[state, action]
            for ends in (outcomes.first, outcomes.first[1:] - 1)
        )
        # Each row's probabilities total 1, so its own running sum is the whole's less its index.
        reach = jnp.asarray(outcomes.probability.cumsum() - outcomes.rows, jnp.float32)
        draw = jax.random.uniform(key, (), jnp.float32)
        for _ in range(int(np.diff(outcomes.first).max() - 1).bit_length()):
            middle = (low + high) // 2
            beyond = (draw >= reach[middle]) & (middle < high)
            low, high = jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)
        to = outcomes.next_state
        columns = to, outcomes.reward, mdp.terminal[to], np.isin(to, self.failing_states)
        return Move(*(jnp.asarray(column)[low] for column in columns))

    def render(self, state: Episodes, index: int = 0) -> sketch.Picture:
        """The states in rows, with the terminal ones in amber."""
        count, now = self.mdp.states, int(state.states[index])
        across = max(min(count, 10), int(np.ceil(np.sqrt(2 * count))))
        drawing = sketch.Sketch(-1 - -(-count // across) * 1j, across + 1j)
        for place, ends in enumerate(self.mdp.terminal):
            colour = sketch.BLUE if place == now else sketch.AMBER if ends else sketch.FAINT
            drawing.disc(complex(place % across, -(place // across)), 0.35, colour)
        return drawing.picture()

    @functools.cached_property
    def _masks(self) -> "_Masks":
        table = self.mdp.allowed | self.mdp.terminal[:, None]
        return _Masks(None if table.all() else table)


@dataclasses.dataclass(frozen=True, eq=False)
class _Masks:
    """Settings are compared along with what they cache, which a bare array would not allow."""

    table: np.ndarray | None


class OutcomeTable(Settings):
    """An MDP or a set of them as plain data, so that a run does not depend on a file."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    models: tuple[str, ...]
    weights: tuple[float, ...]
    outcomes: Annotated[
        tuple[tuple[int, int, int, float, float, int], ...], Field(min_length=1, repr=False)
    ]
    """Each a `Row`, and then its model."""

    @classmethod
    def read(cls, given: Any, encoding: str | None = None) -> Any:
        """The table of a file, an MDP or a list of them. Anything else is left for validation."""
        if isinstance(given, str | os.PathLike):
            given = read_mdp(os.fspath(given), encoding=encoding)
        if isinstance(given, list | tuple) and all(isinstance(each, MDP) for each in given):
            given = stack(given)
        return cls.of(given) if isinstance(given, MDP) else given

    @classmethod
    def of(cls, mdp: MDP) -> Self:
        listing = mdp.listing()
        mend = "Solve a model this large with `tailwise solve`."
        check_size("the number of outcomes", len(listing.reward), MOST_OUTCOMES, mend)
        if np.abs(listing.reward).max(initial=0) > LARGEST_REWARD:
            raise InputError(f"a reward is over {LARGEST_REWARD:g} in size. Use a larger unit.")
        outcomes = tuple(zip(*(column.tolist() for column in listing), strict=True))
        return cls(**mdp.labels._asdict(), weights=tuple(mdp.masses), outcomes=outcomes)

    def to_mdp(self) -> MDP:
        """A set, even if of one model."""
        *columns, model = zip(*self.outcomes, strict=True)
        labels = Labels(self.states, self.actions, self.models or ("0",))
        return weighted(from_outcomes(*columns, model=model, labels=labels), self.weights)


def _river_swim(last: int = 5) -> MDP:
    """Drifting down pays a little at the mouth. Swimming up is slow, and pays at the source."""
    rows: list[Row] = [(0, 1, 0, 0.7, 0), (0, 1, 1, 0.3, 0)]
    rows += [(last, 1, last - 1, 0.7, 0), (last, 1, last, 0.3, 10_000)]
    rows += [(state, 0, max(state - 1, 0), 1, 5 * (state == 0)) for state in range(last + 1)]
    for state in range(1, last):
        rows += [(state, 1, state + way, p, 0) for way, p in ((-1, 0.1), (0, 0.6), (1, 0.3))]
    return from_rows(rows)


class MDPEnvironment(TabularEnvironment):
    """Your own MDP.

    >>> from tailwise.planning import from_arrays
    >>> stay_or_cash_in = from_arrays([[[1, 0], [0, 1]], [[0, 0], [0, 0]]], [[1, 5], [0, 0]])
    >>> MDPEnvironment(table=stay_or_cash_in).reward_range
    (1.0, 5.0)
    """

    encoding: str | None = None
    """That of the file."""
    model: Label | None = None
    """The label of the one to play, in a set of models."""
    table: OutcomeTable = Field(default_factory=lambda: OutcomeTable.of(_river_swim()))
    """An `MDP`, or the path of a file that `read_mdp` reads. By default, RiverSwim."""
    start: Label | None = None
    """The label of the state in which episodes begin. By default, the first that has an action."""

    @field_validator("table", mode="before")
    @classmethod
    def _read(cls, given: Any, info: ValidationInfo) -> Any:
        try:
            return OutcomeTable.read(given, info.data.get("encoding"))
        except InputError as error:
            raise InputError(str(error).replace("--encoding ", "--set env.encoding=")) from None

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        names = self.table.models
        if self.model is not None and not names:
            raise SettingError("model", "the table holds a single model. Leave this out.")
        if self.model not in names and (len(names) > 1 or self.model is not None):
            mend = suggestion(self.model or "", names, names[:10])
            raise SettingError("model", f"name one of the table's {len(names)} models. {mend}")
        mdp = self.mdp
        try:
            ends = mdp.terminal[self.first_state]
        except InputError as error:
            raise SettingError("start", str(error)) from None
        if ends:
            raise SettingError("start", f"state {self.start!r} offers no action. Name another.")
        return self

    def build(self) -> MDP:
        return self.table.to_mdp()[0 if self.model is None else self.table.models.index(self.model)]

    @property
    def first_state(self) -> int:
        return start_index(self.mdp, self.start)
