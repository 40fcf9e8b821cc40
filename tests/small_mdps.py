"""Small random MDPs, and slow but plain ways to solve them."""

import itertools

import numpy as np

from tailwise import planning


def random_arrays(seed, states=3, actions=2, models=(), concentration=0.7):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, concentration), (*models, states, actions))
    return transitions, rng.integers(-5, 6, transitions.shape).astype(float)


def as_sparse(transitions, rewards):
    *model, state, action, to = places = np.nonzero(transitions)
    outcomes = (state, action, to, transitions[places], rewards[places])
    return planning.from_outcomes(*outcomes, model=model[0] if model else None)


def from_rows(*rows):
    """From (state, action, next state, probability, reward)."""
    return planning.from_outcomes(*zip(*rows, strict=True))


def exact_values(transitions, rewards, actions, discount):
    rows = np.arange(len(actions)), np.asarray(actions)
    paid = (transitions * rewards).sum(axis=-1)[rows]
    return np.linalg.solve(np.eye(len(actions)) - discount * transitions[rows], paid)


def stationary_policies(states, actions):
    return itertools.product(range(actions), repeat=states)


def all_distributions(transitions, rewards, discount, horizon, state=0):
    """The (returns, probabilities) of every policy that may depend on the whole history."""
    if horizon == 0:
        return [(np.zeros(1), np.ones(1))]
    found = []
    for masses, paid in zip(transitions[state], rewards[state], strict=True):
        branches = [
            [
                (paid[to] + discount * values, masses[to] * weights)
                for values, weights in all_distributions(
                    transitions, rewards, discount, horizon - 1, to
                )
            ]
            for to in np.flatnonzero(masses)
        ]
        found += [tuple(np.hstack(chosen)) for chosen in itertools.product(*branches)]
    return found


def played_out(transitions, rewards, policy):
    """The (returns, probabilities) of every path under `policy.act`."""
    paths = [(policy.start, 0.0, 1.0)]
    for step in range(policy.horizon):
        paths = [
            (to, earned + policy.discount**step * rewards[state, action, to], mass * chance)
            for state, earned, mass in paths
            for action in [int(policy.act(state, step, earned))]
            for to, chance in enumerate(transitions[state, action])
        ]
    return np.array(paths).T[1:]
