"""Reading models and logs of transitions from users' tables."""

import contextlib
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning.building import ROUNDING, from_outcomes, weighted, with_end
from tailwise.planning.limits import LARGEST_REWARD
from tailwise.planning.mdp import MDP, Labels
from tailwise.tables import MissingColumnError, Table, open_table
from tailwise.tables.columns import Column, places

TRANSITION = (
    "reward",
    ("state", "idstatefrom"),
    ("action", "idaction"),
    ("next_state", "idstateto"),
)
TERMINATED = ("terminated", "terminal", "done")


class Log(NamedTuple):
    """Logged transitions, as indices into `labels`.

    If any step terminated, the last state is an added one, `end`, and such steps lead to it.
    """

    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    labels: Labels
    has_end: bool = False


def read_mdp(path: str | Path, *, encoding: str | None = None) -> MDP:
    """The MDP in a table of `state, action, next_state, probability, reward`.

    With a `model` column it is a set of models, which a `weight` column may weight.
    """
    mdp = read_mdp_or_log(path, encoding, needed=["probability"])
    assert isinstance(mdp, MDP)
    return mdp


def read_mdp_or_log(
    path: str | Path, encoding: str | None, needed: Sequence[str] = ()
) -> MDP | Log:
    """A table with a `probability` column holds models, and one without is a log."""
    optional = ("probability", ("model", "idoutcome"), "weight", TERMINATED)
    with _opened(path, needed, optional, encoding) as table:
        log = _transitions(table, logged="probability" not in table)
        if "probability" not in table:
            return log
        probability = table.numbers("probability")
        outside = (probability < 0) | (probability > 1 + ROUNDING)
        table.refuse("probability", outside, "must be from 0 to 1.")
        models, (model,) = table.labels("model") if "model" in table else ((), [None])
        weights = None if model is None or "weight" not in table else _weights(table, model)
    try:
        outcomes = (log.state, log.action, log.next_state, probability, log.reward)
        mdp = from_outcomes(*outcomes, model=model, labels=log.labels._replace(models=models))
        return weighted(mdp, weights)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_log(path: str | Path, *, encoding: str | None = None) -> Log:
    """The transitions in a table of `state, action, reward, next_state`, and maybe `terminated`."""
    with _opened(path, (), ["probability", TERMINATED], encoding) as table:
        if "probability" in table:
            warnings.warn(
                f"{path} is read as a log, so each row counts once, whatever its probability. "
                "If it is a model, use `tailwise solve`.",
                stacklevel=2,
            )
        return _transitions(table, logged=True)


@contextlib.contextmanager
def _opened(
    path: str | Path, needed: Sequence[str], optional: Sequence[Column], encoding: str | None
) -> Iterator[Table]:
    """No option chooses these columns, so one that is missing must be mended in the file."""
    try:
        with open_table(path, (*TRANSITION, *needed), optional, encoding=encoding) as table:
            yield table
    except MissingColumnError as error:
        message = str(error)
        if error.spare:
            free = [name for name in error.spare if not any(places([name], c) for c in optional)]
            mend = f"Add it, or rename one of these: {', '.join(free)}." if free else "Add it."
            message = f"{path} has no column {error.name!r}. {mend}"
        if error.name == "probability":
            message += " If this is a log of transitions, use `tailwise plan`."
        raise MissingColumnError(message, error.name, error.spare) from None


def _transitions(table: Table, *, logged: bool) -> Log:
    reward = table.numbers("reward")
    table.refuse("reward", np.abs(reward) > LARGEST_REWARD, f"is over {LARGEST_REWARD:g} in size.")
    ended = table.flags("terminated") if "terminated" in table else None
    states, (state, next_state) = table.labels("state", "next_state", unused=ended)
    actions, (action,) = table.labels("action")
    acting = np.bincount(state, minlength=len(states)) > 0
    _warn_of_misspelling(states, acting)
    if logged:
        _warn_of_twins("state", itertools.compress(states, acting))
        _warn_of_twins("action", actions)
    if ended is None or not ended.any():
        return Log(state, action, reward, next_state, Labels(states, actions))
    next_state[ended] = len(states)
    return Log(state, action, reward, next_state, Labels(with_end(states), actions), has_end=True)


def _weights(table: Table, model: np.ndarray) -> np.ndarray:
    given = table.numbers("weight")
    weights = given[np.unique(model, return_index=True)[1]]
    table.refuse("weight", given < 0, "must be at least 0.")
    table.refuse("weight", given != weights[model], "must be the same in all of a model's rows.")
    return weights


def _warn_of_misspelling(states: tuple[str, ...], acting: np.ndarray) -> None:
    """A misspelt next state would silently be terminal."""
    known = {states[state].casefold(): states[state] for state in np.flatnonzero(acting)}
    for label in (states[state] for state in np.flatnonzero(~acting)):
        if label.casefold() in known:
            warnings.warn(
                f"state {label!r} has no actions, so nothing is earned after it. "
                f"If it is {known[label.casefold()]!r}, spell it the same way.",
                stacklevel=2,
            )
            return


def _warn_of_twins(what: str, labels: Iterable[str]) -> None:
    """A log has no probabilities whose total would show that a label's rows were split."""
    known: dict[str, str] = {}
    for label in labels:
        if (twin := known.setdefault(label.casefold(), label)) != label:
            mend = "If they are one, spell them the same way."
            warnings.warn(f"{twin!r} and {label!r} count as two {what}s. {mend}", stacklevel=2)
            return
