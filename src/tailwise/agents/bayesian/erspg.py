"""Epistemic risk-sensitive policy gradient (thesis Algorithm 1), with exact values."""

import dataclasses
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from pydantic import Field
from scipy.special import softmax

from tailwise.agents.bayesian.acting import among_allowed
from tailwise.agents.bayesian.replanning import Plan, Posterior, Tables
from tailwise.agents.bayesian.sampling import SamplingAgent, appraised
from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation
from tailwise.planning import MDP
from tailwise.planning.dynamic import evaluate_chain
from tailwise.planning.epistemic import over_models
from tailwise.risk import RiskMeasure
from tailwise.settings import Positive

WIDEST_LOGITS = 8.0
"""A policy that was sure under an earlier belief can then change its mind in a few steps."""
NUDGE = 1e-6


def model_weights(models: MDP, risk: RiskMeasure, values: np.ndarray) -> np.ndarray:
    """The derivative of the risk by each model's value. For the entropic risk, it is
    softmax(log weight - aversion × value)."""
    step = NUDGE * (np.ptp(values) or 1)
    centred, nudges = (values - values.mean())[:, None], step * np.eye(len(values))
    up, down = (over_models(models, risk, centred + sign * nudges) for sign in (1, -1))
    return (up - down) / (2 * step)


def policy_gradient(
    models: MDP,
    logits: np.ndarray,
    start: np.ndarray,
    discount: float,
    risk: RiskMeasure,
    horizon: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """How the risk of the models' expected returns from `start` grows with each action's
    probability, less the policy's average of that; and each action's value in each model.

    Times the probabilities, the first is the gradient by the logits. A `horizon` cuts sums short.
    """
    chain = models.mixing(softmax(logits + models.barrier, axis=-1))
    values = evaluate_chain(chain, discount, horizon)
    # The discounted visits to each state are the values of the reversed chain that pays `start`.
    back = chain.transitions.swapaxes(1, 3) if chain.dense else chain.transitions.T.tocsr()
    paid = np.broadcast_to(start[:, None], chain.rewards.shape)
    reverse = dataclasses.replace(chain, transitions=back, rewards=paid)
    visits = evaluate_chain(reverse, discount, horizon)
    scores = models.backup(values, discount)
    weights = model_weights(models, risk, values @ start)[:, None] * np.maximum(visits, 0)
    advantages = (scores - values[..., None]) * models.allowed
    return (weights[..., None] * advantages).sum(axis=0), scores


class ERSPG(SamplingAgent):
    """A softmax policy, whose logits are its `preference`, climbs the risk of its expected return
    over the drawn models. It trains by draws from the policy, and decides by its likeliest action.
    """

    updates: Annotated[int, Field(ge=1, le=10_000)] = 4
    """Natural gradient steps at each replan."""
    learning_rate: Positive = 0.5
    """How far one step moves a state's logits apart, whatever the scale of the rewards."""

    def try_out(self, task: Task, model: Plan, observation: Observation, key: Array) -> Array:
        logits = among_allowed(self.read(task, model, "preference", observation), observation)
        return jax.random.categorical(key, logits).astype(jnp.int32)

    def plan(self, posterior: Posterior, model: Plan, random: np.random.Generator) -> Tables:
        models = self.drawn(posterior, random)
        logits = posterior.spread_out(np.asarray(model.tables["preference"], float), model.basis)
        problem = posterior.start, self.discount, self.epistemic_risk, posterior.horizon
        for _ in range(self.updates):
            slopes, scores = policy_gradient(models, logits, *problem)
            sizes = np.ptp(slopes, axis=-1, keepdims=True)
            logits = logits + self.learning_rate * slopes / np.where(sizes > 0, sizes, 1)
            best = (logits + models.barrier).max(axis=-1, keepdims=True)
            logits = (logits - best).clip(-WIDEST_LOGITS, 0)
        return appraised(self.epistemic_risk, scores, models.masses) | {"preference": logits}
