"""The short way to write an environment: one episode at a time."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, Shaped
from pydantic import PositiveInt

from tailwise.envs.protocol import Environment, Outcome
from tailwise.errors import InputError


class Episodes(NamedTuple):
    states: Any
    steps: Int[Array, " batch"]


class Move(NamedTuple):
    """What one action did to one episode."""

    state: Any
    reward: Array | float
    terminated: Array | bool = False
    failure: Array | bool = False


class EpisodicEnvironment(Environment[Episodes]):
    """Lifts `begin`, `move` and `see`, written for one episode, to a batch with a time limit."""

    horizon: PositiveInt = 1000
    """Steps after which an episode is truncated."""

    @abstractmethod
    def begin(self, key: Array) -> Any:
        """The first state of an episode: any tree of arrays."""

    @abstractmethod
    def move(self, state: Any, action: Array, key: Array) -> Move: ...

    def see(self, state: Any) -> Array:
        """The observation. By default it is the state itself."""
        return jnp.asarray(state)

    def reset(self, key: Array, count: int) -> Episodes:
        return Episodes(
            jax.vmap(self.begin)(jax.random.split(key, count)), jnp.zeros(count, "int32")
        )

    def observe(self, state: Episodes) -> Shaped[Array, "batch ..."]:
        return jax.vmap(self.see)(state.states).astype(self.spaces.parts[0].dtype)

    def advance(
        self, state: Episodes, action: Shaped[Array, "batch ..."], key: Array
    ) -> tuple[Episodes, Outcome]:
        moved = jax.vmap(self.move)(state.states, action, jax.random.split(key, len(action)))
        if not isinstance(moved, Move):
            raise InputError("`move` must return a tailwise.Move(state, reward, terminated).")
        states = jax.tree.map(_in_type_of, moved.state, state.states)
        return Episodes(states, state.steps + 1), Outcome(
            reward=jnp.asarray(moved.reward, jnp.float32),
            terminated=jnp.asarray(moved.terminated, bool),
            truncated=state.steps + 1 >= self.horizon,
            failure=jnp.asarray(moved.failure, bool),
            measures={},
        )

    def restart(self, state: Episodes, where: Bool[Array, " batch"], key: Array) -> Episodes:
        fresh = self.reset(key, len(where))
        chosen: Episodes = jax.tree.map(
            lambda *both: jax.vmap(jnp.where)(where, *both), fresh, state
        )
        return chosen


def _in_type_of(new: Array, old: Array) -> Array:
    if new.shape != old.shape or not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise InputError(
            f"`begin` gives a state of {old.dtype} and shape {old.shape[1:]}, but `move` gives "
            f"{new.dtype} and {new.shape[1:]}. Make them the same."
        )
    return new.astype(old.dtype)
