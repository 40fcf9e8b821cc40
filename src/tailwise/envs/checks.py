"""Catching the mistakes in a user's own environment before any time is spent on it."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp

from tailwise.envs.protocol import Environment
from tailwise.errors import InputError


def check_environment(env: Environment[Any]) -> None:
    """Trace one step, without running it, and compare its shapes with what `env` declares."""
    problem = _declaration_problem(env) or _shape_problem(env)
    if problem:
        raise InputError(f"{type(env).__name__}: {problem}")


def _declaration_problem(env: Environment[Any]) -> str | None:
    spaces = env.observation_space, env.action_space
    if not all(map(isinstance, spaces, (gymnasium.spaces.Box, gymnasium.spaces.Discrete))):
        return (
            f"it must have Box observations and Discrete actions, not {spaces[0]} and {spaces[1]}."
        )
    try:
        hash(env)
    except TypeError:
        return "its settings must be hashable. Declare a tuple in place of a list or a dictionary."
    return None


def _shape_problem(env: Environment[Any]) -> str | None:
    def one_step() -> Any:
        key = jax.random.key(0)
        state = env.reset(key, 2)
        return env.observe(state), env.advance(state, jnp.zeros(2, jnp.int32), key)[1]

    observation, outcome = jax.eval_shape(one_step)
    if observation.shape[1:] != env.observation_space.shape:
        return (
            f"it gives observations of shape {observation.shape[1:]}, but its observation_space "
            f"has {env.observation_space.shape}."
        )
    for name, figure in outcome.figures().items():
        if figure.shape != (2,):
            return f"{name} must be one number for each episode, not of shape {figure.shape[1:]}."
    return None
