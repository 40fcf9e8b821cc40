"""A Bayesian game, checked as it is made."""

import functools
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError, check_whole, suggestion
from tailwise.games.checks import as_array, as_probabilities

MOST_PLAYERS = 20
"""A player takes two axes, and `einsum` names at most 52."""
WIDEST_GAP = 20
"""In `Game.stakes`, a gap between successive rewards counts as at most this many median ones."""


class Names(NamedTuple):
    """Labels for output. `types` and `actions` hold a tuple for each player."""

    players: tuple[str, ...]
    types: tuple[tuple[str, ...], ...]
    actions: tuple[tuple[str, ...], ...]
    states: tuple[str, ...]


class Game:
    """Nature draws a type for each player from `prior`, and each player sees only their own.

    The axes are `prior[t1]..[tN]` and `rewards[player][t1]..[tN][a1]..[aN]`. A game with states
    has a state axis in `rewards` after the types, `transitions[s][a1]..[aN][s']`, the index of the
    state to `start` in, and a `discount`. `names` may hold any of the fields of `Names`. If `prior`
    is `None` there are no hidden types, and `rewards` has no axes for them.

    >>> pennies = Game(None, [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]])
    >>> pennies.players, pennies.types, pennies.actions
    (2, (1, 1), (2, 2))
    """

    def __init__(
        self,
        prior: Any,
        rewards: Any,
        transitions: Any = None,
        start: int | None = None,
        discount: float | None = None,
        names: Mapping[str, Any] | None = None,
    ) -> None:
        self.prior, self.rewards = _with_types(prior, rewards, with_states=transitions is not None)
        self.players, self.types = self.prior.ndim, self.prior.shape
        self._check_rewards(with_states=transitions is not None)
        self.actions = self.rewards.shape[-self.players :]
        self.states, self.start, self.discount = 1, 0, 0.0
        self.transitions: np.ndarray | None = None
        if transitions is not None:
            self._add_states(as_array("transitions", transitions), start, discount)
        elif start is not None or discount is not None:
            raise InputError("start and discount need transitions. Add those, or leave both out.")
        self.names = self._named({} if names is None else names)

    @classmethod
    def from_payoffs(cls, *payoffs: Any) -> "Game":
        """A game with no hidden types, from each player's table of payoffs by `[a1]..[aN]`.

        >>> Game.from_payoffs([[3, 0], [5, 1]], [[3, 5], [0, 1]]).rewards.shape
        (2, 1, 1, 2, 2)
        """
        tables = as_array("payoffs", payoffs)
        if tables.ndim != len(payoffs) + 1:
            raise InputError(
                f"payoffs have {tables.ndim - 1} axes, so give {tables.ndim - 1} tables, one for "
                f"each player, not {len(payoffs)}."
            )
        return cls(None, tables)

    @property
    def payoff_ranges(self) -> np.ndarray:
        """Each player's highest reward less their lowest, or 1 where all are equal."""
        ranges = np.ptp(self.rewards.reshape(self.players, -1), axis=1)
        return np.where(ranges > 0, ranges, 1.0)

    @functools.cached_property
    def stakes(self) -> np.ndarray:
        """What each player's gain is measured against: the range of the rewards that they can get,
        with wide gaps narrowed. Otherwise one large penalty would make every other choice moot.

        >>> Game.from_payoffs([0, 1, 3]).stakes, Game.from_payoffs([-1e6, 0, 1, 2]).stakes
        (array([3.]), array([22.]))
        """
        stakes = []
        for rewards in self.rewards:
            rising = np.sort(rewards[self.prior > 0], axis=None)
            gaps = rising[1:] - rising[:-1]
            rounding = 1e-14 * (np.abs(rising[1:]) + abs(rising[len(rising) // 2]))
            gaps = np.sort(gaps[gaps > rounding])
            widest = WIDEST_GAP * gaps[(len(gaps) - 1) // 2] if len(gaps) else None
            stakes.append(np.minimum(gaps, widest).sum() if widest else abs(rising[0]) or 1.0)
        return np.array(stakes)

    def policy_shape(self, player: int) -> tuple[int, ...]:
        """(type, action), or (type, state, action) in a game with states."""
        states = () if self.transitions is None else (self.states,)
        return (self.types[player], *states, self.actions[player])

    def checked_policy(self, player: int, policy: Any) -> np.ndarray:
        name, shape = f"policies[{player}]", self.policy_shape(player)
        array = as_array(name, policy)
        if array.shape != shape:
            axes = "type, action" if self.transitions is None else "type, state, action"
            raise InputError(f"{name} has shape {array.shape}, but needs {shape}: ({axes}).")
        return as_probabilities(name, array, axis=-1)

    def _check_rewards(self, *, with_states: bool) -> None:
        players, shape = self.players, self.rewards.shape
        if shape[0] != players and len(shape) == 1 + 2 * shape[0] + with_states:
            types = shape[1 : 1 + shape[0]]
            fits = self.prior.size == np.prod(types)
            like = (
                f", as in {reprlib.repr(self.prior.reshape(types).round(9).tolist())}"
                if fits
                else ""
            )
            raise InputError(
                f"prior needs an axis for each of the {shape[0]} players, even one with a single "
                f"type, and it has {players}. Give it the shape {types}{like}."
            )
        axes = 1 + 2 * players + with_states
        if len(shape) != axes:
            state = "the state, " if with_states else ""
            lacks_states = len(shape) == axes + 1 and not with_states
            raise InputError(
                f"rewards has {len(shape)} axes, but needs {axes}: the player, {players} for the "
                f"types (as prior has), {state}and {players} for the actions."
                + (" If one is the state, add transitions." if lacks_states else "")
            )
        if shape[0] != players:
            raise InputError(
                f"rewards has tables for {shape[0]} players, but prior has axes for {players}. "
                "Give each player one of both."
            )
        if shape[1 : 1 + players] != self.types:
            raise InputError(
                f"rewards has {shape[1 : 1 + players]} types, but prior has {self.types}. "
                "Give every profile of types a reward and a probability."
            )

    def _add_states(self, transitions: np.ndarray, start: Any, discount: Any) -> None:
        self.states = self.rewards.shape[1 + self.players]
        shape = (self.states, *self.actions, self.states)
        if transitions.shape != shape:
            raise InputError(
                f"transitions has shape {transitions.shape}, but rewards calls for {shape}: the "
                "state, each player's action, and the next state."
            )
        self.transitions = as_probabilities("transitions", transitions, axis=-1)
        start = 0 if start is None and self.states == 1 else start
        check_whole("start, the index of the first state,", start, 0, self.states - 1)
        if not isinstance(discount, numbers.Real) or not 0 <= float(discount) < 1:
            raise InputError(f"discount must be at least 0 and below 1, as 0.9, got {discount!r}.")
        self.start, self.discount = int(start), float(discount)

    def _named(self, given: Mapping[str, Any]) -> Names:
        if not isinstance(given, Mapping):
            raise InputError(f"names must be an object with any of: {', '.join(Names._fields)}.")
        for key in given.keys() - set(Names._fields):
            raise InputError(f"names has no key {key!r}. {suggestion(key, Names._fields)}")

        def for_each_player(key: str, counts: Sequence[int]) -> tuple[tuple[str, ...], ...]:
            lists = _sized(f"names.{key}", given.get(key, [None] * self.players), self.players)
            return tuple(
                _labels(f"names.{key}[{player}]", labels, counts[player])
                for player, labels in enumerate(lists)
            )

        return Names(
            _labels("names.players", given.get("players"), self.players, "player "),
            for_each_player("types", self.types),
            for_each_player("actions", self.actions),
            _labels("names.states", given.get("states"), self.states),
        )


def _with_types(prior: Any, rewards: Any, *, with_states: bool) -> tuple[np.ndarray, np.ndarray]:
    """Both as arrays. Where no type is hidden, the axes that were left out for types are added."""
    chances = None if prior is None else as_probabilities("prior", as_array("prior", prior), None)
    tables = as_array("rewards", rewards)
    players = len(tables) if chances is None else chances.ndim
    if players > MOST_PLAYERS:
        raise InputError(f"the game has {players} players, but {MOST_PLAYERS} is the most.")
    ones, plain_axes = (1,) * players, 1 + players + with_states
    if chances is None and tables.ndim != plain_axes:
        raise InputError(
            f"rewards has {tables.ndim} axes, but with no prior it needs {plain_axes}: the player "
            f"(it lists {players}), {'the state, ' * with_states}and each one's action. "
            "If players have hidden types, add a prior."
        )
    chances = np.ones(ones) if chances is None else chances
    if chances.size == 1 and tables.ndim == plain_axes:
        tables = tables.reshape(len(tables), *ones, *tables.shape[1:])
    return chances, tables


def _labels(name: str, given: Any, count: int, prefix: str = "") -> tuple[str, ...]:
    if given is None:
        return tuple(f"{prefix}{index}" for index in range(count))
    return tuple(map(str, _sized(name, given, count)))


def _sized(name: str, given: Any, count: int) -> Sequence[Any]:
    if not isinstance(given, list | tuple) or len(given) != count:
        raise InputError(f"{name} must be a list of {count}, got {given!r}.")
    return given
