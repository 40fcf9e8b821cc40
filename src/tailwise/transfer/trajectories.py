"""Logs of continuous states, and the linear systems that fit them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtri

from tailwise.errors import InputError
from tailwise.planning.limits import check_size
from tailwise.planning.linear import LinearSystem, convex_cost
from tailwise.tables import open_table

MOST_COLUMNS, LARGEST = 48, 1e30
COLLINEAR = 1e-9
"""A combination of columns counts as 0 when it is this much smaller than they are."""
ROWS_PER_TERM = 200
"""Rewards are fitted to at most this many rows for each term of their quadratic."""


class Steps(NamedTuple):
    """Transitions, a row each."""

    state: np.ndarray
    action: np.ndarray
    reached: np.ndarray
    reward: np.ndarray | None = None

    @classmethod
    def of(cls, state: Any, action: Any, reached: Any, reward: Any = None) -> "Steps":
        """From arrays, checked."""
        try:
            parts = [np.asarray(x, float).reshape(len(state), -1) for x in (state, action, reached)]
            paid = None if reward is None else np.asarray(reward, float).reshape(len(state))
        except (TypeError, ValueError) as error:
            raise InputError(f"steps must be arrays with a row each: {error}") from None
        if parts[0].shape != parts[2].shape:
            raise InputError("state and reached must have the same shape.")
        if not all((np.abs(x) <= LARGEST).all() for x in (*parts, 0 if paid is None else paid)):
            raise InputError(f"steps must be finite, and at most {LARGEST:g} in size.")
        return cls(parts[0], parts[1], parts[2], paid)

    @property
    def features(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.state)), self.state, self.action])

    def moments(self) -> "Moments":
        rows = np.hstack([self.features, self.reached - self.state])
        return Moments(np.asarray(np.linalg.qr(rows, "r")), len(rows), self.state.shape[1])

    def cost_beside(self, known: np.ndarray | None, confidence: float) -> np.ndarray | None:
        """The `known` cost, unless an F test of the rewards rules it out. A quadratic can pass
        through a few noisy rewards, and say nothing of the rest."""
        own = self.cost()
        if own is None or known is None:
            return known if own is None else own
        z, terms = self.features, len(own) * (len(own) + 1) // 2
        least, error = (np.sum((self.reward + np.vecdot(z @ c, z)) ** 2) for c in (own, known))
        spare = len(z) - terms
        chance = least * terms / spare * fdtri(terms, spare, confidence) if spare else np.inf
        return own if error - least > chance else known

    def cost(self) -> np.ndarray | None:
        """The quadratic that fits the rewards, made convex; `None` if they do not determine one."""
        if self.reward is None:
            return None
        size = self.features.shape[1]
        left, right = np.triu_indices(size)
        kept = slice(None, None, 1 + len(self.reward) // (ROWS_PER_TERM * len(left)))
        z, rewards = self.features[kept], self.reward[kept]
        standard = np.diag(1 / np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1))
        standard[0, 1:] = -(z @ standard).mean(axis=0)[1:]
        z = z @ standard
        terms, _, rank, _ = np.linalg.lstsq(z[:, left] * z[:, right], -rewards, COLLINEAR)
        if rank < len(left) or not np.ptp(rewards):
            return None
        return standard @ convex_cost(terms, size) @ standard.T


class Moments(NamedTuple):
    """Sufficient statistics: a few rows of (1, state, action, change of state) that have the same
    sums of products as all the transitions. Unlike those sums, they keep half the digits more."""

    rows: np.ndarray
    transitions: int
    states: int

    def regression(self) -> "Regression":
        features, changes = np.hsplit(self.rows, [-self.states])
        sizes = np.linalg.norm(features, axis=0)
        sizes[sizes == 0] = 1
        left, strengths, right = np.linalg.svd(features / sizes, full_matrices=False)
        rank = np.count_nonzero(strengths > COLLINEAR)
        left, inverse = left[:, :rank], right[:rank].T / strengths[:rank] / sizes[:, None]
        errors = changes - left @ (left.T @ changes)
        return Regression(left.T @ features, left.T @ changes, inverse, errors.T @ errors)


class Regression(NamedTuple):
    """Least squares, in as many rows as the data have independent directions."""

    features: np.ndarray
    changes: np.ndarray
    inverse: np.ndarray
    """A pseudo-inverse of `features`."""
    scatter: np.ndarray
    """That of the errors which no linear model can remove."""


class LinearSource(NamedTuple):
    name: str
    system: LinearSystem
    fit: Regression | None = None
    """That which it came from, if it is a log's."""

    @classmethod
    def of(cls, name: str, given: LinearSystem | Steps) -> "LinearSource":
        if isinstance(given, LinearSystem):
            return cls(name, given)
        fit = given.moments().regression()
        (count, size), rank = given.features.shape, len(fit.features)
        if count <= size:
            raise InputError(
                f"{name} has {count} transitions, and a source of this size needs over {size}."
            )
        if rank < size:
            warnings.warn(
                f"in {name}, a column is constant or follows exactly from the others, so its own "
                "effect is unknown. If the actions came from a linear rule, log some with noise.",
                stacklevel=2,
            )
        system = LinearSystem(fit.inverse @ fit.changes, fit.scatter / (count - rank), given.cost())
        return cls(name, system, fit)


def read_steps(
    path: str | Path,
    state: Sequence[str],
    action: Sequence[str] = (),
    episode: str | None = None,
    reward: str | None = None,
    *,
    encoding: str | None = None,
) -> Steps:
    """The transitions from each row to the next of the same episode.

    `episode` and `reward` default to the columns of those names, if there are any.
    """
    named = [*state, *action, *filter(None, (episode, reward))]
    if not state:
        raise InputError("a trajectory log needs the names of its state's columns: give --state.")
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"the column {twice[0]!r} is named twice. Give each column one role.")
    check_size("the number of columns", len(state) + len(action), MOST_COLUMNS, "Name fewer.")
    roles = {"episode": episode, "reward": reward}
    optional = [role for role, name in roles.items() if not name and role not in named]
    with open_table(path, named, optional, encoding=encoding) as table:
        episode, reward = (roles | {role: role for role in optional if role in table}).values()
        paid = [reward] if reward else []
        columns = {name: table.numbers(name) for name in (*state, *action, *paid)}
        for name, numbers in columns.items():
            table.refuse(name, np.abs(numbers) > LARGEST, f"is over {LARGEST:g} in size.")
        values = np.column_stack(list(columns.values()))
        episodes = table.labels(episode)[1][0] if episode else np.zeros(len(values), int)
    order = np.argsort(episodes, kind="stable")
    joined = np.diff(episodes[order]) == 0
    if not joined.any():
        raise InputError(f"{path} has no transition: that takes two rows of the same episode.")
    now, then = values[order[:-1][joined]], values[order[1:][joined]]
    states, actions, rewards = np.hsplit(now, [len(state), len(state) + len(action)])
    return Steps(states, actions, then[:, : len(state)], rewards[:, 0] if paid else None)
