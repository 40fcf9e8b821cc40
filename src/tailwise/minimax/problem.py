"""A finite set of MDPs, one of which holds, and the regret of policies that adapt to it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning import MDP, weighted
from tailwise.planning.dynamic import backwards, best_actions, taken
from tailwise.planning.limits import check_size, check_timing
from tailwise.planning.policy import start_index

MOST_MODELS = 1000
MOST_ENTRIES = 50_000_000
"""In the table of losses, and in that of likelihoods."""
MOST_HISTORIES = 1_000_000
REWARD_NOISE = 1e-12
"""Rewards that differ by this share are one, or 0.1 + 0.2 against 0.3 would reveal the model."""

History = tuple[tuple[str, str, float], ...]
"""The state, action and reward of each step so far."""
Rule = Callable[[History, str], Any]
"""From the history and the state, an action's label or a mapping of labels to probabilities."""


class Events(NamedTuple):
    """All that can be seen after each action, in any model: a next state with a reward.

    Row `state * actions + action` holds the events from `first[row]` up to `first[row + 1]`.
    """

    first: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    likelihood: np.ndarray
    """(model, event)"""

    @classmethod
    def of(cls, mdp: MDP) -> "Events":
        state, action, to, probability, reward, model = mdp.listing()
        seen = np.column_stack([state * mdp.actions + action, to, reward])
        distinct, event = np.unique(seen, axis=0, return_inverse=True)
        steps, sizes = np.diff(distinct, axis=0, prepend=-np.inf), np.abs(distinct[:, 2])
        noise = REWARD_NOISE * sizes.clip(min(sizes.max(), 1))  # a 0 can have noise too
        new = steps[:, :2].any(axis=1) | (steps[:, 2] > noise)
        distinct, event = distinct[new], (new.cumsum() - 1)[event]
        mend = "Use fewer models, or round the rewards so that models share them."
        check_size("models × distinct outcomes", mdp.models * len(distinct), MOST_ENTRIES, mend)
        likelihood = np.zeros((mdp.models, len(distinct)))
        np.add.at(likelihood, (model, event), probability)
        first = distinct[:, 0].searchsorted(np.arange(mdp.allowed.size + 1))
        return cls(first, distinct[:, 1].astype(np.intp), distinct[:, 2], likelihood)

    @property
    def log_likelihood(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.likelihood)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """One episode in one of several models. The agent is not told which.

    A policy's *regret* in a model is that model's best expected return, less the policy's. It is
    also the expected discounted sum of the `losses` of the actions taken, which is how every
    method here works it out.
    """

    mdp: MDP
    horizon: int
    discount: float
    start: int
    events: Events
    losses: np.ndarray
    """(step, model, state, action): what an action gives away against that model's best."""
    optimal: np.ndarray
    """Each model's best expected return."""

    @classmethod
    def of(cls, mdp: MDP, horizon: int, discount: float = 1.0, start: Any = None) -> "Problem":
        """Check a set of models, and solve each. `start` is a state's label."""
        check_timing(discount, horizon or 0)
        mdp.check_is_set("minimax", "Add a 'model' column, or use `tailwise solve`.")
        check_size("the number of models", mdp.models, MOST_MODELS, "Use a sample of them.")
        size, mend = horizon * mdp.rewards.size, "Shorten the horizon, or use fewer models."
        check_size("steps × models × states × actions", size, MOST_ENTRIES, mend)
        first, losses = start_index(mdp, start), np.empty((int(horizon), *mdp.rewards.shape))

        def choose(step: int, scores: np.ndarray) -> np.ndarray:
            best = best_actions(mdp, scores)
            losses[step] = (taken(scores, best)[..., None] - scores) * mdp.allowed
            return best

        solved = backwards(mdp, len(losses), lambda _, values: mdp.backup(values, discount), choose)
        timing = (len(losses), float(discount), first)
        return cls(mdp, *timing, Events.of(mdp), losses, solved.values[:, first])

    def __repr__(self) -> str:
        return f"Problem({self.mdp}, horizon={self.horizon}, discount={self.discount})"

    def prior(self, weights: Any = None) -> np.ndarray:
        """Checked probabilities, from a list or a mapping of models' labels; by default, equal."""
        return weighted(self.mdp, np.ones(self.mdp.models) if weights is None else weights).masses

    def regrets(self, rule: Rule) -> np.ndarray:
        """The exact regret, in each model, of a policy that may use the whole history."""
        (states, actions, _), events = self.mdp.labels, self.events
        total, met = np.zeros(self.mdp.models), 0
        pending: list[tuple[History, int, np.ndarray]] = [((), self.start, total + 1)]
        while pending:
            history, state, reach = pending.pop()
            if self.mdp.terminal[state]:
                continue
            met += 1
            check_size("the number of histories", met, MOST_HISTORIES, "Shorten the horizon.")
            step, shares = len(history), self._shares(rule(history, states[state]), state)
            total += self.discount**step * reach * (self.losses[step, :, state] @ shares)
            for action in np.flatnonzero(shares).tolist() if step + 1 < self.horizon else ():
                for event in self.events_after(state, action):
                    onward = reach * shares[action] * events.likelihood[:, event]
                    if onward.any():
                        seen = (states[state], actions[action], float(events.reward[event]))
                        pending.append(((*history, seen), events.next_state[event], onward))
        return total

    def bayesian_regret(self, rule: Rule, prior: Any = None) -> float:
        """The mean of `regrets` under a prior."""
        return float(self.prior(prior) @ self.regrets(rule))

    def events_after(self, state: int, action: int) -> range:
        row = state * self.mdp.actions + action
        return range(self.events.first[row], self.events.first[row + 1])

    def _shares(self, choice: Any, state: int) -> np.ndarray:
        given = choice if isinstance(choice, Mapping) else {choice: 1}
        named = {str(action): share for action, share in given.items()}
        shares = np.array([named.get(action, 0) for action in self.mdp.labels.actions], float)
        shares *= self.mdp.allowed[state]
        if not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6):
            raise InputError(
                f"in state {self.mdp.labels.states[state]!r}, the policy must give an action on "
                f"offer, or probabilities of such actions that total 1. It gave {choice!r:.80}."
            )
        return shares
