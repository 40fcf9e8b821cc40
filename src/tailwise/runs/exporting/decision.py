"""A policy's whole decision, from an environment's observation to its action, as an ONNX model."""

import importlib.metadata
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array

from tailwise.agents.protocol import Task
from tailwise.envs.spaces import Observation, Part, mask_within
from tailwise.errors import InputError
from tailwise.runs.exporting.graph import Shape
from tailwise.runs.exporting.operators import Untranslatable
from tailwise.runs.exporting.translating import translated
from tailwise.runs.policy import Policy

MASKS = "action_masks"
OUTPUTS = ("action", "disagreement")


def onnx_model(policy: Policy) -> onnx.ModelProto:
    """A model cannot raise an error, so what `predict` would refuse has infinite disagreement."""
    agent, task = policy.agent, policy.task

    def decide(model: Any, *inputs: Array) -> tuple[Array, Array]:
        observation, is_sound = _screened(task, inputs)
        batch = jax.tree.map(lambda x: x[None], observation)
        actions, disagreement = agent.assess(task, model, batch)
        return task.actions.to_env(actions)[0], jnp.where(is_sound, disagreement[0], jnp.inf)

    try:
        model = translated(decide, policy.model, _input_shapes(task), OUTPUTS)
    except Untranslatable as error:
        raise InputError(
            f"this policy's decision uses a JAX operation that has no translation to ONNX: {error}."
            " If that is in an encoder or an agent of your own, write it with other operations."
        ) from None
    model.producer_name, model.producer_version = "tailwise", importlib.metadata.version("tailwise")
    model.doc_string = f"A policy for an {task}."
    if policy.threshold is not None:
        onnx.helper.set_model_props(model, {"threshold": repr(float(policy.threshold))})
    onnx.checker.check_model(model, full_check=True)
    return model


def _input_shapes(task: Task) -> dict[str, Shape]:
    names = [".".join(map(str, ("observation", *part.path))) for part in task.parts]
    if len(names) == 1:
        names = ["observation"]
    elif len(set(names)) < len(names):  # keys can hold dots too
        names = [part.name for part in task.parts]
    shapes = {name: part.shape for name, part in zip(names, task.parts, strict=True)}
    if task.masked and mask_within(task.nested(names)) is None:
        shapes[MASKS] = (task.actions.size,)
    return shapes


def _screened(task: Task, inputs: tuple[Array, ...]) -> tuple[Observation, Array]:
    """One observation as agents take it, with 0 for unsound entries, and whether it is sound."""
    given, masks = inputs[: len(task.parts)], inputs[len(task.parts) :]
    soundness = list(map(_is_sound, task.parts, given))
    parts = tuple(
        jnp.where(sound, values, 0).astype(part.dtype)
        for part, values, sound in zip(task.parts, given, soundness, strict=True)
    )
    allowed = None
    if task.masked:
        mask = masks[0] if masks else mask_within(task.nested(given))
        allowed = abs(mask) > 0
        soundness += [allowed.any(), jnp.isfinite(mask)]
    return Observation(parts, allowed), jax.tree.reduce(jnp.minimum, list(map(jnp.all, soundness)))


def _is_sound(part: Part, values: Array) -> Array:
    if part.labels or np.dtype(part.dtype).kind == "f":
        return part.is_sound(values)
    return values.astype(part.dtype) == values
