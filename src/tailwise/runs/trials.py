"""Exact learning curves on tasks whose model is known, with one compilation for many targets."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from tailwise.agents.bayesian.replanning import Plan, ReplanningAgent
from tailwise.agents.protocol import Task
from tailwise.envs.episodic import Episodes, EpisodicEnvironment, Move
from tailwise.envs.lqr import LinearEnvironment, Matrices
from tailwise.envs.tabular import TabularEnvironment
from tailwise.errors import InputError
from tailwise.planning import MDP, evaluate_policy, optimum
from tailwise.planning.dynamic import best_actions
from tailwise.planning.linear import LinearSystem, best_linear_policy, linear_value
from tailwise.runs.native_loop import NativeLoop
from tailwise.transfer.gains import Curve

Known = TabularEnvironment | LinearEnvironment
Target = MDP | LinearSystem


def learning_curves(
    env: Known,
    agent: ReplanningAgent,
    steps: int,
    seeds: Sequence[int],
    targets: Sequence[Target] | None = None,
) -> list[Curve]:
    """Train once for each seed: on `env`, or with each of `targets` in place of its model.

    Values are discounted, from the start. Those of linear tasks ignore limits and failures.
    """
    if not isinstance(env, Known):
        raise InputError("exact values need a tabular task or a linear one, such as lqr.")
    task, played = Task.of(env, steps), _Swappable(env=env, horizon=env.horizon)
    agent = agent.suited_to(task)
    loop, curves = NativeLoop(played, agent, task, two_cores=False), []
    with loop.running():
        for seed, target in zip(seeds, targets or [_model(env)] * len(seeds), strict=True):
            state, rounds = loop.start(jax.random.key(seed)), [0]
            episodes = state.world.episodes
            places, own = episodes.env.states
            arrays = jax.tree.map(_in_place_of, _arrays(target), own)
            episodes = episodes._replace(env=episodes.env._replace(states=(places, arrays)))
            state = state._replace(world=state.world._replace(episodes=episodes))
            values = [_value(env, target, agent.discount, state.model)]
            while rounds[-1] * agent.round_steps < steps:
                rounds.append(agent.next_replan(task, rounds[-1]) or steps)
                state = loop.advance(state, rounds[-1] - rounds[-2])
                values.append(_value(env, target, agent.discount, state.model))
            best = _value(env, target, agent.discount, None)
            curves.append(Curve(agent.round_steps * np.array(rounds), np.array(values), best))
    return curves


class _Swappable(EpisodicEnvironment):
    """Keeps the model in the state, where it can be changed without compiling again."""

    env: Known

    @property
    def observation_space(self) -> Any:
        return self.env.observation_space

    @property
    def action_space(self) -> Any:
        return self.env.action_space

    def allowed(self, observation: Any) -> Any:
        return self.env.allowed(observation)

    def begin(self, key: Array) -> Any:
        return self.env.begin(key), _arrays(_model(self.env))

    def see(self, state: Any) -> Array:
        return self.env.see(state[0])

    def move(self, state: Any, action: Array, key: Array) -> Move:
        place, model = state
        if isinstance(self.env, LinearEnvironment):
            moved = self.env.move_in(model, place, action, key)
            return Move((moved.state, model), moved.reward, moved.terminated)
        chances, rewards = (table[place, action] for table in model)
        to = jax.random.categorical(key, jnp.log(chances))
        return Move((to, model), rewards[to], jnp.asarray(self.env.mdp.terminal)[to])

    def restart(self, state: Episodes, where: Array, key: Array) -> Episodes:
        fresh = super().restart(state, where, key)
        return fresh._replace(states=(fresh.states[0], state.states[1]))


def _model(env: Known) -> Target:
    return env.mdp if isinstance(env, TabularEnvironment) else env.system


def _arrays(target: Target) -> Any:
    """For an MDP, each transition's probability and mean reward."""
    if isinstance(target, LinearSystem):
        return Matrices.of(target)
    chances, outcomes = target.to_dense(), target.outcomes
    places = outcomes.rows * target.states + outcomes.next_state
    earned = np.bincount(places, outcomes.probability * outcomes.reward, chances.size)
    rewards = earned.reshape(chances.shape) / np.where(chances > 0, chances, 1)
    return chances.astype(np.float32), rewards.astype(np.float32)


def _in_place_of(new: np.ndarray, old: Array) -> Array:
    if new.shape != old.shape[1:]:
        raise InputError("a target must have the environment's states and actions.")
    return jax.device_put(np.broadcast_to(new, old.shape).copy())


def _value(env: Any, target: Target, discount: float, plan: Plan | None) -> float:
    """That of the plan's policy, or else of the best one."""
    table = None if plan is None else np.asarray(plan.tables["preference"], float)
    if isinstance(target, MDP):
        actions = (
            optimum(target, discount).actions if table is None else best_actions(target, table)
        )
        return float(evaluate_policy(target, actions, discount)[env.first_state])
    policy = (
        best_linear_policy(target, discount) if table is None else table * env.action_space.high
    )
    return linear_value(target, policy, discount, np.diag([1, *env.start_variances]))
