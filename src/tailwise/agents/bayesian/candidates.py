"""A prior that says the task is one of a few known MDPs."""

import functools
import json
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from tailwise.agents.bayesian.counts import CountPosterior, Counts, span
from tailwise.agents.bayesian.states import is_tabular, state_count
from tailwise.agents.protocol import Task
from tailwise.beliefs import FiniteBelief
from tailwise.envs.tabular import OutcomeTable
from tailwise.planning import MDP
from tailwise.planning.limits import check_size
from tailwise.settings import SettingError

MOST_ENTRIES = 25_000_000
RULED_OUT = 1e-9
"""A model with less weight than this is left out of a plan, even of one for the worst case."""


def _read(given: Any) -> Any:
    return given if isinstance(given, str) and given == "task" else OutcomeTable.read(given)


Models = Annotated[OutcomeTable | Literal["task"] | None, BeforeValidator(_read)]


@functools.lru_cache(maxsize=4)
def offered_by(task: Task) -> OutcomeTable:
    if task.candidates is None:
        problem = "this task offers no candidate models. Give a file of them, or leave this out."
        raise SettingError("models", problem)
    return OutcomeTable(**json.loads(task.candidates))


def check_models(models: OutcomeTable, task: Task) -> None:
    """They may have one more state, for the end of an episode, as `from_gymnasium`'s have."""
    states, actions = len(models.states), len(models.actions)
    size = len(models.weights) * states * actions * states
    mend = "Give fewer models, or smaller ones."
    check_size("models × states × actions × states", size, MOST_ENTRIES, mend)
    ends = not _prior(models).transitions[:, -1].any()
    fits = states in (state_count(task), state_count(task) + ends) and actions == task.actions.size
    if not (is_tabular(task) and fits):
        raise SettingError(
            "models",
            f"they have {states} states and {actions} actions, but the task has an {task}. "
            "Give models of this task, or leave them out.",
        )


@functools.lru_cache(maxsize=4)
def _prior(models: OutcomeTable) -> FiniteBelief:
    return FiniteBelief.prior(models.to_mdp())


class FinitePosterior(CountPosterior):
    """The candidates, weighted by how well they account for what was seen.

    Rewards count only where the candidates' transitions agree: elsewhere they often repeat the
    same evidence. They are taken as normal, with their own variance after one as wide as can be.
    """

    def __init__(self, memory: Counts, candidates: OutcomeTable) -> None:
        super().__init__(memory, len(candidates.states))
        prior = _prior(candidates)
        self.reward_span = span(prior.rewards.min(), prior.rewards.max())
        counts, means, scatter = np.moveaxis(self._summaries, -1, 0)
        deviations = means - self._earned / np.maximum(self._visits, 1)
        squares = (scatter + counts * deviations**2).sum(axis=0) + self.reward_span**2
        alike = np.ptp(prior.transitions, axis=0).max(axis=-1) < 1e-12
        variance = np.where(alike & (np.ptp(prior.rewards, axis=0) > 0), squares, np.inf)
        self._belief = prior.updated(self._counts, self._earned, variance / (self._visits + 1))

    def sample(self, random: np.random.Generator, draws: int) -> MDP:
        return self._belief.sample(random, draws)

    def whole(self) -> MDP:
        kept = self._belief.weights > RULED_OUT
        return FiniteBelief(*(part[kept] for part in self._belief)).models()

    def likeliest(self) -> MDP:
        return self._belief.models()[int(self._belief.weights.argmax())]
