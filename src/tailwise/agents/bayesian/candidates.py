"""A prior that says the task is one of a few known MDPs."""

import functools
import os
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from tailwise.agents.bayesian.counts import CountPosterior, Counts
from tailwise.agents.bayesian.states import is_tabular, span, state_count
from tailwise.agents.protocol import Task
from tailwise.beliefs import FiniteBelief
from tailwise.envs.tabular import MOST_OUTCOMES, OutcomeTable
from tailwise.planning import MDP, read_mdp, stack
from tailwise.planning.limits import check_size
from tailwise.settings import NonNegative, SettingError, Settings

MOST_ENTRIES = 25_000_000
RULED_OUT = 1e-9
"""A model with less weight than this is left out of a plan, even of one for the worst case."""


class Candidates(Settings):
    """A weighted set of MDPs as plain data."""

    tables: tuple[OutcomeTable, ...]
    weights: tuple[NonNegative, ...]

    @classmethod
    def of(cls, models: MDP) -> Self:
        mend = "Give fewer models, or smaller ones."
        check_size("the number of outcomes", len(models.outcomes.reward), MOST_OUTCOMES, mend)
        size = models.rewards.size * models.states
        check_size("models × states × actions × states", size, MOST_ENTRIES, mend)
        each = [models[index] for index in range(models.models)] if models.batched else [models]
        return cls(tables=tuple(map(OutcomeTable.of, each)), weights=tuple(models.masses))

    @property
    def states(self) -> int:
        return len(self.tables[0].states)

    def check(self, task: Task) -> None:
        """The models may have one more state, for the end of an episode, as `from_gymnasium`'s."""
        belief, states = _prior(self), state_count(task)
        fits = self.states == states or (
            self.states == states + 1 and not belief.transitions[:, -1].any()
        )
        actions = len(self.tables[0].actions)
        if not (is_tabular(task) and fits and actions == task.actions.size):
            raise SettingError(
                "models",
                f"they have {self.states} states and {actions} actions, but the task has an "
                f"{task}. Give models of this task, or leave them out.",
            )


def _read(given: Any) -> Any:
    if isinstance(given, str | os.PathLike):
        given = read_mdp(os.fspath(given))
    if isinstance(given, list | tuple) and all(isinstance(each, MDP) for each in given):
        given = stack(given)
    return Candidates.of(given) if isinstance(given, MDP) else given


Models = Annotated[Candidates | None, BeforeValidator(_read)]


@functools.lru_cache(maxsize=4)
def _prior(candidates: Candidates) -> FiniteBelief:
    mdps = [table.to_mdp() for table in candidates.tables]
    return FiniteBelief.prior(stack(mdps, weights=candidates.weights))


class FinitePosterior(CountPosterior):
    """The candidates, weighted by how well they account for what was seen.

    Rewards count only where the candidates' transitions agree: elsewhere they often repeat the
    same evidence. They are taken as normal, with their own variance after one as wide as can be.
    """

    def __init__(self, memory: Counts, candidates: Candidates) -> None:
        super().__init__(memory, candidates.states)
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
