"""The tabular Markov decision process, alone or as a weighted set of models."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tailwise.errors import InputError, suggestion

DENSE_ENTRIES = 20_000
"""Up to this many probabilities, a model is quicker to build and solve as a dense one."""


class Labels(NamedTuple):
    """The user's names for what the arrays index."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    models: tuple[str, ...] = ()

    @classmethod
    def numbered(cls, states: int, actions: int, models: int = 0) -> "Labels":
        return cls(*(tuple(map(str, range(count))) for count in (states, actions, models)))

    def state_index(self, state: Any) -> int:
        """Where a label stands. A number is taken as the label that spells it, not as an index."""
        if str(state) not in self.states:
            some = [*self.states[:10], "..."] if len(self.states) > 10 else self.states
            mend = suggestion(str(state), self.states[:10_000], some)
            raise InputError(f"there is no state {str(state)!r}. {mend}")
        return self.states.index(str(state))


class Outcomes(NamedTuple):
    """All that can follow each action, in flat arrays.

    Row `(model * states + state) * actions + action` holds the entries from `first[row]` up to
    `first[row + 1]`. An action that is not offered stays where it is and pays nothing.
    """

    first: np.ndarray
    next_state: np.ndarray
    """As `model * states + state`."""
    probability: np.ndarray
    reward: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))


