"""Gradient descent-ascent on a finite set, from sampled episodes. It needs no tree of histories."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from tailwise.minimax.descent import Learner, pace_after, paired
from tailwise.minimax.networks import RULED_OUT, SeesPosterior, Weights, first_weights, typical_loss
from tailwise.minimax.policies import PosteriorPolicy
from tailwise.minimax.problem import Problem

WIDTH, POLICY_RATE, PRIOR_RATE = 32, 5e-3, 0.15
SMOOTHING = 0.005
"""The prior settles on a softmax of the regrets, with this share of their size as temperature."""
PROBING = 0.3
"""The share of episodes spread evenly, so that every model's regret stays known."""
STEPS_A_ROUND, STEPS_TO_EVALUATE = 16_384, 4_000_000


class Learned(NamedTuple):
    policy: PosteriorPolicy
    prior: np.ndarray
    """The mean over the second half of the rounds."""
    regrets: np.ndarray
    """From fresh episodes in each model."""
    errors: np.ndarray
    """Their standard errors."""


class FiniteWorlds(NamedTuple):
    """Outcomes are listed by row `(model * states + state) * actions + action`."""

    network: SeesPosterior
    start: Array
    first: Array
    window: Array
    """The places in the longest row."""
    cumulative: Array
    event: Array
    next_state: Array
    evidence: Array
    """(event, model)"""
    model: Any = None
    """Each episode's."""

    @classmethod
    def of(cls, problem: Problem) -> "FiniteWorlds":
        events, pairs = problem.events, problem.mdp.allowed.size
        model, event = np.nonzero(events.likelihood)
        rows = model * pairs + events.first.searchsorted(event, side="right") - 1
        first = rows.searchsorted(np.arange(problem.mdp.rewards.size + 1))
        running = np.append(0, events.likelihood[model, event].cumsum())
        outcomes = (first, np.arange(np.diff(first).max()), running[1:] - running[first[rows]])
        seen = (event, events.next_state, events.log_likelihood.T.clip(RULED_OUT))
        return jax.device_put(cls(SeesPosterior.of(problem), problem.start, *outcomes, *seen))  # type: ignore[arg-type]

    def begin(self) -> tuple[Array, Array]:
        episodes, models = len(self.model), self.evidence.shape[1]
        return jnp.full(episodes, self.start, int), jnp.zeros((episodes, models))

    def logits(self, weights: Weights, step: Array, state: Array, memory: Array) -> Array:
        given = {"prior": jax.lax.stop_gradient(weights["prior"])}
        return self.network.logits(weights | given, step, state, memory)

    def loss(self, step: Array, state: Array) -> Array:
        return self.network.losses[step, state, :, self.model]

    def advance(self, state: Array, memory: Array, action: Array, luck: Array) -> Any:
        states, actions = self.network.barrier.shape
        row = (self.model * states + state) * actions + action
        first, last = self.first[row], self.first[row + 1] - 1
        places = first[:, None] + self.window
        passed = (places < last[:, None]) & (self.cumulative[places] <= luck[:, None])
        event, going = self.event[first + passed.sum(axis=1)], first <= last
        memory = jnp.where(going[:, None], memory + self.evidence[event], memory)
        memory -= memory.max(axis=1, keepdims=True)
        return jnp.where(going, self.next_state[event], state), memory


def descend_and_ascend(problem: Problem, steps: int, rounds: int, seed: int) -> Learned:
    """Train on episodes of `steps` steps. The prior's gradient is the regret in each model."""
    random = np.random.default_rng(seed)
    models, worlds = problem.mdp.models, FiniteWorlds.of(problem)
    weights = first_weights(worlds.network.shapes(WIDTH), random)
    learner = Learner(weights, problem.discount, steps, random)
    pairs = int(np.clip(STEPS_A_ROUND // steps // 2, 32, 256))

    logs, prior, (totals, seen) = np.zeros(models), np.zeros(models), np.zeros((2, models))
    for done in (count / rounds for count in range(rounds)):
        now = softmax(logs)
        # The policy's posterior starts from the present prior, so it answers a change at once.
        # Were it to follow by gradient steps alone, the two would circle the solution.
        learner.weights["prior"] = np.log(now + 0.01 / models).astype(np.float32)
        shares = (1 - PROBING) * now + PROBING / models
        model = shares.cumsum()[:-1].searchsorted((np.arange(pairs) + random.random()) / pairs)
        batch, importance = worlds._replace(model=paired(model)), (now / shares)[model]
        regrets = learner.learn(batch, importance, POLICY_RATE, pace_after(done))
        # A round may miss a model, so its regret is a fading mean.
        totals = 0.5 * totals + np.bincount(model, regrets, models)
        seen = 0.5 * seen + np.bincount(model, minlength=models)
        known = np.where(seen > 0, totals / seen.clip(1e-300), regrets.mean())
        ascent = (known / max(now @ known, 1e-9) - 1).clip(None, 3) - SMOOTHING * logs
        logs += PRIOR_RATE * max(0.1, 1 - done) * ascent
        prior += now * (done + 1 / rounds > 0.5)

    regrets, errors = typical_loss(problem) * _evaluate(learner, worlds, steps, pairs)
    policy = PosteriorPolicy(problem, jax.device_get(learner.weights))
    return Learned(policy, prior / prior.sum(), regrets, errors)


def _evaluate(learner: Learner, worlds: FiniteWorlds, steps: int, pairs: int) -> np.ndarray:
    """The regret in each model, and its standard error.

    A pilot finds where more episodes would sharpen the worst case. It is then set aside, so that
    its luck biases nothing.
    """
    models = worlds.evidence.shape[1]
    each = int(np.clip(STEPS_TO_EVALUATE // (8 * steps * models), 32, 20_000))

    def measured(counts: np.ndarray) -> np.ndarray:
        model = np.arange(models).repeat(counts)
        batches = np.resize(model, (math.ceil(len(model) / pairs), pairs))
        played = [learner.play(worlds._replace(model=paired(some)), pairs)[1] for some in batches]
        sample = np.concatenate(played)[: len(model)]
        means = np.bincount(model, sample) / counts
        squares = np.bincount(model, (sample - means[model]) ** 2)
        return np.array([means, np.sqrt(squares / (counts - 1) / counts)])

    means, errors = measured(np.full(models, each))
    need = errors**2 * (means + 4 * errors >= (means - errors).max()) + 1e-300
    return measured(each + (2 * each * models * need / need.sum()).astype(int))
