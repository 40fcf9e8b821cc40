"""Slim runs: small enough to ship, since the checkpoint has only what a policy reads."""

import json
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tailwise.agents.protocol import Agent, Situation, Task
from tailwise.errors import InputError
from tailwise.files import replacing, write_json
from tailwise.runs.checkpoints import SLIM, load_tree, names_in, save_tree
from tailwise.runs.folder import RunFolder
from tailwise.runs.policy import Policy


def _essentials(agent: Agent[Any, Any, Any], task: Task, model: Any) -> Any:
    """The model, with `None` for each array that deciding, exploring and explaining never touch."""

    def use(model: Any, situation: Situation) -> Any:
        methods = agent.decide, agent.assess, agent.explain
        told = [method(task, model, situation.observation) for method in methods]
        return told, agent.act(task, model, situation, jax.random.key(0))

    mood = np.zeros((1, agent.mood_size(task)), np.float32)
    traced = jax.make_jaxpr(use)(model, Situation(task.blank(1), np.ones(1, bool), mood, 1.0))  # type: ignore[arg-type]
    jaxpr = traced.jaxpr
    read = {id(x) for x in jaxpr.outvars} | {id(x) for step in jaxpr.eqns for x in step.invars}
    variables = iter(jaxpr.invars)
    return jax.tree.map(lambda array: array if id(next(variables)) in read else None, model)


def write_slim(run: RunFolder, policy: Policy, out: Path, name: str) -> None:
    """Copy a finished run into the new folder `out`. Its evaluation calls it `name`."""
    _, saved = load_tree(run.checkpoint, {})
    summary = json.loads(run.evaluation.read_bytes()) if run.evaluation.exists() else {}
    if summary.get("steps") != int(saved["steps"]):  # an early stop's outlives a later checkpoint
        raise InputError(f"{run.path} has not finished, so it has no evaluation to ship.")
    slim = RunFolder(out)
    out.mkdir(parents=True)
    for file in filter(Path.exists, [run.record_file, run.metrics, run.fallback, run.stress]):
        shutil.copyfile(file, out / file.name)
    write_json(slim.evaluation, summary | {"path": name})
    kept = {"model": _essentials(policy.agent, policy.task, policy.model)}
    left_out = " ".join(sorted(names_in({"model": policy.model}) - names_in(kept)))
    with replacing(slim.checkpoint) as partial:
        save_tree(partial, kept, {"steps": saved["steps"], "run": saved["run"], SLIM: left_out})
