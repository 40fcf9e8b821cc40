"""The values of a Markov chain, by one linear solve."""

from typing import Any

import numpy as np
from scipy import sparse

from tailwise.errors import InputError
from tailwise.planning.mdp import MDP

SMALL_STATES, SMALL_ENTRIES = 128, 20_000_000
"""Up to these sizes, a sparse chain is quicker to solve as a dense one."""
KRYLOV_STEPS = 300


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


def chain_values(chain: MDP, discount: float) -> np.ndarray:
    """The expected return from each state of an MDP with one action."""
    rewards = chain.rewards[..., 0]
    if discount == 1:
        return _totals(chain).reshape(rewards.shape)
    small = chain.states <= SMALL_STATES and rewards.size * chain.states <= SMALL_ENTRIES
    if chain.dense or small:
        return dense_values(chain.to_dense(), chain.rewards, discount)
    values = _solve_sparse(discount * chain.transitions, rewards.ravel()).reshape(rewards.shape)
    return np.where(chain.terminal, 0, values)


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
        values[paying] = _solve_sparse(edges[paying][:, paying], rewards[paying])
    return values


def _solve_sparse(ahead: Any, rewards: np.ndarray) -> np.ndarray:
    """Solve `v = rewards + ahead @ v`.

    A well-connected chain fills a factorisation in, but a Krylov method converges on it quickly.
    Where that stalls, the chain has narrow passages, and then its factors stay sparse.
    """
    from scipy.sparse import linalg

    system, scale = sparse.eye_array(len(rewards), format="csr") - ahead, np.abs(rewards).max()
    if not scale:
        return np.zeros(len(rewards))
    if len(rewards) > 1000:
        values = np.random.default_rng(0).random(len(rewards))  # from 0 it can break down
        with np.errstate(all="ignore"):
            values, _ = linalg.bicgstab(
                system, rewards / scale, values, rtol=1e-13, maxiter=KRYLOV_STEPS
            )
            error = np.abs(system @ values - rewards / scale).max()
        if error < min(1e-11 * np.abs(values).max(), 1e-6):
            return scale * values
    return linalg.spsolve(system.tocsc(), rewards)
