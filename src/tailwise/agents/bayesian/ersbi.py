"""Agents that follow one policy for many drawn models (thesis Algorithm 2)."""

import numpy as np

from tailwise.agents.bayesian.replanning import Plan, Posterior, Tables
from tailwise.agents.bayesian.sampling import SamplingAgent, appraised
from tailwise.agents.bayesian.states import is_tabular
from tailwise.agents.protocol import Task
from tailwise.errors import InputError
from tailwise.planning import ersbi
from tailwise.risk import CVaR, Mean, Risk
from tailwise.settings import SettingError


class ERSBI(SamplingAgent):
    """Epistemic risk-sensitive backward induction, for tabular tasks.

    Its `preference` ranks the actions: the plan's own first, and the others by their risk.
    """

    epistemic_risk: Risk = CVaR(0.5)

    def _check_spaces(self, task: Task) -> None:
        super()._check_spaces(task)
        if not is_tabular(task):
            raise InputError("this agent needs Discrete observations. Use bbi, erspg or psrl.")

    def plan(self, posterior: Posterior, model: Plan, random: np.random.Generator) -> Tables:
        models = self.drawn(posterior, random)
        values, actions = ersbi(models, self.discount, self.epistemic_risk)
        told = appraised(self.epistemic_risk, models.backup(values, self.discount), models.masses)
        # The best policy of a cycle need not be greedy in its own scores.
        scores = np.where(
            np.eye(models.actions, dtype=bool)[actions], np.inf, told["epistemic_risk"]
        )
        return told | {"preference": scores.argsort(axis=-1).argsort(axis=-1)}


class MMBI(ERSBI):
    """Multi-model backward induction (Dimitrakakis 2011): ERSBI with the mean."""

    epistemic_risk: Risk = Mean()

    def check(self, task: Task) -> None:
        super().check(task)
        if self.epistemic_risk != Mean():
            raise SettingError("epistemic_risk", "mmbi takes the mean over models. Use ersbi.")
