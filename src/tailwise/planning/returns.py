"""The distribution of a policy's whole discounted return, worked out or simulated."""

from typing import NamedTuple

import numpy as np

from tailwise.errors import check_whole
from tailwise.planning.chains import distances, graph
from tailwise.planning.limits import MOST_STEPS, check_size, generator, steps_that_matter
from tailwise.planning.mdp import MDP
from tailwise.planning.policy import TabularPolicy, values_from

NEGLIGIBLE = 1e-4
FEWEST_BINS, MOST_BINS = 16, 1024
USUAL_WORK, MOST_WORK = 20_000_000, 2_000_000_000
"""Atoms moved, over all steps."""
MOST_ATOMS = 20_000_000


class Returns(NamedTuple):
    """Atoms along the last axis, for each model. Any risk measure takes them: `risk(*returns)`."""

    values: np.ndarray
    masses: np.ndarray


def return_distribution(
    mdp: MDP, policy: TabularPolicy, *, bins: int | None = None, negligible: float = NEGLIGIBLE
) -> Returns:
    """The distribution of the return from the policy's start.

    Atoms of (state, return so far) are carried forward. In each state, those that fall in the same
    one of `bins` are merged into two with the same mean, variance and skew, so it is exact while no
    bin holds three. Once discounting leaves a `negligible` share, the rest counts at its mean.
    """
    policy.check_fits(mdp)
    first, next_state, probability, reward = mdp.outcomes
    steps = steps_that_matter(policy.discount, policy.horizon, negligible)
    steps = max(steps, len(policy.budget.actions) if policy.budget else 0)
    bins = affordable_bins(mdp, steps) if bins is None else bins
    check_whole("bins", bins, 1, 10 * MOST_ATOMS // (mdp.models * mdp.states))

    state = np.arange(mdp.models) * mdp.states + policy.start
    earned, mass, branches = np.zeros(mdp.models), np.ones(mdp.models), np.diff(first)
    for step in range(steps):
        row = state * mdp.actions + policy.choose(state % mdp.states, step, earned)
        counts = branches[row]
        entry = np.arange(counts.sum()) + np.repeat(first[row] + counts - counts.cumsum(), counts)
        earned = earned.repeat(counts) + policy.discount**step * reward[entry]
        mass = mass.repeat(counts) * probability[entry]
        state, earned, mass = _merged(next_state[entry], earned, mass, int(bins))
    earned += policy.discount**steps * values_from(mdp, policy, steps).take(state)

    order = np.lexsort((earned, state // mdp.states))
    model = state[order] // mdp.states
    place = np.arange(len(model)) - np.searchsorted(model, model)
    values, masses = np.zeros((2, mdp.models, place.max() + 1))
    values[model, place], masses[model, place] = earned[order], mass[order]
    return Returns(values, masses) if mdp.batched else Returns(values[0], masses[0])


def affordable_bins(mdp: MDP, steps: int) -> int:
    """As many bins as a second or two allows. Refuses a problem too large for the fewest."""
    atoms = 2 * int(np.diff(mdp.outcomes.first).reshape(-1, mdp.actions).max(axis=-1).sum())
    what = "for a return's distribution, the number of outcomes (of one action in each state)"
    most = min(MOST_ATOMS, MOST_WORK / steps) / FEWEST_BINS / 2
    check_size(what, atoms / 2, most, "Shorten the horizon, or use the mean or entropic risk.")
    return int(np.clip(USUAL_WORK // (atoms * steps), FEWEST_BINS, MOST_BINS))


def simulate(mdp: MDP, policy: TabularPolicy, episodes: int, *, seed: int = 0) -> np.ndarray:
    """The discounted returns of episodes from the policy's start, as ([model,] episode).

    With no horizon, an episode lasts until nothing more can be earned, or until discounting leaves
    a millionth.
    """
    check_whole("episodes", episodes, 1, MOST_ATOMS // mdp.models)
    policy.check_fits(mdp)
    first, next_state, probability, reward = mdp.outcomes
    endless = policy.discount == 1 and policy.horizon is None
    steps = MOST_STEPS if endless else steps_that_matter(policy.discount, policy.horizon, 1e-6)
    going = np.tile(~mdp.terminal, mdp.models)
    if endless:
        chain = mdp.following(policy.actions[-1])
        going = np.isfinite(distances(graph(chain), chain.rewards.ravel() != 0))

    random, cumulative = generator(seed), np.append(0, probability.cumsum())
    state = np.repeat(np.arange(mdp.models) * mdp.states + policy.start, int(episodes))
    earned = np.zeros(len(state))
    for step in range(steps):
        row = state * mdp.actions + policy.choose(state % mdp.states, step, earned)
        drawn = cumulative[first[row]] + random.random(len(row))
        entry = np.minimum(cumulative.searchsorted(drawn, side="right"), first[row + 1]) - 1
        earned += policy.discount**step * reward[entry]
        state = next_state[entry]
        if not going[state].any():
            break
    return earned.reshape(*mdp.rewards.shape[:-2], -1)


def _merged(
    state: np.ndarray, earned: np.ndarray, mass: np.ndarray, bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At most two atoms in each state's bins: the two-point Gauss rule of what the bin held."""
    low, high = np.full(state.max() + 1, np.inf), np.full(state.max() + 1, -np.inf)
    np.minimum.at(low, state, earned)
    np.maximum.at(high, state, earned)
    density = (bins - 0.5) / np.where(high > low + 1e-200, high - low, 1)
    cell = state * bins + ((earned - low[state]) * density[state]).astype(np.intp)

    total: np.ndarray = np.bincount(cell, mass)
    held = np.flatnonzero(total > 1e-290)
    total = total.clip(1e-290)
    mean = np.bincount(cell, mass * earned) / total
    deviation = earned - mean[cell]
    squares = mass * deviation * deviation
    total, mean = total[held], mean[held]
    variance = np.bincount(cell, squares)[held] / total
    third = np.bincount(cell, squares * deviation)[held] / total

    split = np.flatnonzero(variance > (1e-13 * mean) ** 2 + 1e-200)
    lean = third[split] / variance[split] / 2
    far = lean + np.copysign(np.sqrt(lean**2 + variance[split]), lean)
    near = -variance[split] / far
    far_value, far_mass = mean[split] + far, total[split] * near / (near - far)
    mean[split] += near
    total[split] -= far_mass
    return (
        np.append(held, held[split]) // bins,
        np.append(mean, far_value),
        np.append(total, far_mass),
    )
