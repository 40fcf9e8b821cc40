"""`train` and `resume`."""

import contextlib
import dataclasses
import importlib
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from tailwise.agents.deep.off_policy import OffPolicy
from tailwise.agents.protocol import Agent
from tailwise.api.environments import Source, source_of, source_of_run
from tailwise.api.loading import writable_folder_of
from tailwise.api.matches import Match, check_episodes, episode_count, reference_policies, scored
from tailwise.api.preparing import prepare_again, prepare_new
from tailwise.api.resolving import rebuilt_agent
from tailwise.api.tuning import tuned_notice
from tailwise.compiled import thread_count
from tailwise.driving.adversary import Adversary, Contested
from tailwise.envs.failures import FailureTest
from tailwise.errors import InputError, checked_seed
from tailwise.files import replacing, write_json
from tailwise.runs.evaluation import Evaluation
from tailwise.runs.fallback import Calibrating
from tailwise.runs.folder import Record, RunFolder, current_versions
from tailwise.runs.loop import Loop, TrainingState
from tailwise.runs.metrics import Row
from tailwise.runs.policy import Policy
from tailwise.runs.training import Training


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a run stands. `latest` is `None` when it is just starting or resuming."""

    path: Path
    agent: Agent[Any, Any, Any]
    tuned: dict[str, Any]
    """The agent's settings that came from the tuned ones for this task."""
    total_steps: int
    latest: Row | None
    stop: Callable[[], None]
    """Call it to end training here. The run is saved and evaluated, and can be resumed."""
    policy: Callable[[], Policy]
    """Call it, within the callback and with a row of metrics, for the policy as it stands."""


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
    prior: dict[str, dict[str, list[float]]] | None = None
    """After robust training: each condition's `levels`, and the adversary's `probabilities`."""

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
            "references": {name: its.summary() for name, its in self.references.items()},
        } | ({"prior": self.prior} if self.prior else {})


OnProgress = Callable[[Progress], None]


def train(
    env: Any,
    agent: str | Agent[Any, Any, Any] | None = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    env_settings: Mapping[str, Any] | None = None,
    agent_settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
    tuned: bool = True,
    robust: bool | Mapping[str, Any] | Adversary = False,
    episodes: int | None = None,
    on_progress: OnProgress | None = None,
) -> Run:
    """Train an agent in a new run folder, then evaluate it beside the reference policies.

    Args:
        env: A built-in name, a scenario file, a native environment, or a Gymnasium id, environment,
            factory or vector environment. `module:name` is a class or a factory of your own.
        agent: An agent, or the name of one. By default `sentinel`, or `sentinel-ac` for continuous
            actions.
        steps: Transitions over all environments, rounded up to whole rounds. By default,
            the agent's `default_steps`.
        seed: With equal settings, processor, versions and thread count, it fixes the result.
        out: A new or empty folder. By default, the first free `runs/ENV-N`.
        env_settings: Changes to a native environment, by dotted keys or nested dictionaries, or
            keywords for `gymnasium.make` or the factory.
        agent_settings: Changes to the agent, in the same way.
        failure: What counts as one in a Gymnasium environment: `terminated`, `truncated`,
            `info:KEY`, `reward-below:NUMBER`, or a function of the five results of `step`. By
            default, a true `failure` or `crashed` in `info`.
        tuned: Whether settings that you leave unset come from those tuned for this task, if any.
        robust: On a road, whether an adversary picks the conditions of some episodes; or that
            adversary, or its settings.
        episodes: Those of the closing evaluation, as for `evaluate`.
        on_progress: Called at the start, and with each row of metrics. Without it, any tuned
            settings are printed to standard error.
    """
    seed = checked_seed(seed)
    check_episodes(episodes)
    source = source_of(env, env_settings, failure)
    with contextlib.ExitStack() as held, contextlib.ExitStack() as environments:
        record, loop = prepare_new(
            source,
            agent,
            agent_settings,
            environments,
            steps=steps,
            seed=seed,
            tuned=tuned,
            robust=robust,
        )
        name = re.sub(r"[^\w.-]", "-", record.env.name.rpartition(":")[2])
        folder = RunFolder(out) if out else RunFolder.first_free(name)
        held.enter_context(folder.created(record))
        return _Sitting(folder, record, loop, source, episodes, on_progress).run(environments)


