"""A ring buffer of transitions, and multi-step returns from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8

from tailwise.agents.protocol import Task, Transitions
from tailwise.compiled import one_kernel
from tailwise.envs.spaces import Observation

TERMINATED, FOLLOWS, FIRST_MEMBER = range(3)
"""The places of a transition's flags. It *follows* if a stretch may run on into it."""


class Stored(NamedTuple):
    """Transitions as they are kept: each array in its own type, and the flags as bits."""

    observation: Observation
    action: Shaped[Array, "step env ..."]
    reward: Float[Array, "step env"]
    reached: Observation
    flags: UInt8[Array, "step env byte"]

    @classmethod
    def of(cls, transitions: Transitions, mask: Bool[Array, "step env member"]) -> "Stored":
        """`mask` says which members learn from each transition."""
        real = transitions.real[..., None]
        # An action that explored has other consequences than the policy being learned.
        follows = ~transitions.explored & ~transitions.first
        flags = [transitions.terminated[..., None], follows[..., None] & real, mask & real]
        return cls(
            observation=transitions.observation._replace(allowed=None),
            action=transitions.action,
            reward=transitions.reward,
            reached=transitions.reached,
            flags=jnp.packbits(jnp.concatenate(flags, axis=-1), axis=-1, bitorder="little"),
        )


class Sample(NamedTuple):
    """Stretches of one or more steps."""

    observation: Observation
    action: Shaped[Array, "batch ..."]
    mask: Bool[Array, "batch member"]
    reward: Float[Array, " batch"]
    """The discounted sum over the stretch."""
    discount: Float[Array, " batch"]
    """What the return after the stretch is multiplied by."""
    reached: Observation


class Replay(NamedTuple):
    """The latest transitions, in time order for each environment.

    A *place* is an index into them with the axes (step, env) flattened.
    """

    stored: Stored
    written: Int[Array, ""]
    """Steps stored so far for each environment, those since overwritten included."""

    @classmethod
    def empty(cls, task: Task, steps: int, environments: int, members: int) -> "Replay":
        seen = task.blank()
        one = Stored(
            observation=seen._replace(allowed=None),
            action=task.actions.zeros(),
            reward=jnp.zeros((), jnp.float32),
            reached=seen,
            flags=jnp.packbits(jnp.zeros(FIRST_MEMBER + members, bool)),
        )
        stored = jax.tree.map(lambda x: jnp.zeros((steps, environments, *x.shape), x.dtype), one)
        return cls(stored, jnp.zeros((), jnp.int32))

    @property
    def next_place(self) -> Int[Array, ""]:
        length, environments = self.stored.reward.shape
        return self.written % length * environments

    def add(self, new: Stored) -> "Replay":
        """Store a round over the oldest. The buffer's length must be a multiple of a round's."""
        start = self.written % len(self.stored.reward)
        stored = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(
                old, new.astype(old.dtype), start, axis=0, allow_negative_indices=False
            ),
            self.stored,
            new,
        )
        return Replay(stored, self.written + len(new.reward))

    def uniform_places(self, key: Array, count: int) -> Int[Array, " batch"]:
        length, environments = self.stored.reward.shape
        ages, envs = one_kernel(lambda key: jax.random.bits(key, (2, count), jnp.uint32))(key)
        age = (ages % jnp.minimum(self.written, length).astype(jnp.uint32)).astype(jnp.int32)
        env = (envs % environments).astype(jnp.int32)
        return jax.lax.optimization_barrier((self.written - 1 - age) % length * environments + env)

    def stretches(
        self, first: Int[Array, " batch"], *, members: int, n_steps: int, discount: float
    ) -> Sample:
        """Up to `n_steps` from each place.

        A stretch stops at the end of an episode, at the newest step, and before an action that
        explored.
        """
        length, environments = self.stored.reward.shape
        flat = jax.tree.map(lambda x: x.reshape(length * environments, *x.shape[2:]), self.stored)

        def read(field: Array, place: Array) -> Array:
            return field.at[place].get(mode="promise_in_bounds", wrap_negative_indices=False)

        def flagged(bit: int) -> Bool[Array, "step batch"]:
            return flags[..., 0] & (1 << bit) > 0

        places = (first + environments * jnp.arange(n_steps)[:, None]) % (length * environments)
        rewards, flags = read(flat.reward, places), read(flat.flags, places)
        terminated = flagged(TERMINATED)
        joins = flagged(FOLLOWS) & (places // environments != self.written % length)

        reward, last = rewards[0], first
        remaining = discount * ~terminated[0]  # a time limit still bootstraps
        going = jnp.ones_like(terminated[0])
        for step in range(1, n_steps):
            going &= joins[step]
            reward = jnp.where(going, reward + remaining * rewards[step], reward)
            remaining = jnp.where(going, remaining * discount * ~terminated[step], remaining)
            last = jnp.where(going, places[step], last)
        last = jax.lax.optimization_barrier(last)
        bits = jnp.unpackbits(flags[0], axis=-1, count=FIRST_MEMBER + members, bitorder="little")
        return Sample(
            observation=jax.tree.map(lambda x: read(x, first), flat.observation),
            action=read(flat.action, first),
            mask=bits[:, FIRST_MEMBER:] > 0,
            reward=reward,
            discount=remaining,
            reached=jax.tree.map(lambda x: read(x, last), flat.reached),
        )
