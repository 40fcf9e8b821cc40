"""Descent-ascent over all transition tables: a Dirichlet prior against a policy that counts."""

import copy
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import digamma, log_softmax

from tailwise.beliefs.tabular import draw_log_gamma
from tailwise.compiled import jit
from tailwise.errors import InputError, check_whole, checked_seed
from tailwise.minimax.descent import Learner, pace_after, paired
from tailwise.minimax.networks import SeesCounts, Weights, first_weights
from tailwise.minimax.policies import CountingPolicy
from tailwise.planning.limits import LARGEST_REWARD, check_size, check_timing
from tailwise.risk import Estimate, estimate
from tailwise.risk.measure import checked_floats

WIDTH, PAIRS, ROUNDS, POLICY_RATE = 100, 16, 1000, 2e-3
PRIOR_RATE = 0.006
"""The prior must move slowly enough for the policy to keep up, or the policy forgets the rest."""
LEAST, MOST = 0.01, 100.0
"""The concentrations between which the ascent stays."""
MOST_COUNTS = 2_000_000
"""Steps × states × actions × states."""
CHALLENGE, CHALLENGE_RATE = 0.1, 0.05
"""To measure the gap, each side trains on alone for this share of the rounds."""


class DirichletSolution(NamedTuple):
    policy: CountingPolicy
    concentration: np.ndarray
    """The last prior, as (state, action, next state)."""
    regret: Estimate
    """The policy's Bayesian regret under that prior."""
    gap: float
    """What the prior and the policy gain by each training on alone. It is an estimate from
    below: another prior may be worse still."""


class DrawnWorlds(NamedTuple):
    start: Array
    cumulative: Float[Array, "episode state action state"]
    losses: Float[Array, "step state action pair"]

    def begin(self) -> tuple[Array, Array]:
        return self.start, jnp.zeros_like(self.cumulative)

    def logits(self, weights: Weights, step: Array, state: Array, memory: Array) -> Array:
        horizon, states, actions, _ = self.losses.shape
        return SeesCounts(states, actions, horizon).logits(weights, step, state, memory)

    def loss(self, step: Array, state: Array) -> Array:
        return self.losses[step, state, :, jnp.arange(len(state)) % self.losses.shape[-1]]

    def advance(self, state: Array, memory: Array, action: Array, luck: Array) -> Any:
        episode = jnp.arange(len(state))
        to = (self.cumulative[episode, state, action, :-1] <= luck[:, None]).sum(axis=1)
        _, states, actions, _ = memory.shape
        seen = jax.nn.one_hot((state * actions + action) * states + to, memory[0].size)
        return to, memory + seen.reshape(memory.shape)