def resume(
    run: str | Path,
    *,
    env: Any = None,
    agent: type[Agent[Any, Any, Any]] | None = None,
    encoder: Any = None,
    failure: FailureTest | None = None,
    env_settings: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    on_progress: OnProgress | None = None,
) -> Run:
    """Continue a run from its checkpoint, with the settings that it stores.

    On a native environment it ends as if it had never stopped. On a Gymnasium one the whole learner
    is restored, and new episodes begin. `env`, `agent`, `encoder` and `failure` only supply what is
    your own code, and `env_settings` only the keywords that JSON could not hold.
    """
    check_episodes(episodes)
    folder = writable_folder_of(run)
    record = folder.record()
    if changed := set(env_settings or {}) - set(record.env.inexact):
        raise InputError(f"a run continues with its own settings. Leave out {min(changed)}.")
    source = source_of_run(record.env, env, env_settings, failure)
    learner = rebuilt_agent(record.agent, agent, encoder)
    then = record.versions | {"threads": record.threads}
    now = current_versions() | {"threads": thread_count()}
    if differences := [f"{key} {then.get(key)}" for key in now if then.get(key) != now[key]]:
        warnings.warn(
            f"the run began with {', '.join(differences)}, so it may not end exactly where an "
            "unbroken run would.",
            stacklevel=2,
        )
    with folder.locked(), contextlib.ExitStack() as environments:
        loop = prepare_again(source, learner, record, environments)
        return _Sitting(folder, record, loop, source, episodes, on_progress).run(environments)


@dataclasses.dataclass(frozen=True)
class _Sitting:
    folder: RunFolder
    record: Record
    loop: Loop
    source: Source
    episodes: int | None
    on_progress: OnProgress | None

    def run(self, environments: contextlib.ExitStack) -> Run:
        """Train, close the training environments, evaluate, and write the results."""
        folder, record, agent = self.folder, self.record, self.loop.agent
        training = Training(folder, record, self.loop)

        def report(row: Row | None, model: Any) -> None:
            def policy() -> Policy:
                if model is None:
                    raise InputError("there is no policy before the first row of metrics.")
                return Policy(agent, record.task, jax.device_put(model, may_alias=False))

            if self.on_progress:
                standing = folder.path, agent, record.tuned, record.task.steps, row
                self.on_progress(Progress(*standing, training.stop, policy))

        if record.tuned and not self.on_progress:
            print(tuned_notice(record.tuned), file=sys.stderr)
        report(None, None)
        state, rows = training.run(report)
        model, prior = state.model, _prior(self.loop, state)
        del state  # its replay memory would otherwise outlast the evaluation
        environments.close()
        policy, names = Policy(agent, record.task, model), reference_policies(self.source)
        alone = agent.environments == 1
        can_fail = self.loop.can_fail or any(row.failures for row in rows)
        if getattr(agent, "failure_penalty", 0) and not can_fail:
            warnings.warn(
                "nothing reported a failure, so failure_penalty did nothing.", stacklevel=3
            )
        watched = (
            Calibrating(policy) if isinstance(agent, OffPolicy) and agent.members > 1 else None
        )
        with ThreadPoolExecutor(1) as other_core:  # it imports Matplotlib while this one plays
            curves = other_core.submit(importlib.import_module, "tailwise.reports.curves")
            drivers: list[Any] = [watched or policy, *names]
            count = episode_count(self.source, self.episodes)
            plays = [Match(driver, self.source, alone=alone).play(count, 0) for driver in drivers]
            evaluation, *references = scored(plays, can_fail)
        if watched:
            policy.threshold = watched.save(folder, rows[-1].steps)
        run = Run(
            path=folder.path,
            policy=policy,
            evaluation=evaluation,
            references=dict(zip(names, references, strict=True)),
            resumed_from=training.resumed_from,
            metrics=rows,
            prior=prior,
        )
        if run.resumed_from < record.task.steps or not folder.evaluation.exists():
            write_json(folder.evaluation, run.summary())
        with replacing(folder.learning_curve) as partial:
            title = f"{record.agent.name} on {record.env.name}, seed {record.seed}"
            figure = curves.result().plot_learning_curve(rows, evaluation, run.references, title)
            figure.savefig(partial)
        return run


def _prior(loop: Loop, state: TrainingState) -> dict[str, dict[str, list[float]]] | None:
    env = getattr(loop, "env", None)
    if not isinstance(env, Contested):
        return None
    chances = env.prior(state.world.episodes.env.standing).tolist()
    return {
        key: {"levels": levels.round(6).tolist(), "probabilities": row}
        for (key, levels), row in zip(env.levels.items(), chances, strict=True)
    }
