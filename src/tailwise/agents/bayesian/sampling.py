"""What the agents share that plan one policy for several models."""

from typing import Annotated

import numpy as np
from pydantic import Field

from tailwise.agents.bayesian import states
from tailwise.agents.bayesian.candidates import FinitePosterior
from tailwise.agents.bayesian.fitted import ANCHORS_PER_CENTRE
from tailwise.agents.bayesian.replanning import Posterior, ReplanningAgent, Tables
from tailwise.agents.protocol import Task
from tailwise.beliefs.logged import STICKS
from tailwise.planning import MDP
from tailwise.planning.limits import check_size
from tailwise.planning.mdp import DENSE_ENTRIES
from tailwise.risk import Mean, RiskMeasure
from tailwise.risk.moments import standard_deviation

MOST_DRAWN = 100_000_000
"""Probabilities in the models of one replan."""


class SamplingAgent(ReplanningAgent):
    """Plans one policy for several models drawn from the posterior."""

    samples: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Models that each replan draws."""

    def check(self, task: Task) -> None:
        super().check(task)
        rows = self.planned_states(task)
        sparse = states.is_tabular(task) and self.concentration is None and rows**2 > DENSE_ENTRIES
        size = self.samples * rows * task.actions.size * (2 * STICKS if sparse else rows)
        check_size("samples × a model's probabilities", size, MOST_DRAWN, "Lower samples.")

    def planned_states(self, task: Task) -> int:
        tabular = states.is_tabular(task)
        return states.state_count(task) if tabular else ANCHORS_PER_CENTRE * self.centres

    def drawn(self, posterior: Posterior, random: np.random.Generator) -> MDP:
        """A finite set is taken whole, with its weights."""
        if isinstance(posterior, FinitePosterior):
            return posterior.whole()
        return posterior.sample(random, self.samples)


def appraised(risk: RiskMeasure, values: np.ndarray, masses: np.ndarray) -> Tables:
    """What `explain` tells of each action, from its values as (model, state, action)."""
    masses = masses.reshape(-1, 1, 1)
    mean = Mean().score(values, masses)
    return {
        "mean": mean,
        "epistemic_risk": risk.score(values, masses),
        "disagreement": standard_deviation(values - mean, masses),
    }