class UnknownTransitions:
    """Every MDP with these `rewards[state, action]`. Episodes start in a state drawn evenly.

    A prior is a Dirichlet over the next state of each state and action, given by `concentration`,
    which broadcasts to (state, action, next state). With two states, these are Beta priors.
    """

    def __init__(self, rewards: Any, horizon: int, discount: float = 1.0) -> None:
        check_timing(discount, horizon or 0)
        rewards = checked_floats("rewards", rewards)
        if rewards.ndim != 2 or not rewards.size or not (abs(rewards) <= LARGEST_REWARD).all():
            raise InputError("rewards must be finite numbers, with the axes (state, action).")
        size, mend = horizon * rewards.size * len(rewards), "Shorten the horizon."
        check_size("steps × states × actions × states", size, MOST_COUNTS, mend)
        self._network = SeesCounts(len(rewards), rewards.shape[1], int(horizon))
        self._discount = float(discount)
        self._unit = float(np.ptp(rewards)) or 1.0
        self._rewards = ((rewards - rewards.min()) / self._unit).astype(np.float32)

    def solve(
        self, concentration: Any = 1.0, *, rounds: int = ROUNDS, seed: int = 0
    ) -> DirichletSolution:
        """A policy and a worst prior, by descent-ascent from `concentration`."""
        prior, (learner, random) = self._prior(concentration), self._untrained(rounds, seed)
        prior = self._train(learner, prior, rounds, random, POLICY_RATE, PRIOR_RATE)
        policy, rival, extra = self._policy(learner), copy.copy(learner), int(CHALLENGE * rounds)
        harder = self._train(learner, prior, extra, random, 0, CHALLENGE_RATE)
        self._train(rival, prior, extra, random, POLICY_RATE / 2, 0)
        met = [(policy, prior), (policy, harder), (self._policy(rival), prior)]
        own, upper, lower = (self.regret(*pair, models=512, seed=seed) for pair in met)
        gap = max(upper.value, own.value) - min(lower.value, own.value)
        return DirichletSolution(policy, prior, own, gap)

    def best_response(
        self, concentration: Any = 1.0, *, rounds: int = ROUNDS, seed: int = 0
    ) -> CountingPolicy:
        """A policy trained in the same way on one fixed prior."""
        prior, (learner, random) = self._prior(concentration), self._untrained(rounds, seed)
        self._train(learner, prior, rounds, random, POLICY_RATE, 0)
        return self._policy(learner)

    def regret(
        self, policy: CountingPolicy, concentration: Any = 1.0, *, models: int = 1024, seed: int = 0
    ) -> Estimate:
        """The policy's Bayesian regret, with a 95% interval, from two episodes in each model."""
        check_whole("models", models, 2, 1_000_000)
        if getattr(policy, "network", None) != self._network:
            raise InputError("the policy was made for other states, actions or another horizon.")
        prior, random = self._prior(concentration), _generator(seed, stream=1)
        learner = Learner(policy.weights, self._discount, self._network.horizon, random)
        batches = (self._draw(prior, random)[0] for _ in range(0, int(models), PAIRS))
        regrets = np.concatenate([learner.play(worlds, PAIRS)[1] for worlds in batches])
        return estimate("mean", self._unit * regrets[: int(models)])

    def _train(
        self,
        learner: Learner,
        prior: np.ndarray,
        rounds: int,
        random: np.random.Generator,
        policy_rate: float,
        prior_rate: float,
    ) -> np.ndarray:
        """Equations 3.18 and 3.19. The prior's gradient is by its score function."""
        mean, square = np.zeros((2, *prior.shape))
        for done in range(int(rounds)):
            pace, (worlds, logs) = pace_after(done / rounds), self._draw(prior, random)
            if policy_rate:
                regrets = learner.learn(worlds, np.ones(PAIRS), policy_rate, pace)
            else:
                regrets = learner.play(worlds, PAIRS)[1]
            if prior_rate:  # Adam, on the logarithms of the concentrations
                expected = digamma(prior) - digamma(prior.sum(axis=-1, keepdims=True))
                excess = (regrets - regrets.mean()) / (regrets.std() + 1e-12)
                gradient = prior * np.tensordot(excess, logs - expected, 1)
                mean += 0.1 * (gradient - mean)
                square += max(0.01, 1 / (1 + done)) * (gradient**2 - square)
                step = pace * prior_rate * mean / np.sqrt(square + 1e-12)
                prior = (prior * np.exp(step)).clip(LEAST, MOST)
        return prior

    def _draw(
        self, prior: np.ndarray, random: np.random.Generator
    ) -> tuple[DrawnWorlds, np.ndarray]:
        """Models from the prior, and the logarithms of their transitions, which never underflow."""
        gammas = draw_log_gamma(random, np.broadcast_to(prior, (PAIRS, *prior.shape)))
        logs = log_softmax(gammas, axis=-1)
        transitions = np.exp(logs).astype(np.float32)
        steps = np.zeros(self._network.horizon, np.int32)
        losses = _losses(np.moveaxis(transitions, 0, -1), self._rewards, self._discount, steps)
        start = paired(random.integers(len(prior), size=PAIRS))
        return DrawnWorlds(start, paired(transitions.cumsum(axis=-1)), losses), logs  # type: ignore[arg-type]

    def _prior(self, concentration: Any) -> np.ndarray:
        shape = (*self._rewards.shape, len(self._rewards))
        try:
            prior = np.broadcast_to(np.asarray(concentration, float), shape)
        except (TypeError, ValueError):
            raise InputError(f"concentration must be a number or of the shape {shape}.") from None
        if not ((prior >= 1e-100) & (prior <= 1e100)).all():
            raise InputError("concentration must be above 0 and finite. For 'never', pass 0.001.")
        return prior

    def _untrained(self, rounds: int, seed: int) -> tuple[Learner, np.random.Generator]:
        check_whole("rounds", rounds, 1, 1_000_000)
        random = _generator(seed, stream=0)
        weights = first_weights(self._network.shapes(WIDTH), random)
        return Learner(weights, self._discount, self._network.horizon, random), random

    def _policy(self, learner: Learner) -> CountingPolicy:
        return CountingPolicy(self._network, jax.device_get(learner.weights))


def _generator(seed: int, stream: int) -> np.random.Generator:
    """Training and evaluation have a stream each, so no policy is scored on its own lessons."""
    return np.random.default_rng([checked_seed(seed), stream])


@jit
def _losses(transitions: Array, rewards: Array, discount: Array, steps: Array) -> Array:
    """Backward induction in models along the last axis, for as many steps as `steps` has."""

    def back(values: Array, _: Array) -> tuple[Array, Array]:
        scores = rewards[..., None] + discount * (transitions * values).sum(axis=2)
        best = scores.max(axis=1)
        return best - best[0], best[:, None] - scores  # only differences matter, and stay small

    return jax.lax.scan(back, jnp.zeros(transitions.shape[2:]), steps, reverse=True)[1]
