"""A policy for a tabular MDP, which may depend on the step and on the return so far."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from tailwise.errors import InputError
from tailwise.planning.chains import chain_values
from tailwise.planning.dynamic import backwards, checked_policy
from tailwise.planning.limits import check_timing
from tailwise.planning.mdp import MDP, Labels


class Budget(NamedTuple):
    """Actions by the budget: what the rest of the episode must earn for its return to be `target`.

    Each state has evenly spaced budgets, and the nearest one decides.
    """

    target: float
    low: np.ndarray
    spacing: np.ndarray
    actions: np.ndarray
    """(step, state, budget)"""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TabularPolicy:
    """A policy with the problem that it was made for. `stationary_policy` makes one by hand."""

    actions: np.ndarray
    """(step, state). The last step's actions hold from then on."""
    terminal: np.ndarray
    labels: Labels
    discount: float
    horizon: int | None
    start: int
    budget: Budget | None = None
    """For as many steps as it covers, this decides in place of `actions`."""

    @classmethod
    def of(
        cls, mdp: MDP, actions: np.ndarray, discount: float, horizon: int | None, start: int
    ) -> "TabularPolicy":
        labels = mdp.labels._replace(models=())
        steps = None if horizon is None else int(horizon)
        return cls(np.atleast_2d(actions), mdp.terminal, labels, float(discount), steps, start)

    def __repr__(self) -> str:
        return f"TabularPolicy(by {', '.join(self.depends_on)}; {len(self.terminal)} states)"

    @property
    def depends_on(self) -> list[str]:
        if self.budget is not None:
            return ["state", "step", "earned"]
        return ["state", "step"] if (self.actions != self.actions[0]).any() else ["state"]

    def act(self, state: Any, step: int = 0, earned: float = 0.0) -> str | None:
        """The label of the action in a labelled state, or `None` if the state is terminal.

        `step` counts from 0, and `earned` is the sum of `discount**t * reward` over earlier steps.
        """
        index = self._index.get(str(state))
        index = self.labels.state_index(state) if index is None else index
        if step < 0 or step % 1 or not np.isfinite(earned):
            raise InputError("step must be a whole number from 0, and earned must be finite.")
        if self.terminal[index]:
            return None
        return self.labels.actions[int(self.choose(index, int(step), earned))]

    def choose(self, states: Any, step: int, earned: Any) -> np.ndarray:
        """`act` for arrays of indices, unchecked."""
        if self.budget is None or step >= len(self.budget.actions):
            return self.stage(step)[states]
        target, low, spacing, actions = self.budget
        place = ((target - earned) / self.discount**step - low[states]) / spacing[states]
        return actions[step][states, np.rint(np.clip(place, 0, actions.shape[-1] - 1)).astype(int)]

    def stage(self, step: int) -> np.ndarray:
        return self.actions[min(step, len(self.actions) - 1)]

    def first_actions(self) -> dict[str, str]:
        """The action at the first step, for each state that has any."""
        states = np.flatnonzero(~self.terminal)
        chosen = zip(states.tolist(), self.choose(states, 0, 0.0).tolist(), strict=True)
        return {self.labels.states[state]: self.labels.actions[action] for state, action in chosen}

    def summary(self) -> dict[str, Any]:
        start = self.labels.states[self.start]
        return {"start": start, "policy": self.first_actions(), "depends_on": self.depends_on}

    def check_fits(self, mdp: MDP) -> None:
        if mdp.labels[:2] != self.labels[:2]:
            raise InputError("the policy was made for an MDP with other states or actions.")
        used = np.zeros_like(mdp.allowed)
        used[np.arange(mdp.states), self.actions] = True
        for stage in self.budget.actions if self.budget else ():
            np.put_along_axis(used, stage, True, axis=1)
        checked_policy(mdp, used / used.sum(axis=-1, keepdims=True))

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels.states)}


def stationary_policy(
    mdp: MDP, actions: Any, discount: float, horizon: int | None = None, start: Any = None
) -> TabularPolicy:
    """A policy from a mapping of states' labels to actions' labels, or from actions' indices."""
    check_timing(discount, horizon)
    if isinstance(actions, dict):
        index = {label: place for place, label in enumerate(mdp.labels.actions)}
        named = {str(state): index.get(str(action), -1) for state, action in actions.items()}
        actions = [named.get(state, -1) for state in mdp.labels.states]
    if np.shape(actions) != (mdp.states,):
        raise InputError(f"give one action for each of the {mdp.states} states.")
    checked = checked_policy(mdp, actions)
    return TabularPolicy.of(mdp, checked, discount, horizon, start_index(mdp, start))


def start_index(mdp: MDP, start: Any) -> int:
    """A labelled state's index; by default, that of the first state that has an action."""
    return int(mdp.terminal.argmin()) if start is None else mdp.labels.state_index(start)


def values_from(mdp: MDP, policy: TabularPolicy, step: int = 0) -> np.ndarray:
    """Each model's and state's expected return from a step on, under the policy's `actions`."""
    end, final = policy.horizon, None
    if end is None:
        end = len(policy.actions) - 1
        final = chain_values(mdp.following(policy.actions[-1]), policy.discount)
    return backwards(
        mdp,
        max(end - step, 0),
        lambda _, values: mdp.backup(values, policy.discount),
        lambda later, _: policy.stage(step + later),
        final,
    ).values
