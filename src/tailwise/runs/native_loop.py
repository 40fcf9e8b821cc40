"""The compiled loop: a native environment and the learner in one program."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from tailwise.agents.protocol import Agent, Situation, Task, Transitions
from tailwise.envs.protocol import Environment
from tailwise.envs.spaces import Observation
from tailwise.runs.loop import Loop, TrainingState, World

SHORTEST_SPLIT_ROUND = 16
"""Transitions. In a shorter round, meeting another thread would cost more than it saves."""


class Episodes(NamedTuple):
    env: Any
    observation: Observation
    first: Bool[Array, " env"]
    mood: Float[Array, "env size"]


class NativeLoop(Loop):
    """With `two_cores`, for an agent that overlaps, playing and learning are two programs that run
    side by side and meet after every round: XLA keeps only one core busy with small networks."""

    def __init__(
        self, env: Environment[Any], agent: Agent[Any, Any, Any], task: Task, *, two_cores: bool
    ) -> None:
        super().__init__(agent, task)
        self.two_cores = two_cores and agent.overlap and agent.round_steps >= SHORTEST_SPLIT_ROUND
        self.env, self.can_fail = env, env.can_fail

    def _advance(self, state: TrainingState, rounds: int) -> TrainingState:
        programs = [program.result() for program in self._programs]
        if not self.two_cores:
            return _finished(programs[0], state, rounds)
        play, learn = programs
        world, model, batch, losses = state
        for _ in range(rounds):
            learning = self._threads.submit(_finished, learn, model, batch, losses)
            world, batch = _finished(play, world, model)
            model, losses = learning.result()
        return TrainingState(world, model, batch, losses)

    def _compile(self, state: TrainingState) -> None:
        if self.two_cores:
            self._programs = [
                self._compiling(self._play, state.world, state.model, donate=(0,)),
                self._compiling(self._learn, *state[1:]),
            ]
        else:
            self._programs = [self._compiling(self.rounds, state, 0, donate=(0,))]

    def _begun(self, state: TrainingState, key: Array) -> TrainingState:
        count = self.agent.environments
        env = self.env.reset(key, count)
        mood = jnp.zeros((count, self.agent.mood_size(self.task)), jnp.float32)
        episodes = Episodes(env, self._observed(self.env.observe(env)), jnp.ones(count, bool), mood)
        batch = self._batch_shapes(state) if self.agent.overlap else None
        world = state.world._replace(episodes=episodes)
        return state._replace(world=world, batch=jax.tree.map(jnp.zeros_like, batch))

    def rounds(self, state: TrainingState, count: Int[Array, ""]) -> TrainingState:
        def one_round(_: Array, state: TrainingState) -> TrainingState:
            world, batch = self._play(state.world, state.model)
            lesson, kept = (state.batch, batch) if self.agent.overlap else (batch, None)
            model, losses = self._learn(state.model, lesson, state.losses)
            return TrainingState(world, model, kept, losses)

        return jax.lax.fori_loop(0, count, one_round, state)

    def _play(self, world: World, model: Any) -> tuple[World, Any]:
        agent, task, progress = self.agent, self.task, self._progress(world.rounds)
        keys = self._keys(world, 2 * agent.round_length + 2)

        def one_step(now: Episodes, keys: Array) -> tuple[Episodes, Transitions]:
            choice = agent.act(task, model, Situation(*now[1:], progress), keys[0])
            env, step = self.env.step(now.env, task.actions.to_env(choice.action), keys[1])
            outcome = step.outcome
            transition = Transitions(
                observation=now.observation,
                first=now.first,
                action=choice.action,
                explored=choice.explored,
                reward=outcome.reward,
                reached=self._observed(step.reached),
                terminated=outcome.terminated,
                truncated=outcome.truncated,
                failure=outcome.failure,
                real=jnp.ones_like(now.first),
            )
            after = Episodes(env, self._observed(step.observation), outcome.done, choice.mood)
            return after, transition

        episodes, transitions = jax.lax.scan(one_step, world.episodes, keys[2:].reshape(-1, 2))
        accounted_for = ~transitions.failure | (transitions.terminated & self.can_fail)
        world = world._replace(episodes=episodes)
        return self._take_in(world, model, transitions, keys, accounted_for)

    def _observed(self, observation: Array) -> Observation:
        parts = (observation.astype(self.task.parts[0].dtype),)
        return Observation(parts, self.env.allowed(observation))


def _finished(program: Any, *arguments: Any) -> Any:
    return jax.block_until_ready(program(*arguments))
