"""Tabular models and logs in one form, and how their labels are matched."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise.errors import InputError, suggestion
from tailwise.planning import MDP, Labels, Log
from tailwise.planning.building import with_end
from tailwise.planning.files import read_mdp_or_log
from tailwise.tables import MissingColumnError


class Tally(NamedTuple):
    """Outcomes, as indices into `labels`. Their masses are probabilities, or a log's counts."""

    name: str
    labels: Labels
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    """-1 where a log says that the episode ended."""
    mass: np.ndarray
    reward: np.ndarray
    logged: bool

    @classmethod
    def of(cls, name: str, given: MDP | Log) -> list["Tally"]:
        """One for a log, and one for each model of a set."""
        if isinstance(given, Log):
            labels, shape = given.labels, tuple(map(len, given.labels[:2]))
            places = np.ravel_multi_index((*given[:2], given.next_state), (*shape, shape[0]))
            places, which, counts = np.unique(places, return_inverse=True, return_counts=True)
            state, action, to = np.unravel_index(places, (*shape, shape[0]))
            if given.has_end:
                labels = labels._replace(states=labels.states[:-1])
                to = np.where(to == len(labels.states), -1, to)
            rewards = np.bincount(which, given.reward) / counts
            return [cls(name, labels, state, action, to, counts, rewards, logged=True)]
        if given.batched:
            names = enumerate(given.labels.models)
            return [cls.of(f"{name}: {model}", given[index])[0] for index, model in names]
        state, action, to, mass, reward, _ = given.listing()
        return [cls(name, given.labels, state, action, to, mass, reward, logged=False)]

    @property
    def terminal(self) -> set[str]:
        """A log cannot tell a terminal state from one in which it stopped."""
        acting = {self.labels.states[state] for state in np.unique(self.state)}
        return set() if self.logged else set(self.labels.states) - acting

    def indexed(self, labels: Labels, ended: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each outcome's `state * actions + action` and next state, under labels whose last state
        is the end. The states in `ended` count as that end."""
        state_at, action_at = ({name: at for at, name in enumerate(names)} for names in labels[:2])
        states = _places(self.name, "state", self.labels.states, state_at)
        actions = _places(self.name, "action", self.labels.actions, action_at)
        end = len(labels.states) - 1
        to = np.append(np.where(np.isin(self.labels.states, list(ended)), end, states), end)
        return states[self.state] * len(action_at) + actions[self.action], to[self.next_state]


def read_tallies(path: str | Path, encoding: str | None = None) -> list[Tally]:
    try:
        return Tally.of(str(path), read_mdp_or_log(path, encoding))
    except MissingColumnError as error:
        raise InputError(f"{error} For a trajectory log, name its columns with --state.") from None


def shared_labels(sources: Sequence[Tally]) -> Labels:
    """The models' labels, which must agree, or else all those of the logs; and then the end."""
    models = [source for source in sources if not source.logged]
    for model in models[1:]:
        for axis, what in enumerate(("state", "action")):
            for one, other in ((model, models[0]), (models[0], model)):
                if extra := sorted(set(one.labels[axis]) - set(other.labels[axis])):
                    raise InputError(
                        f"{one.name} has the {what} {extra[0]!r}, and {other.name} has not. "
                        f"Sources must share their {what}s, spelled the same way."
                    )
    states, actions = (
        tuple(dict.fromkeys(name for source in models[:1] or sources for name in source.labels[i]))
        for i in range(2)
    )
    return Labels(with_end(states), actions)


def _places(owner: str, what: str, names: Sequence[str], known: dict[str, int]) -> np.ndarray:
    for name in names:
        if name not in known:
            listed = list(known)[: len(known) - (what == "state")]
            mend = suggestion(name, listed[:10_000], listed[:10])
            raise InputError(f"{owner} has the {what} {name!r}, which the sources have not. {mend}")
    return np.array([known[name] for name in names])
