"""Problems with discount 1 and no horizon."""

from typing import Any

import numpy as np
from scipy import sparse

from tailwise.planning.chains import UnboundedError, distances
from tailwise.planning.limits import MOST_STEPS
from tailwise.planning.mdp import MDP


def settling_policy(mdp: MDP) -> np.ndarray:
    """Actions under which every episode stops earning and paying, to start policy iteration from.

    They rest where that is free, and elsewhere head for such a state. Improvements then keep the
    values finite, unless some loop gains for ever.
    """
    rows, to = mdp.outcomes.rows, mdp.outcomes.next_state
    source, usable = rows // mdp.actions, np.broadcast_to(mdp.barrier == 0, mdp.rewards.shape)
    resting = _free_loops(mdp, (usable & (mdp.rewards == 0)).ravel()).reshape(-1, mdp.actions)
    distance = distances(_edges(mdp, source, to), resting.sum(axis=-1) > 0)
    if np.isinf(distance).any():
        raise UnboundedError(mdp.labels.states[distance.argmax() % mdp.states])
    nearer = mdp.outcomes.probability * (distance[to] < distance[source])
    progress = np.bincount(rows, nearer).reshape(resting.shape)
    return (progress + resting).argmax(axis=-1).reshape(mdp.rewards.shape[:-1])


def natural_horizon(mdp: MDP) -> int | None:
    """The most steps for which any policy can go on earning or paying, if there is a most."""
    rows, to = mdp.outcomes.rows, mdp.outcomes.next_state
    source, offered = rows // mdp.actions, mdp.allowed.take(rows % mdp.allowed.size)
    edges = _edges(mdp, source[offered], to[offered])
    live = np.isfinite(distances(edges, np.bincount(source, mdp.outcomes.reward != 0) > 0))
    for steps in range(1, MOST_STEPS + 1):
        before, live = live, live & (edges @ live > 0)
        if not live.any():
            return steps
        if np.array_equal(before, live):
            break
    return None


def _free_loops(mdp: MDP, free: np.ndarray) -> np.ndarray:
    """Those of the `free` actions among which a policy can stay for ever."""
    from scipy.sparse.csgraph import connected_components

    rows, to = mdp.outcomes.rows, mdp.outcomes.next_state
    while True:
        rows, to = rows[free[rows]], to[free[rows]]
        source = rows // mdp.actions
        _, component = connected_components(_edges(mdp, source, to), connection="strong")
        leaving = rows[component[source] != component[to]]
        if not len(leaving):
            return free
        free[leaving] = False


def _edges(mdp: MDP, source: np.ndarray, to: np.ndarray) -> Any:
    return sparse.csr_array((np.ones(len(to)), (source, to)), shape=(mdp.models * mdp.states,) * 2)
