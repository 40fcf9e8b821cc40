"""`export`: a policy as an ONNX file."""

from pathlib import Path
from typing import Any

from tailwise.agents.protocol import Agent
from tailwise.api.loading import load
from tailwise.api.outputs import check_outputs
from tailwise.errors import InputError, extra
from tailwise.files import replacing
from tailwise.runs.policy import Policy


def export(
    policy: Policy | str | Path,
    out: str | Path,
    *,
    agent: type[Agent[Any, Any, Any]] | None = None,
    encoder: Any = None,
) -> Path:
    """Write a policy's whole decision as an ONNX model, which runs without JAX or Tailwise.

    The model takes a float32 batch for each part of the observation, and gives `action` and
    `disagreement`, as `Policy.assess` does. An observation that `assess` would refuse, such as one
    with NaN, gets a valid but meaningless action, and an infinite disagreement.

    Args:
        policy: A policy, a run folder, or `pretrained:NAME`.
        out: A file whose name ends in `.onnx`. One that exists is replaced.
        agent: The class of a run's agent, if that is your own.
        encoder: The same, for its encoder.
    """
    extra("onnx", "onnx")
    from tailwise.runs.exporting.decision import onnx_model

    path = Path(out)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"cannot export to {path}: the name must end in .onnx.")
    if isinstance(policy, str | Path):
        policy = load(policy, agent=agent, encoder=encoder)
    elif not isinstance(policy, Policy):
        raise InputError(
            f"cannot export {policy!r:.80}. Pass a run folder, or a tailwise.Policy such as the "
            "`policy` of what `train` returns."
        )
    model = onnx_model(policy)
    check_outputs(None, path, None)
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())
    return path
