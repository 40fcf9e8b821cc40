"""Making MDPs from arrays and from Gymnasium's tables, and checking them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tailwise.errors import InputError
from tailwise.planning.limits import LARGEST_REWARD, MOST_PAIRS, check_size
from tailwise.planning.mdp import MDP, Labels
from tailwise.risk.measure import checked_floats

ROUNDING = 2e-3
"""How far from 1 an action's probabilities may total. They are then scaled to 1."""


def from_arrays(
    transitions: Any,
    rewards: Any,
    *,
    allowed: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    weights: Any = None,
) -> MDP:
    """An MDP from `transitions[[model,] state, action, next_state]`.

    `rewards` has the same axes, or all but the last; models may share one table of (state,
    action). A SciPy sparse array has a row for each `state * actions + action`. `allowed[state,
    action]` marks the actions on offer; by default, those with any transition.

    >>> from_arrays([[[1, 0], [0, 1]], [[0, 0], [0, 0]]], [[1, 5], [0, 0]]).terminal.tolist()
    [False, True]
    """
    rewards = checked_floats("rewards", rewards)
    if sparse.issparse(transitions):
        if rewards.ndim != 2 or transitions.shape != (rewards.size, len(rewards)):
            raise InputError(
                "sparse transitions must have the shape (states × actions, states) and rewards "
                f"(states, actions), got {transitions.shape} and {rewards.shape}."
            )
        transitions, shape = sparse.csr_array(transitions, dtype=float), rewards.shape
    else:
        transitions = checked_floats("transitions", transitions)
        shape = transitions.shape[:-1]
        if len(shape) not in (2, 3) or shape[-2] != transitions.shape[-1] or not transitions.size:
            raise InputError(
                "transitions must have the axes ([model,] state, action, next state), "
                f"got the shape {transitions.shape}."
            )
        if rewards.shape not in (transitions.shape, shape, shape[-2:]):
            raise InputError(
                f"rewards must have the shape {shape} or {transitions.shape}, got {rewards.shape}."
            )
    numbered = Labels.numbered(*shape[-2:], *shape[:-2])
    labels = numbered._replace(
        states=_named("states", states, numbered.states),
        actions=_named("actions", actions, numbered.actions),
    )
    if allowed is not None:
        allowed = np.asarray(allowed, bool)
        if allowed.shape != shape[-2:]:
            raise InputError(f"allowed must have the shape {shape[-2:]}, got {allowed.shape}.")
        rewards = np.where(
            allowed if rewards.ndim <= len(shape) else allowed[..., None], rewards, 0
        )
    _check_rewards(rewards)
    transitions, allowed = _normalised(transitions, shape, allowed, labels)
    paid = rewards if rewards.ndim > len(shape) else None
    expected = rewards if paid is None else np.einsum("...i,...i", transitions, paid)
    expected = np.broadcast_to(expected, shape) * allowed
    return weighted(MDP(transitions, expected, allowed, labels, paid), weights)


