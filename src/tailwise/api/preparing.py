"""All that is decided before training: the task, the agent's settings, and the loop to run."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax

from tailwise.agents.protocol import Agent, Task
from tailwise.api.catalogue import DEFAULT_AGENTS
from tailwise.api.environments import Foreign, Opened, Source, described_native
from tailwise.api.resolving import agent_of, described, name_of, section, with_encoder_made
from tailwise.api.tuning import tuned_settings
from tailwise.compiled import thread_count
from tailwise.driving.adversary import Adversary, Contested
from tailwise.driving.road import Driving
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, check_whole
from tailwise.runs.folder import Record, current_versions
from tailwise.runs.host_loop import HostLoop
from tailwise.runs.loop import Loop
from tailwise.runs.native_loop import NativeLoop
from tailwise.settings import SettingError, dotted, nest

MOST_STEPS = 2 * 10**9


def prepare_new(
    source: Source,
    agent: Any,
    changes: Mapping[str, Any] | None,
    cleanup: contextlib.ExitStack,
    *,
    steps: int | None,
    seed: int,
    tuned: bool,
    robust: bool | Mapping[str, Any] | Adversary = False,
) -> tuple[Record, Loop]:
    """Anything that cannot work is refused here, before a folder is made."""
    adversary = None if robust in (False, None) else _adversary(robust, source)
    env = cleanup.enter_context(source.opened()) if isinstance(source, Foreign) else source
    is_box = isinstance(env.action_space, gymnasium.spaces.Box)
    chosen = agent_of(agent or DEFAULT_AGENTS["continuous" if is_box else "discrete"])
    found = tuned_settings(_names(env), name_of(type(chosen))) if tuned else {}

    with section("agent"):
        changes, layers = with_encoder_made(changes), [found]
        if isinstance(env, Opened) and env.fixed_count:
            layers.append(chosen.over(found).replace(changes).defaults_for_batch(env.fixed_count))
        wanted = chosen.over(*layers).replace(changes)
        steps = wanted.default_steps if steps is None else steps
        check_whole("steps", steps, 1, MOST_STEPS)
        steps = math.ceil(steps / wanted.round_steps) * wanted.round_steps
        player = _batch(env, wanted, seed) if isinstance(env, Opened) else env
        task = _task(player, steps)
        learner = chosen.suited_to(task, changes, *layers)

    stored = described(learner)
    settings = dotted(stored.settings)
    used = {k: v for k, v in found.items() if k not in chosen.model_fields_set}
    record = Record(
        env=env.described() if isinstance(env, Opened) else described_native(env),
        agent=stored,
        tuned={
            k: v
            for k, v in dotted(used).items()
            if settings.get(k) == v and k not in dotted(changes)
        },
        robust=adversary,
        task=task,
        seed=seed,
        threads=thread_count(),
        versions=current_versions(),
    )
    return record, _loop(player, learner, record)


def prepare_again(
    source: Source, agent: Agent[Any, Any, Any], record: Record, cleanup: contextlib.ExitStack
) -> Loop:
    if not isinstance(source, Foreign):
        return _loop(source, agent, record)
    with section("agent"):
        batch = _batch(cleanup.enter_context(source.opened()), agent, record.seed)
    task = _task(batch, record.task.steps)
    if task != record.task:
        raise InputError(
            f"the run was trained on another environment: it has an {record.task}, and this has an "
            f"{task}, or differs in its action masks."
        )
    return _loop(batch, agent, record)


def _adversary(given: Any, source: Source) -> Adversary:
    with section("robust"):
        if isinstance(given, Mapping):
            given = Adversary(**nest(given))
        return (given if isinstance(given, Adversary) else Adversary()).against(source)


def _names(env: Environment[Any] | Opened) -> list[str | None]:
    """A subclass of a built-in environment takes that one's tuned settings."""
    return [env.id] if isinstance(env, Opened) else list(map(name_of, type(env).__mro__))


def _batch(env: Opened, agent: Agent[Any, Any, Any], seed: int) -> ForeignBatch:
    if env.fixed_count not in (None, agent.environments):
        raise SettingError(
            "environments",
            f"it is {agent.environments}, but what was passed holds {env.fixed_count}. "
            "Pass an id or a factory, so that as many can be made as are wanted.",
        )
    batch = env.batch(agent.environments)
    batch.reset(int(seed))
    return batch


def _task(player: Environment[Any] | ForeignBatch, steps: int) -> Task:
    if isinstance(player, ForeignBatch):
        return Task(**dict(player.spaces()), steps=steps)
    return Task.of(player, steps)


def _loop(
    player: Environment[Any] | ForeignBatch, agent: Agent[Any, Any, Any], record: Record
) -> Loop:
    loop: Loop
    if isinstance(player, ForeignBatch):
        loop = HostLoop(player, agent, record.task)
    else:
        two_cores = record.threads > 1 and jax.default_backend() == "cpu"
        if record.robust and isinstance(player, Driving):
            player = Contested(road=player, adversary=record.robust)
        loop = NativeLoop(player, agent, record.task, two_cores=two_cores)
    loop.refuse_if_too_large()
    return loop
