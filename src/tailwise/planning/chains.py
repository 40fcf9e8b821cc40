"""The values of a Markov chain, by one linear solve."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from tailwise.errors import InputError
from tailwise.planning.krylov import bicgstab
from tailwise.planning.mdp import MDP

SMALL_STATES, SMALL_ENTRIES = 128, 20_000_000
"""Up to these sizes, a sparse chain is quicker to solve as a dense one."""
ROUGH_STATES = 32
"""In place of `SMALL_STATES`, where a tolerance lets the Krylov method stop early."""
DIRECT_STATES, DIRECT_ENTRIES = 1000, 10_000
"""Up to these sizes, over all its models, a sparse chain is factorised at once."""
KRYLOV_ENTRIES = 100_000
"""Sparse models are solved in groups of this many probabilities, which stay in the cache."""
FAINT = 0.02
"""A discounted probability below this is left out of a factorisation."""


class UnboundedError(InputError):
    """With discount 1, some state's return has no finite value."""

    def __init__(self, state: str) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return (
            f"with discount 1, rewards from state {self.state!r} go on for ever, so its value is "
            "unbounded or undefined. Give a horizon, or a discount below 1."
        )


def chain_values(
    chain: MDP, discount: float, tolerance: float = 0.0, guess: np.ndarray | None = None
) -> np.ndarray:
    """The expected return from each state of an MDP with one action.

    A large one is solved sooner if it may be out by a `tolerance`, or from a good `guess`.
    """
    rewards = chain.rewards[..., 0]
    if discount == 1:
        return _totals(chain).reshape(rewards.shape)
    few = chain.states <= (ROUGH_STATES if tolerance else SMALL_STATES)
    if chain.dense or (few and rewards.size * chain.states <= SMALL_ENTRIES):
        return dense_values(chain.to_dense(), chain.rewards, discount)
    values = np.array(np.zeros(rewards.shape) if guess is None else guess, ndmin=2)
    size = max(1, KRYLOV_ENTRIES * chain.models // max(chain.transitions.nnz, 1))
    for first in range(0, chain.models, size):
        run = slice(first, first + size)
        group = chain[run] if chain.batched else chain
        ahead, paid = discount * group.transitions, group.rewards.reshape(-1, chain.states)
        values[run] = _solve_sparse(ahead, paid, values[run], tolerance * (1 - discount))
    return np.where(chain.terminal, 0, values.reshape(rewards.shape))


def dense_values(transitions: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
    """`chain_values` for bare arrays, each with an action axis of length 1."""
    system, diagonal = -discount * transitions[..., 0, :], np.arange(transitions.shape[-1])
    system[..., diagonal, diagonal] += 1
    return np.linalg.solve(system, rewards)[..., 0]


def graph(chain: MDP) -> Any:
    """A chain's transitions as one sparse square array over all its models' states."""
    first, next_state, probability, _ = chain.outcomes
    return sparse.csr_array((probability, next_state, first), (len(first) - 1,) * 2, copy=True)


def distances(edges: Any, targets: np.ndarray) -> np.ndarray:
    """The fewest steps in which each state can reach one of the marked ones, or infinity."""
    from scipy.sparse.csgraph import dijkstra

    if not targets.any():
        return np.full(len(targets), np.inf)
    return dijkstra(edges.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True)


def _totals(chain: MDP) -> np.ndarray:
    """Undiscounted values, which exist if the chain must reach states that never pay again."""
    edges, rewards = graph(chain), chain.rewards.ravel()
    paying = np.isfinite(distances(edges, rewards != 0))
    endless = np.isinf(distances(edges, ~paying))
    if endless.any():
        raise UnboundedError(chain.labels.states[endless.argmax() % chain.states])
    values = np.zeros(len(rewards))
    if paying.any():
        paid = rewards[None, paying]
        values[paying] = _solve_sparse(edges[paying][:, paying], paid, 0 * paid)[0]
    return values


def _solve_sparse(
    ahead: Any, rewards: np.ndarray, guess: np.ndarray, slack: float = 0.0
) -> np.ndarray:
    """Solve `v = rewards + ahead @ v` for each (model, state), exactly or to within `slack`.

    A well-connected chain fills a factorisation in, but a Krylov method converges on it quickly.
    Where that stalls, the chain has narrow passages, and then its factors stay sparse. Faint links,
    such as a prior's, would still fill them in, so those are left to a second Krylov run.
    """
    scale = np.abs(rewards).max()
    if not scale:
        return np.zeros(rewards.shape)

    sides, slack = rewards / scale, slack / scale

    def system(values: np.ndarray) -> np.ndarray:
        return values - (ahead @ values.ravel()).reshape(values.shape)

    def attempts() -> Iterator[np.ndarray]:
        aim = max(slack, 1e-13)
        yield bicgstab(system, sides, guess / scale, aim)
        if ahead.data.min(initial=1) < FAINT:
            inverse = _inverse(ahead.multiply(ahead >= FAINT))
            yield inverse(bicgstab(lambda paid: system(inverse(paid)), sides, sides, aim))

    direct = rewards.size <= DIRECT_STATES and ahead.nnz <= DIRECT_ENTRIES
    with np.errstate(all="ignore"):
        for values in () if direct else attempts():
            error = np.abs(system(values) - sides).max()
            if error <= max(slack, min(1e-11 * np.abs(values).max(), 1e-6)):
                return scale * values
    return _inverse(ahead)(rewards)


def _inverse(ahead: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The map from rewards to values, by a sparse factorisation."""
    from scipy.sparse.linalg import splu

    try:
        factors = splu(sparse.eye_array(ahead.shape[0], format="csc") - ahead.tocsc())
    except RuntimeError:  # it is singular
        raise InputError(
            "the chance that rewards ever stop is too small to compute with. "
            "Give a horizon, or a lower discount."
        ) from None
    return lambda rewards: factors.solve(rewards.ravel()).reshape(rewards.shape)
