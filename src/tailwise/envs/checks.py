"""Catching the mistakes in a user's own environment before any time is spent on it."""

from typing import Any

import gymnasium
import jax
import numpy as np

from tailwise.envs.protocol import Environment
from tailwise.errors import InputError


def check_environment(env: Environment[Any]) -> None:
    """Trace one step, without running it, and compare its shapes with what `env` declares."""
    problem = _declaration_problem(env) or _shape_problem(env)
    if problem:
        raise InputError(f"{type(env).__name__}: {problem}")


def _declaration_problem(env: Environment[Any]) -> str | None:
    spaces = env.observation_space, env.action_space
    for space in spaces:
        if not isinstance(space, gymnasium.spaces.Box | gymnasium.spaces.Discrete):
            return f"a native environment's spaces must be Box or Discrete, not {space}."
    if env.reward_range and not np.isfinite(env.reward_range).all():
        return "its reward_range must be finite. Leave it out if the rewards have no bounds."
    try:
        hash(env)
    except TypeError:
        return "its settings must be hashable. Declare a tuple in place of a list or a dictionary."
    return None


def _shape_problem(env: Environment[Any]) -> str | None:
    actions = env.spaces.actions

    def one_step() -> Any:
        key = jax.random.key(0)
        state = env.reset(key, 2)
        action = jax.numpy.asarray(actions.zeros(2))
        return env.observe(state), env.advance(state, actions.to_env(action), key)[1]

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