def from_outcomes(
    state: Any,
    action: Any,
    next_state: Any,
    probability: Any,
    reward: Any,
    *,
    model: Any = None,
    labels: Labels | None = None,
) -> MDP:
    """A sparse MDP from arrays with an entry for each outcome. States and actions are indices.

    A state offers the actions listed for it, and a transition may be listed with several rewards.
    """
    probability = checked_floats("probability", probability)
    reward = checked_floats("reward", reward)
    indices = [
        np.asarray(given) for given in (state, action, next_state, model) if given is not None
    ]
    if {array.shape for array in (*indices, probability, reward)} != {(reward.size or -1,)}:
        raise InputError("outcomes must be arrays of one axis, equally long and not empty.")
    if any(array.dtype.kind not in "iu" or array.min() < 0 for array in indices):
        raise InputError("states, actions and models must be indices: whole numbers from 0.")
    state, action, next_state, *rest = (array.astype(np.int64) for array in indices)
    model = rest[0] if rest else 0
    tops = [max(state.max(), next_state.max()), action.max(), *(model.max() for model in rest)]
    needed = [int(top) + 1 for top in tops]
    sizes = needed if labels is None else [len(names) for names in labels[: len(needed)]]
    if np.less(sizes, needed).any():
        raise InputError("an index of a state, action or model has no label.")
    mend = "If each state has its own names for actions, give them shared names."
    check_size("models × states × actions", np.prod(sizes, dtype=float), MOST_PAIRS, mend)
    labels = labels or Labels.numbered(*sizes)
    _check_rewards(reward)

    (states, actions), shape = sizes[:2], (*sizes[2:], *sizes[:2])
    rows, count = (model * states + state) * actions + action, int(np.prod(shape))
    allowed = np.zeros((states, actions), bool)
    allowed[state, action] = True
    order = np.argsort(rows, kind="stable")
    order = order[probability[order] != 0]
    rows, reward = rows[order], reward[order]
    first = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=count))])
    columns = (model * states + next_state)[order]
    transitions = sparse.csr_array(
        (probability[order], columns.astype(np.int32), first.astype(np.int32)),
        shape=(count, count // actions),
    )
    transitions, _ = _normalised(transitions, shape, allowed, labels)
    expected = np.bincount(rows, transitions.data * reward, count).reshape(shape)
    return MDP(transitions, expected, allowed, labels, reward)


def from_gymnasium(env: Any) -> MDP:
    """The MDP of a toy-text environment or its id, such as `FrozenLake-v1`.

    A terminated step leads to one more state, `end`. Time limits are not part of the table.
    """
    if isinstance(env, str):
        import gymnasium

        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(f"cannot make {env!r}: {error}") from None
    table = getattr(env.unwrapped, "P", None)
    if not isinstance(table, Mapping):
        raise InputError(f"{env.unwrapped} has no table `P`, as the toy-text environments have.")
    rows = [
        (state, action, len(table) if terminated else to, probability, reward)
        for state, choices in table.items()
        for action, outcomes in choices.items()
        for probability, to, reward, terminated in outcomes
    ]
    labels = Labels.numbered(len(table), max(map(len, table.values())))
    labels = labels._replace(states=with_end(labels.states))
    return from_outcomes(*zip(*rows, strict=True), labels=labels)


def stack(mdps: Sequence[MDP], *, names: Iterable[Any] | None = None, weights: Any = None) -> MDP:
    """Single MDPs with the same labels, as one sparse set."""
    if not mdps or any(mdp.labels != mdps[0].labels or mdp.batched for mdp in mdps):
        raise InputError("a set needs single MDPs with the same states and actions, in order.")
    *outcomes, _ = zip(*(mdp.listing() for mdp in mdps), strict=True)
    models = np.arange(len(mdps)).repeat([len(column) for column in outcomes[0]])
    names = _named("models", names, Labels.numbered(0, 0, len(mdps)).models)
    labels = mdps[0].labels._replace(models=names)
    whole = from_outcomes(*map(np.concatenate, outcomes), model=models, labels=labels)
    return weighted(whole, weights)


def weighted(mdp: MDP, weights: Any) -> MDP:
    """The same models with other weights: a list in their order, or a mapping from their labels."""
    if weights is None:
        return mdp
    if isinstance(weights, Mapping):
        named = {str(model): weight for model, weight in weights.items()}
        if set(named) != set(mdp.labels.models):
            raise InputError(f"weights must name the models {', '.join(mdp.labels.models[:30])}.")
        weights = [named[model] for model in mdp.labels.models]
    weights = checked_floats("weights", weights)
    if weights.shape != (mdp.models,) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
        raise InputError(f"weights must be {mdp.models} numbers, at least 0 and not all 0.")
    return dataclasses.replace(mdp, weights=weights / weights.sum())


def with_end(states: tuple[str, ...]) -> tuple[str, ...]:
    """The labels, and a new one for the state that follows a terminated step."""
    end = "end"
    while end in states:
        end = f"({end})"
    return (*states, end)


def _normalised(
    transitions: Any, shape: tuple[int, ...], allowed: np.ndarray | None, labels: Labels
) -> tuple[Any, np.ndarray]:
    """The transitions with every offered action's totalling 1, and which those actions are."""
    dense = isinstance(transitions, np.ndarray)
    rows = transitions.reshape(-1, shape[-2]) if dense else transitions
    totals = (rows @ np.ones(rows.shape[1])).reshape(shape)
    if allowed is None:
        allowed = (totals != 0).reshape(-1, *shape[-2:]).any(axis=0)
    least = (rows if dense else rows.data).min(initial=1)
    if not np.isfinite(totals).all() or least < 0:
        raise InputError("probabilities must be finite, and at least 0.")
    wrong = allowed & (np.abs(totals - 1) > ROUNDING)
    if wrong.any():
        *model, state, action = place = tuple(np.argwhere(wrong)[0])
        within = f" in model {labels.models[model[0]]!r}" if model else ""
        mend = "Every model must offer the same actions." if model and not totals[place] else ""
        raise InputError(
            f"the probabilities of state {labels.states[state]!r}, action "
            f"{labels.actions[action]!r}{within} total {totals[place]:.6g}, not 1. "
            + (mend or "Look for an outcome that is missing, repeated or mistyped.")
        )
    if np.abs(totals - allowed).max() < 1e-14 and (dense or least > 0):
        return (np.ascontiguousarray(transitions) if dense else transitions), allowed
    scale = allowed / np.where(allowed, totals, 1)
    if dense:
        return np.ascontiguousarray(transitions * scale[..., None]), allowed
    transitions = transitions.copy()
    transitions.data *= np.repeat(scale.ravel(), np.diff(transitions.indptr))
    transitions.eliminate_zeros()
    return transitions, allowed


def _check_rewards(rewards: np.ndarray) -> None:
    if not (np.abs(rewards) <= LARGEST_REWARD).all():
        raise InputError(f"rewards must be finite, and at most {LARGEST_REWARD:g} in size.")


def _named(what: str, given: Iterable[Any] | None, numbered: tuple[str, ...]) -> tuple[str, ...]:
    if given is None:
        return numbered
    names = tuple(map(str, given))
    if not len(names) == len(set(names)) == len(numbered):
        raise InputError(f"the {what} need {len(numbered)} different labels.")
    return names
