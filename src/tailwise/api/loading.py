"""`load`: a policy from a run folder, or a pretrained driver."""

import functools
from pathlib import Path
from typing import Any

import jax

from tailwise.agents.protocol import Agent, Task
from tailwise.api.pretrained import path_of
from tailwise.api.resolving import rebuilt_agent
from tailwise.errors import InputError
from tailwise.runs.checkpoints import load_tree
from tailwise.runs.fallback import saved_threshold
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import Policy


def folder_of(run: str | Path) -> RunFolder:
    """The folder that a path or `pretrained:NAME` stands for."""
    return RunFolder(path_of(run))


def writable_folder_of(run: str | Path) -> RunFolder:
    """The same, for a command that will change the run."""
    folder = folder_of(run)
    if folder.is_slim():
        raise InputError(
            f"{run} is a pretrained driver, which holds only its policy, and cannot be resumed or "
            f"changed. Train your own with: tailwise train {folder.record().env.name}"
        )
    return folder


def load(
    run: str | Path, *, agent: type[Agent[Any, Any, Any]] | None = None, encoder: Any = None
) -> Policy:
    """The policy at a run's latest checkpoint, or that of `pretrained:NAME`.

    Pass `agent` or `encoder` if its class is yours.
    """
    folder = folder_of(run)
    record = folder.record()
    learner = rebuilt_agent(record.agent, agent, encoder)
    if not folder.checkpoint.exists():
        raise InputError(
            f"{run} has no checkpoint yet. If its training has stopped, continue it with: "
            f"tailwise train --resume {run}"
        )
    stored, saved = load_tree(folder.checkpoint, {"model": _model_shapes(learner, record.task)})
    folder.refuse_foreign(saved)
    return Policy(
        learner, record.task, stored["model"], saved_threshold(folder, int(saved["steps"]))
    )


@functools.lru_cache(maxsize=32)
def _model_shapes(agent: Agent[Any, Any, Any], task: Task) -> Any:
    """Tracing takes far longer than reading, and a report loads many runs of one kind."""
    return jax.eval_shape(lambda: agent.init(task, jax.random.key(0))[0])
