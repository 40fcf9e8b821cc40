"""What a critic predicts at the start of each episode, and what then comes, on the same terms."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from tailwise.agents.deep.heads import Expectation
from tailwise.agents.deep.off_policy import OffPolicy
from tailwise.envs.foreign import Seen
from tailwise.envs.spaces import Choices
from tailwise.runs.policy import Policy
from tailwise.runs.taping import Wave


class Forecasts(NamedTuple):
    """Returns are discounted, and include the failure penalty."""

    values: Float[np.ndarray, "episode atom"]
    """The ensemble's possible returns after its first action."""
    masses: Float[np.ndarray, "episode atom"]
    realised: Float[np.ndarray, " episode"]
    borrowed: Float[np.ndarray, " episode"]
    """The discount at the time limit, where a draw from the critic stands in for what follows.
    It is 0 for an episode that terminated."""


class Forecaster:
    """Watches the waves of an evaluation."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._random = policy, np.random.default_rng(0)
        self._waves: list[Forecasts] = []

    @staticmethod
    def serves(policy: Any) -> bool:
        return isinstance(policy, Policy) and isinstance(policy.agent, OffPolicy)

    @property
    def means_only(self) -> bool:
        """Whether the critic learns no distribution."""
        return isinstance(getattr(self._policy.agent, "head", None), Expectation)

    def __call__(self, wave: Wave) -> None:
        agent: Any = self._policy.agent
        rewards = wave.turns.reward - agent.failure_penalty * wave.turns.failure
        earned = agent.discount ** np.arange(len(rewards)) @ rewards
        borrowed = np.where(wave.terminated, 0, agent.discount**wave.lengths)
        # A draw, since the critic's mean would narrow the distribution that is being checked.
        values, masses = self._predicted(wave.last)
        drawn = (masses.cumsum(axis=1) < self._random.random((len(masses), 1))).sum(axis=1)
        later = values[np.arange(len(values)), drawn.clip(max=values.shape[1] - 1)]
        found = Forecasts(*self._predicted(wave.first), earned + borrowed * later, borrowed)
        self._waves.append(Forecasts(*(part[: wave.played] for part in found)))

    def forecasts(self) -> Forecasts:
        return Forecasts(*map(np.concatenate, zip(*self._waves, strict=True)))

    def _predicted(self, seen: Seen) -> tuple[np.ndarray, np.ndarray]:
        """The members' mixture, for the action that the policy takes."""
        told, actions = self._policy.explain(*seen), self._policy.task.actions
        values, masses = told.values, told.masses * told.member_weights[..., None]
        if isinstance(actions, Choices):
            taken = self._policy.predict(seen.observation, action_masks=seen.allowed)[0]
            values, masses = (x[np.arange(len(x)), taken - actions.first] for x in (values, masses))
        return values.reshape(len(values), -1), masses.reshape(len(masses), -1)
