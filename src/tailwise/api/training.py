"""`train` and `resume`."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from tailwise.agents.protocol import Agent, Task
from tailwise.api.catalogue import DEFAULT_AGENT, ENVIRONMENTS
from tailwise.api.evaluating import evaluate, reference_policies
from tailwise.api.resolving import (
    agent_of,
    described,
    native_environment,
    native_source,
    rebuilt,
    section,
)
from tailwise.compiled import thread_count
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, check_whole, suggestion
from tailwise.runs.evaluation import Evaluation
from tailwise.runs.folder import Record, RunFolder, current_versions, replacing, write_json
from tailwise.runs.loop import Loop
from tailwise.runs.metrics import Row
from tailwise.runs.policy import Policy
from tailwise.runs.training import Training

MOST_STEPS = 2 * 10**9


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a run stands. `latest` is `None` when it is just starting or resuming."""

    path: Path
    agent: Agent[Any, Any, Any]
    total_steps: int
    latest: Row | None


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    policy: Policy
    evaluation: Evaluation
    references: dict[str, Evaluation]
    """The reference policies, on the same episodes."""
    resumed_from: int
    """The step of the checkpoint that training continued from, or 0."""
    metrics: list[Row] = dataclasses.field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The run's figures, ready for JSON."""
        rows, steps = self.metrics, self.metrics[-1].steps
        tenth = [
            (row.steps - max(before, 0.9 * steps), row.mean_reward)
            for before, row in zip([0, *(row.steps for row in rows)], rows, strict=False)
            if row.steps > 0.9 * steps
        ]
        can_fail = self.evaluation.failures is not None
        return {
            "path": str(self.path),
            "steps": steps,
            "seconds": rows[-1].seconds,
            "resumed_from": self.resumed_from,
            "training_failures": sum(row.failures for row in rows) if can_fail else None,
            "mean_reward": sum(count * reward for count, reward in tenth) / (0.1 * steps),
            "evaluation": self.evaluation.summary(),
            "references": {name: scored.summary() for name, scored in self.references.items()},
        }


def train(
    env: str | Environment[Any],
    agent: str | Agent[Any, Any, Any] = DEFAULT_AGENT,
    *,
    steps: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    env_settings: Mapping[str, Any] | None = None,
    agent_settings: Mapping[str, Any] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Train an agent in a new run folder, then evaluate it beside the reference policies.

    Args:
        env: A built-in name, a native environment, or `module:Class` for one of your own.
        agent: An agent, or the name of one.
        steps: Transitions over all environments, rounded up to whole rounds. By default,
            the agent's `default_steps`.
        seed: With equal settings, processor, versions and thread count, it fixes the result.
        out: A new or empty folder. By default, the first free `runs/ENV-N`.
        env_settings: Changes to the environment, by dotted keys or nested dictionaries.
        agent_settings: The same for the agent.
        on_progress: Called at the start, and with each row of metrics.
    """
    native, chosen = native_environment(env, env_settings), agent_of(agent)
    if native is None:
        raise _not_native(env)
    check_whole("seed", seed, 0, 2**32 - 1)
    with section("agent"):
        wanted = chosen.replace(agent_settings)
        steps = wanted.default_steps if steps is None else steps
        check_whole("steps", steps, 1, MOST_STEPS)
        task = Task.of(native, math.ceil(steps / wanted.round_steps) * wanted.round_steps)
        learner = chosen.suited_to(task, agent_settings)

    record = Record(
        env=described(native),
        agent=described(learner),
        task=task,
        seed=seed,
        threads=thread_count(),
        versions=current_versions(),
    )
    loop = _loop(native, learner, record)
    loop.refuse_if_too_large()
    folder = RunFolder(out) if out else RunFolder.first_free(record.env.name.rpartition(":")[2])
    with folder.created(record):
        return _finish(folder, record, loop, on_progress)


def resume(
    run: str | Path,
    *,
    env: str | Environment[Any] | None = None,
    agent: type[Agent[Any, Any, Any]] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Continue a run from its checkpoint, to the same end as if it had never stopped.

    All settings are the stored ones. `env` and `agent` only supply a class that is not built in.
    """
    folder = RunFolder(run)
    record = folder.record()
    source = native_source(env)
    if env is not None and source is None:
        raise _not_native(env)
    native = rebuilt(record.env, source, "--env")
    learner = rebuilt(record.agent, agent, "agent=")
    then = record.versions | {"threads": record.threads}
    now = current_versions() | {"threads": thread_count()}
    if differences := [f"{key} {then.get(key)}" for key in now if then.get(key) != now[key]]:
        warnings.warn(
            f"the run began with {', '.join(differences)}, so it may not end exactly where an "
            "unbroken run would.",
            stacklevel=2,
        )
    with folder.locked():
        return _finish(folder, record, _loop(native, learner, record), on_progress)


def _not_native(env: Any) -> InputError:
    return InputError(
        f"cannot train on {env!r:.80}: training needs a native environment. "
        f"{suggestion(str(env), ENVIRONMENTS)} For a class of your own, write module:Class."
    )


def _loop(env: Environment[Any], agent: Agent[Any, Any, Any], record: Record) -> Loop:
    two_cores = record.threads > 1 and jax.default_backend() == "cpu"
    return Loop(env, agent, record.task, two_cores=two_cores)


def _finish(
    folder: RunFolder, record: Record, loop: Loop, on_progress: Callable[[Progress], None] | None
) -> Run:
    def report(row: Row | None) -> None:
        if on_progress:
            on_progress(Progress(folder.path, loop.agent, record.task.steps, row))

    report(None)
    training = Training(folder, record, loop)
    model, rows = training.run(report)
    policy = Policy(loop.agent, record.task, model)

    with ThreadPoolExecutor(1) as other_core:  # it plays while this one imports Matplotlib
        names = reference_policies(loop.env)
        scores = other_core.map(lambda driver: evaluate(driver, loop.env), [*names, policy])
        from tailwise.reports.curves import plot_learning_curve

        *references, evaluation = scores
    run = Run(
        path=folder.path,
        policy=policy,
        evaluation=evaluation,
        references=dict(zip(names, references, strict=True)),
        resumed_from=training.resumed_from,
        metrics=rows,
    )
    if run.resumed_from < record.task.steps or not folder.evaluation.exists():
        write_json(folder.evaluation, run.summary())
    with replacing(folder.learning_curve) as partial:
        title = f"{record.agent.name} on {record.env.name}, seed {record.seed}"
        plot_learning_curve(rows, evaluation, run.references, title).savefig(partial)
    return run
