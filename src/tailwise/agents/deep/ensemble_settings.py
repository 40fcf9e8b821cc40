"""The settings of the agents that learn from replay, and which of them go together."""

import warnings
from typing import Annotated, Any, Literal

import jax
from pydantic import Field

from tailwise.agents.deep.heads import Categorical, Expectation, Head, Quantiles
from tailwise.agents.deep.learner import MOST_UPDATES, DeepAgent
from tailwise.agents.protocol import Batch, Environments, Memory, Model, RoundLength, Task
from tailwise.risk import CVaR, Mean, Risk, VaR, WorstCase
from tailwise.settings import NonNegative, PositiveShare, SettingError, Share

Members = Annotated[int, Field(ge=1, le=64)]
Stretch = Annotated[int, Field(ge=1, le=32)]
Backup = Literal["shared", "own", "worst"]
ONE_OUTCOME_RISKS = (VaR, WorstCase)
DEFAULT_REPLAY_BYTES = 2 * 10**9


class EnsembleSettings(DeepAgent[Model, Memory, Batch]):
    risk: Risk = CVaR(0.25)
    epistemic_risk: Risk = CVaR(0.5)
    risk_warm_up: Share = 0.5
    """The share of training over which the score moves from the mean to `risk`. An agent that is
    averse from the start can settle on crawling, before it has learned to overtake safely."""
    members: Members = 4
    mask_probability: PositiveShare = 0.9
    """The chance that a member learns from a transition."""
    ftrl_rate: NonNegative = 1.0
    """λ: how fast a member's weight falls with its divergence from the rest. 0 weights equally."""
    prior_scale: NonNegative = 0.0
    """The size of a fixed random function in each member, which keeps them apart where there are
    no data (Osband et al. 2018). At 8 it is about as large as the range of returns."""
    anchoring: NonNegative = 0.0
    """The weight in the loss of each member's squared distance from its first weights."""
    head: Head = Quantiles(16)
    backup: Backup = "shared"
    """Members back up their returns after the ensemble's best action, or after their own best;
    or all back up the returns of the one that is gloomiest about the ensemble's."""
    n_steps: Stretch = 3
    """Rewards that a target sums before it bootstraps."""

    environments: Environments = 8
    round_length: RoundLength = 4
    overlap: bool = True
    replay_size: Annotated[int, Field(ge=1, le=10**8)] = 200_000
    """Transitions that are kept, rounded up to whole rounds."""
    priority_exponent: Share = 0.0
    """Transitions are replayed in proportion to their error to this power. 0 is uniform."""
    priority_correction: Share = 0.5
    """How far importance weights undo that bias at the start. It rises to 1 by the end."""
    warm_up: Annotated[int, Field(ge=0)] = 500
    """Transitions before learning begins."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 128
    schedule: Literal["steady", "triangular"] = "steady"
    """A pass in every round, or only in rounds 1, 3, 6, 10 and so on."""
    target_rate: PositiveShare = 0.1
    """How far the target network moves towards the learned one."""
    target_period: Annotated[int, Field(ge=1)] = 1
    """Passes between those moves."""

    def defaults_for(self, task: Task) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if self.members == 1:
            defaults |= {"epistemic_risk": Mean(), "mask_probability": 1.0}
        if isinstance(self.head, Categorical) and isinstance(self.risk, ONE_OUTCOME_RISKS):
            defaults["head"] = type(self).model_fields["head"].default
        if isinstance(self.head, Expectation):
            defaults["risk"] = Mean()
        if any(part.kind == "image" for part in task.parts):
            defaults["batch_size"] = 32
        transition_bytes = 2 * sum(part.nbytes for part in jax.tree.leaves(task.blank()))
        if self.replay_size * transition_bytes > DEFAULT_REPLAY_BYTES:
            defaults["replay_size"] = max(DEFAULT_REPLAY_BYTES // transition_bytes, 1)
        if self.warm_up > task.steps // 2:
            defaults["warm_up"] = task.steps // 2
        return defaults

    def defaults_for_batch(self, environments: int) -> dict[str, Any]:
        defaults = super().defaults_for_batch(environments)
        growth = environments * defaults["round_length"] / self.round_steps
        return defaults | {
            "updates": min(max(round(self.updates * growth), 1), MOST_UPDATES),
            "target_rate": 1 - (1 - self.target_rate) ** growth
            if growth != 1
            else self.target_rate,
        }

    def check(self, task: Task) -> None:
        super().check(task)
        if self.members == 1:
            self._refuse_epistemic_risk("Set members above 1, or use sentinel or sentinel-ac.")
        if isinstance(self.head, Expectation) and self.risk != Mean():
            raise SettingError(
                "risk",
                f"this agent learns only the mean return, so it cannot act on {self.risk}. Use "
                "sentinel, qr-dqn, c51 or sentinel-ac, or set head to quantile.",
            )
        if self.warm_up >= task.steps:
            raise SettingError(
                "warm_up", f"it leaves none of the {task.steps:,} steps to learn in."
            )
        if isinstance(self.head, Categorical):
            self._check_categorical(task, self.head.support)

    def _check_categorical(self, task: Task, support: tuple[float, float] | None) -> None:
        if isinstance(self.risk, ONE_OUTCOME_RISKS):
            raise SettingError(
                "risk",
                f"{self.risk} picks one of a categorical head's fixed atoms, so most actions would "
                "tie. Use the quantile head, or a CVaR.",
            )
        possible = self.possible_returns(task)
        if not (support or possible or self.track_returns):
            raise SettingError(
                "track_returns",
                "the environment has no reward_range, so a categorical head needs this, or "
                "head.support.",
            )
        if support and possible and (support[0] > possible.low or support[1] < possible.high):
            warnings.warn(
                f"returns can lie between {possible.low:.3g} and {possible.high:.3g}, so "
                f"head.support {support} may clip them. Leave it unset to cover them all.",
                stacklevel=2,
            )
