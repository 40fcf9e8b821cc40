"""`load`: a policy from a run folder."""

from pathlib import Path
from typing import Any

import jax

from tailwise.agents.protocol import Agent
from tailwise.api.resolving import rebuilt_agent
from tailwise.errors import InputError
from tailwise.runs.checkpoints import load_tree
from tailwise.runs.fallback import saved_threshold
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import Policy


def load(
    run: str | Path, *, agent: type[Agent[Any, Any, Any]] | None = None, encoder: Any = None
) -> Policy:
    """The policy at a run's latest checkpoint. Pass `agent` or `encoder` if its class is yours."""
    folder = RunFolder(run)
    record = folder.record()
    learner = rebuilt_agent(record.agent, agent, encoder)
    if not folder.checkpoint.exists():
        raise InputError(
            f"{run} has no checkpoint yet. If its training has stopped, continue it with: "
            f"tailwise train --resume {run}"
        )
    model, _ = jax.eval_shape(lambda: learner.init(record.task, jax.random.key(0)))
    stored, saved = load_tree(folder.checkpoint, {"model": model})
    return Policy(
        learner, record.task, stored["model"], saved_threshold(folder, int(saved["steps"]))
    )
