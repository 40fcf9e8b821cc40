"""The agent's half of gradient descent-ascent (thesis eq. 3.18), for any family of models.

Episodes come in pairs that share a model and its luck, and differ only in the policy's own draws.
Each is then the other's baseline.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from tailwise.compiled import jit
from tailwise.minimax.networks import Weights

STRATA = 96
"""A gradient uses one step from each of this many stretches of an episode."""
FORESIGHT = 0.99
"""An action is blamed for a later loss by this factor a step. Past about 100 steps, the blame
would be mostly noise."""
ENTROPY = 0.3
"""The bonus at a full step, as a share of the mean loss. It keeps both sides of a choice tried."""
OPTIMISER = optax.scale_by_adam(b2=0.99)


class Worlds(Protocol):
    """A batch of models, each with an episode to play: a tree of arrays with these methods."""

    def begin(self) -> tuple[Array, Array]:
        """The states, and the policy's empty memories."""

    def logits(self, weights: Weights, step: Array, state: Array, memory: Array) -> Array: ...

    def loss(self, step: Array, state: Array) -> Float[Array, "episode action"]:
        """What each action gives away against the best in the episode's own model."""

    def advance(self, state: Array, memory: Array, action: Array, luck: Array) -> Any:
        """The next states and memories. `luck` is uniform between 0 and 1."""


class Played(NamedTuple):
    """Each field is ([step,] episode, ...)."""

    state: Array
    memory: Array
    action: Array
    loss: Array
    """Its mean over the policy's actions."""


class Learner:
    """A policy's weights, and the steps that lower their regret."""

    def __init__(self, weights: Weights, discount: float, steps: int, random: np.random.Generator):
        self.weights, self._moments, self._random = weights, OPTIMISER.init(weights), random
        self._discounts = (discount ** np.arange(steps)).astype(np.float32)
        # Stretches are single steps at first, where what is tried matters most.
        edges = np.unique(np.geomspace(8, steps + 8, STRATA + 1).round().astype(int)) - 8
        self._edges = edges if steps > STRATA else np.arange(steps + 1)

    def play(self, worlds: Worlds, pairs: int) -> tuple[Played, np.ndarray]:
        """The episodes, and an estimate of the regret in each pair's model."""
        draws = self._random.random((len(self._discounts), 3, pairs), np.float32)
        played, regrets = _play(self.weights, worlds, draws, self._discounts)
        return played, np.asarray(regrets, float)

    def learn(self, worlds: Worlds, importance: np.ndarray, rate: float, pace: float) -> np.ndarray:
        """Play, and take a step of `pace` × `rate` in which each pair counts by `importance`."""
        played, regrets = self.play(worlds, len(importance))
        steps = self._random.integers(self._edges[:-1], self._edges[1:])
        counted = np.outer(np.diff(self._edges), paired(importance))
        batch = (worlds, played, self._discounts, steps, counted)
        self.weights, self._moments = _descend(self.weights, self._moments, rate, pace, batch)
        return regrets


def paired(per_model: np.ndarray) -> np.ndarray:
    """An entry for each episode, from one for each pair."""
    return np.concatenate([per_model, per_model])


def pace_after(done: float) -> float:
    """The share of a full step to take, after this share of the rounds."""
    return min(1.0, 0.1 + 30 * done, 2 * (1 - done))


@jit
def _play(weights: Weights, worlds: Worlds, draws: Array, discounts: Array) -> tuple[Played, Array]:
    def step(now: tuple[Array, Array], given: tuple[Array, Array]) -> Any:
        (state, memory), (time, draws) = now, given
        shares = jax.nn.softmax(worlds.logits(weights, time, state, memory))
        passed = shares.cumsum(axis=1)
        action = (passed < (1 - draws[1:].reshape(-1, 1)) * passed[:, -1:]).sum(axis=1)
        loss = (shares * worlds.loss(time, state)).sum(axis=1)
        following = worlds.advance(state, memory, action, jnp.tile(draws[0], 2))
        return following, Played(state, memory, action, loss)

    _, played = jax.lax.scan(step, worlds.begin(), (jnp.arange(len(draws)), draws))
    return played, (discounts @ played.loss).reshape(2, -1).mean(axis=0)


@jit
def _descend(weights: Weights, moments: Any, rate: Array, pace: Array, batch: Any) -> Any:
    worlds, played, discounts, steps, counted = batch
    losses = discounts[:, None] * played.loss
    temperature = ENTROPY * pace * losses.sum(axis=0).mean() / discounts.sum()
    _, later = jax.lax.scan(
        lambda ahead, loss: (loss + FORESIGHT * ahead, ahead), 0 * losses[0], losses, reverse=True
    )
    excess = later - jnp.roll(later, later.shape[1] // 2, axis=1)

    def surrogate(weights: Weights, step: Array) -> Array:
        """Its gradient is exact for this step's loss, and REINFORCE's for the later ones."""
        state, memory, action = played.state[step], played.memory[step], played.action[step]
        logs = jax.nn.log_softmax(worlds.logits(weights, step, state, memory))
        now = discounts[step] * jnp.exp(logs) * (worlds.loss(step, state) + temperature * logs)
        after = jax.nn.one_hot(action, logs.shape[1]) * logs * excess[step, :, None]
        return (now + after).sum(axis=1)

    each_step = jax.vmap(surrogate, (None, 0))
    gradient = jax.grad(lambda at: jnp.sum(counted * each_step(at, steps)))(weights)
    # Each batch counts alike, whatever the size of its models' regrets.
    gradient = optax.tree.scale(1 / (optax.tree.norm(gradient) + 1e-12), gradient)
    change, moments = OPTIMISER.update(gradient, moments)
    return optax.tree.add_scale(weights, -pace * rate, change), moments