class Listing(NamedTuple):
    """The outcomes of the actions on offer, as the columns that `from_outcomes` takes."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    model: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """One model, or several over the same states and actions along a leading axis.

    `from_arrays`, `from_outcomes`, `from_gymnasium` and `read_mdp` make one and check it.
    """

    transitions: Any
    """Dense, as ([model,] state, action, next state). Or a CSR array with the rows and columns of
    `Outcomes`, in which a next state repeats if it has several rewards."""
    rewards: np.ndarray
    """The expected rewards, as ([model,] state, action)."""
    allowed: np.ndarray
    """Which actions each state offers. A state with none is terminal. The transitions and
    rewards of the others are 0."""
    labels: Labels
    outcome_rewards: np.ndarray | None = None
    """A reward for each entry of `transitions`, if rewards depend on the outcome."""
    weights: np.ndarray | None = None
    """The models' probabilities, if they differ."""

    def __repr__(self) -> str:
        return f"MDP(models={self.models}, states={self.states}, actions={self.actions})"

    @property
    def batched(self) -> bool:
        return self.rewards.ndim == 3

    @property
    def models(self) -> int:
        return len(self.rewards) if self.batched else 1

    @property
    def states(self) -> int:
        return self.rewards.shape[-2]

    @property
    def actions(self) -> int:
        return self.rewards.shape[-1]

    @property
    def dense(self) -> bool:
        return isinstance(self.transitions, np.ndarray)

    @property
    def masses(self) -> np.ndarray:
        """Each model's probability."""
        return np.full(self.models, 1 / self.models) if self.weights is None else self.weights

    @functools.cached_property
    def terminal(self) -> np.ndarray:
        return np.asarray(~self.allowed.any(axis=-1))

    @functools.cached_property
    def barrier(self) -> np.ndarray:
        """Add this to scores before taking the best. Terminal states then get action 0."""
        return np.where(self.allowed | self.terminal[:, None], 0.0, -np.inf)

    def check_is_set(self, purpose: str, mend: str = "`stack` makes a set.") -> None:
        if not self.batched:
            raise InputError(f"{purpose} needs a set of models, and this is a single one. {mend}")

    def backup(self, values: np.ndarray, discount: float) -> np.ndarray:
        """Each action's expected reward, plus the discounted value of what follows it."""
        if self.dense:
            rows = self.transitions.reshape(*self.rewards.shape[:-2], -1, self.states)
            ahead = rows @ (discount * values)[..., None]
        else:
            ahead = self.transitions @ (discount * values).ravel()
        ahead = ahead.reshape(self.rewards.shape)
        ahead += self.rewards
        return ahead

    def following(self, actions: np.ndarray) -> "MDP":
        """The Markov chain of an action for each state, as an MDP with one action."""
        shape = self.rewards.shape[:-1]
        rows = np.arange(0, self.rewards.size, self.actions).reshape(shape) + actions
        if self.dense:
            transitions = self.transitions.reshape(-1, self.states).take(rows[..., None], axis=0)
        else:
            transitions = self.transitions[rows.ravel()]
        return self._chain(transitions, self.rewards.take(rows))

    def mixing(self, probabilities: np.ndarray) -> "MDP":
        """The Markov chain of a random policy, given as ([model,] state, action)."""
        shares = np.broadcast_to(probabilities, self.rewards.shape)
        if self.dense:
            transitions = shares[..., None, :] @ self.transitions
        else:
            first = np.arange(0, shares.size + 1, self.actions)
            mix = sparse.csr_array((shares.ravel(), np.arange(shares.size), first))
            transitions = mix @ self.transitions
        return self._chain(transitions, (shares * self.rewards).sum(axis=-1))

    def _chain(self, transitions: Any, rewards: np.ndarray) -> "MDP":
        labels = self.labels._replace(actions=("policy",))
        return MDP(transitions, rewards[..., None], ~self.terminal[:, None], labels)

    def __getitem__(self, models: int | slice) -> "MDP":
        """One model of a set, or a run of them with equal weights."""
        self.check_is_set("indexing")
        if isinstance(models, slice) and models.step not in (None, 1):
            raise InputError("a slice of models cannot have a step. Use `stack` on those you want.")
        rewards, paid = self.rewards[models], self.outcome_rewards
        names = self.labels.models[models] if isinstance(models, slice) else ()
        if self.dense:
            transitions, paid = self.transitions[models], None if paid is None else paid[models]
        else:
            run = range(self.models)[models]
            model, whole = run.start if isinstance(run, range) else run, self.transitions
            first = whole.indptr[model * self.allowed.size :][: rewards.size + 1]
            kept = slice(first[0], first[-1])
            transitions = sparse.csr_array(
                (whole.data[kept], whole.indices[kept] - model * self.states, first - first[0]),
                shape=(rewards.size, rewards.size // self.actions),
            )
            paid = None if paid is None else paid[kept]
        return MDP(transitions, rewards, self.allowed, self.labels._replace(models=names), paid)

    def averaged(self) -> "MDP":
        """The mean MDP of a set, with expected rewards only."""
        self.check_is_set("averaging")
        if self.dense:
            transitions = np.tensordot(self.masses, self.transitions, 1)
        else:
            mix = sparse.kron(self.masses[None], sparse.eye_array(self.allowed.size), "csr")
            transitions = sparse.csr_array(mix @ self._stacked())
        rewards = np.tensordot(self.masses, self.rewards, 1)
        return MDP(transitions, rewards, self.allowed, self.labels._replace(models=()))

    def to_dense(self) -> np.ndarray:
        """The transitions as ([model,] state, action, next state)."""
        if self.dense:
            return self.transitions
        return self._stacked().toarray().reshape(*self.rewards.shape, self.states)

    def _stacked(self) -> sparse.csr_array:
        """Sparse transitions with all the models' rows over the same columns."""
        whole = self.transitions
        stacked = (whole.data, whole.indices % self.states, whole.indptr)
        return sparse.csr_array(stacked, shape=(self.rewards.size, self.states))

    def listing(self) -> Listing:
        _, to, probability, reward = outcomes = self.outcomes
        model, state, action = np.unravel_index(outcomes.rows, (self.models, *self.allowed.shape))
        offered = self.allowed[state, action]
        columns = state, action, to % self.states, probability, reward, model
        return Listing(*(column[offered] for column in columns))

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        paid = self.outcome_rewards
        if self.dense:
            rows, to = np.nonzero(self.transitions.reshape(-1, self.states))
            entries = rows * self.states + to
            counts = np.bincount(rows, minlength=self.rewards.size)
            next_state = rows // self.allowed.size * self.states + to
            probability = self.transitions.take(entries)
            paid = None if paid is None else paid.take(entries)
        else:
            counts = np.diff(self.transitions.indptr)
            next_state, probability = self.transitions.indices, self.transitions.data
        if paid is None:
            paid = np.repeat(self.rewards.ravel(), counts)
        empty = np.flatnonzero(counts == 0)
        gaps = np.cumsum(counts)[empty]
        return Outcomes(
            np.concatenate([[0], np.cumsum(np.maximum(counts, 1))]),
            np.insert(next_state, gaps, empty // self.actions).astype(np.intp),
            np.insert(probability, gaps, 1),
            np.insert(paid, gaps, 0),
        )
