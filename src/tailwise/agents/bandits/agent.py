"""What the rules share: choosing by an index, and the agent protocol."""

from abc import abstractmethod
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, PositiveInt

from tailwise.agents.bandits.evidence import Evidence
from tailwise.agents.protocol import Actions, Agent, Choice, Situation, Task, Transitions
from tailwise.envs.spaces import Observation
from tailwise.errors import InputError
from tailwise.risk import Mean, Risk
from tailwise.risk.arrays import Array, namespace

Pulls = tuple[Array, Array, Array]
"""Arms, rewards, and which of them are real."""


class KeyedDraws:
    """The methods of NumPy's `Generator` that rules use, drawn from a JAX key."""

    def __init__(self, key: Array) -> None:
        self._key = key

    def random(self, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(self._next(), shape)

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(self._next(), shape)

    def standard_gamma(self, shape: Array) -> Array:
        return (shape > 0) * jax.random.gamma(self._next(), jnp.where(shape > 0, shape, 1.0))

    def _next(self) -> Array:
        self._key, key = jax.random.split(self._key)
        return key


Draws = np.random.Generator | KeyedDraws


class ArmReport(NamedTuple):
    """What each arm has paid. Figures that need more pulls are NaN."""

    pulls: Array
    mean: Array
    standard_error: Array
    """Of the mean."""
    risk: Array
    """The rule's `risk` of the rewards. The arm with the highest is thought best."""


class BanditRule(Agent[Evidence, None, Pulls]):
    """Pulls the arm with the highest `index`. As an agent it ignores what it observes."""

    default_steps: PositiveInt = 10_000
    risk: Risk = Mean()
    """What is maximised, of the reward of one pull."""
    atoms: Annotated[int, Field(ge=2, le=1024)] = 32
    """Values that stand for each arm's rewards, unless `risk` is the mean."""

    @abstractmethod
    def index(self, evidence: Evidence, draws: Draws) -> Array:
        """A score for each arm. Takes NumPy or JAX arrays."""

    def choose(self, evidence: Evidence, draws: Draws, allowed: Array = None) -> Array:
        """An arm for each run. Ties are broken at random."""
        index = self.index(evidence, draws)
        return _highest(index, draws.random(index.shape), allowed)

    def estimate(self, evidence: Evidence) -> Array:
        """The `risk` of each arm's rewards so far."""
        atoms = evidence.atoms
        return self.risk.score_sorted(atoms.values, atoms.masses) if atoms else evidence.mean

    def best(self, evidence: Evidence, allowed: Array = None) -> Array:
        """The tried arm with the best estimate; among equals, that with the best mean."""
        xp = namespace(evidence.mean)
        estimate = xp.where(evidence.pulls > 0, self.estimate(evidence), -xp.inf)
        return _highest(estimate, evidence.mean, allowed)

    def report(self, evidence: Evidence) -> ArmReport:
        xp, pulls = namespace(evidence.mean), evidence.pulls
        tried, repeated = (xp.where(pulls > least, 1.0, xp.nan) for least in (0, 1))
        error = xp.sqrt(evidence.scatter / (repeated * pulls) / (pulls - 1))
        return ArmReport(pulls, tried * evidence.mean, error, tried * self.estimate(evidence))

    def no_evidence(self, xp: Any, *shape: int) -> Evidence:
        return Evidence.empty(xp, shape, 0 if self.risk == Mean() else self.atoms)

    def check_reward(self, reward: float) -> None:
        """Refuse a live reward that the rule cannot learn from."""

    def check(self, task: Task) -> None:
        if task.actions.kind != "discrete":
            raise InputError(
                "a bandit needs discrete actions, and these are continuous. Use sentinel-ac or td3."
            )

    def init(self, task: Task, key: Array) -> tuple[Evidence, None]:
        return self.no_evidence(jnp, task.actions.size), None

    def decide(self, task: Task, model: Evidence, observation: Observation) -> Actions:
        return self.best(_for_each(model, observation), _allowed(observation))

    def act(self, task: Task, model: Evidence, situation: Situation, key: Array) -> Choice:
        seen = situation.observation
        arms = self.choose(_for_each(model, seen), KeyedDraws(key), _allowed(seen))
        return Choice(arms, arms != self.decide(task, model, seen), situation.mood)

    def remember(
        self, task: Task, model: Evidence, memory: None, transitions: Transitions, key: Array
    ) -> tuple[None, Pulls]:
        pulls = transitions.action, transitions.reward, transitions.real
        return None, jax.tree.map(jnp.ravel, pulls)

    def update(self, task: Task, model: Evidence, batch: Pulls) -> tuple[Evidence, Array]:
        """The loss is the mean squared error of the arms' means as forecasts."""

        def learn(known: Evidence, pull: Pulls) -> tuple[Evidence, None]:
            after = known.updated(*pull[:2])
            return jax.tree.map(lambda *both: jnp.where(pull[2], *both), after, known), None

        arms, rewards, real = batch
        loss = jnp.mean((rewards - model.mean[arms]) ** 2, where=real)
        return jax.lax.scan(learn, model, batch)[0], loss

    def explain(self, task: Task, model: Evidence, observation: Observation) -> ArmReport:
        return ArmReport(*(part.T for part in self.report(_for_each(model, observation))))


def _highest(scores: Array, tie_breaks: Array, allowed: Array) -> Array:
    xp = namespace(scores)
    if allowed is None:
        leading = scores == scores.max(axis=0)
    else:
        leading = allowed & (scores == xp.where(allowed, scores, -xp.inf).max(axis=0))
    return xp.where(leading, tie_breaks, -xp.inf).argmax(axis=0)


def _for_each(model: Evidence, observation: Observation) -> Evidence:
    """The same evidence, with a run for each observation."""
    return jax.tree.map(lambda x: jnp.repeat(x[..., None], len(observation.parts[0]), -1), model)


def _allowed(observation: Observation) -> Array:
    return None if observation.allowed is None else observation.allowed.T
