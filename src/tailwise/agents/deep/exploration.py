"""How an agent departs from its best action in training."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from tailwise.settings import PositiveShare, Settings, Share


class EpsilonGreedy(Settings):
    """A random action, with a probability that falls linearly and then stays."""

    start: Share = 1.0
    end: Share = 0.12
    decay: PositiveShare = 0.05
    """The share of training over which the probability falls."""

    def __call__(
        self, best: Int[Array, " env"], actions: int, progress: Float[Array, ""], key: Array
    ) -> Int[Array, " env"]:
        epsilon = self.start + (self.end - self.start) * jnp.minimum(progress / self.decay, 1)
        chance, choice = jax.random.uniform(key, (2, len(best)))
        return jnp.where(chance < epsilon, (choice * actions).astype(best.dtype), best)
