"""A ring buffer of transitions, and multi-step returns from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tailwise.agents.protocol import Transitions


class Sample(NamedTuple):
    """Stretches of one or more steps."""

    observation: Float[Array, "batch ..."]
    action: Int[Array, " batch"]
    mask: Bool[Array, "batch member"]
    reward: Float[Array, " batch"]
    """The discounted sum over the stretch."""
    discount: Float[Array, " batch"]
    """What the return after the stretch is multiplied by."""
    reached: Float[Array, "batch ..."]


class Replay(NamedTuple):
    """The latest rounds of transitions, in time order for each environment."""

    transitions: Transitions
    mask: Bool[Array, "step env member"]
    """Which members learn from each transition. It is drawn once, when the transition is stored."""
    rounds: Int[Array, ""]
    """Rounds stored so far, those since overwritten included."""

    @classmethod
    def empty(
        cls, steps: int, environments: int, observation_shape: tuple[int, ...], members: int
    ) -> "Replay":
        def zeros(dtype: type, *shape: int) -> Array:
            return jnp.zeros((steps, environments, *shape), dtype)

        transitions = Transitions(
            observation=zeros(jnp.float32, *observation_shape),
            action=zeros(jnp.int32),
            explored=zeros(bool),
            reward=zeros(jnp.float32),
            reached=zeros(jnp.float32, *observation_shape),
            terminated=zeros(bool),
            truncated=zeros(bool),
            failure=zeros(bool),
        )
        return cls(transitions, zeros(bool, members), jnp.zeros((), jnp.int32))

    def add(self, transitions: Transitions, mask: Bool[Array, "step env member"]) -> "Replay":
        """Store a round over the oldest. The buffer's length must be a multiple of a round's."""
        start = self.rounds * len(mask) % len(self.mask)
        stored, masks = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(
                old, new.astype(old.dtype), start, axis=0
            ),
            (self.transitions, self.mask),
            (transitions, mask),
        )
        return Replay(stored, masks, self.rounds + 1)

    def stretches(
        self,
        first: Int[Array, " batch"],
        env: Int[Array, " batch"],
        *,
        written: Int[Array, ""],
        n_steps: int,
        discount: float,
    ) -> Sample:
        """Up to `n_steps` from each `first`, counted since training began; `written` exist so far.

        A stretch stops at the end of an episode, at the newest step, and before an action that
        explored, whose consequences are not those of the policy being learned.
        """
        length, environments = self.mask.shape[:2]
        flat, mask = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:]), (self.transitions, self.mask)
        )
        steps = first + jnp.arange(n_steps)[:, None]
        places = steps % length * environments + env

        def read(field: Array, place: Array) -> Array:
            return field.at[place].get(mode="promise_in_bounds")

        rewards, terminated = read(flat.reward, places), read(flat.terminated, places)
        ended = terminated | read(flat.truncated, places)
        joins = ~read(flat.explored, places) & (steps < written)

        reward, last = rewards[0], places[0]
        remaining = discount * ~terminated[0]  # a time limit still bootstraps
        going = jnp.ones_like(ended[0])
        for step in range(1, n_steps):
            going &= ~ended[step - 1] & joins[step]
            reward = jnp.where(going, reward + remaining * rewards[step], reward)
            remaining = jnp.where(going, remaining * discount * ~terminated[step], remaining)
            last = jnp.where(going, places[step], last)
        return Sample(
            observation=read(flat.observation, places[0]),
            action=read(flat.action, places[0]),
            mask=read(mask, places[0]),
            reward=reward,
            discount=remaining,
            reached=read(flat.reached, jax.lax.optimization_barrier(last)),
        )

    def sample(
        self, key: Array, count: int, *, round_length: int, n_steps: int, discount: float
    ) -> Sample:
        """Stretches that start at transitions drawn uniformly."""
        length, environments = self.mask.shape[:2]
        written = self.rounds * round_length
        ages, envs = jax.random.bits(key, (2, count), jnp.uint32)
        age = (ages % jnp.minimum(written, length).astype(jnp.uint32)).astype(jnp.int32)
        first, env = jax.lax.optimization_barrier(
            (written - 1 - age, (envs % environments).astype(jnp.int32))
        )
        return self.stretches(first, env, written=written, n_steps=n_steps, discount=discount)
