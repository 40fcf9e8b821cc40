"""What a worker is asked to do: check a variant, or bring runs to their end."""

import contextlib
import dataclasses
import functools
import tempfile
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from tailwise.api.catalogue import ENVIRONMENTS
from tailwise.api.requests import TrainRequest
from tailwise.errors import InputError
from tailwise.files import replacing
from tailwise.runs.folder import Record, RunFolder
from tailwise.settings import dotted

if TYPE_CHECKING:
    from tailwise.api.training import Progress, Run

RETURNS, TRACEBACK = "returns.csv", "error.txt"
IN_THE_RECORD = {"env", "agent", "steps", "tuned", "failure", "encoder", "seed", "out"}
"""The keys of a request that `run.json` holds in resolved form, or that decide nothing."""


class Checked(NamedTuple):
    request: TrainRequest
    settings: dict[str, Any]
    """All that decides the result but the seed, with defaults and tuned settings filled in."""
    may_fail: bool
    """False where it is known beforehand that the environment reports no failures."""
    can_batch: bool
    on_gpu: bool


@dataclasses.dataclass(frozen=True)
class Job:
    """One run, in whatever state an earlier sweep left it."""

    request: TrainRequest
    seed: int
    path: Path

    def is_done(self) -> bool:
        return (self.path / RETURNS).exists() and RunFolder(self.path).is_finished()


def decided_by(record: Record) -> dict[str, Any]:
    stored = record.model_dump(mode="json", exclude={"format", "seed", "threads", "versions"})
    del stored["tuned"]  # only says where some of the agent's settings came from
    return stored


class _Begun(Exception):
    pass


def check(request: TrainRequest) -> Checked:
    """Begin the run in a scratch folder and stop before its first step, so that whatever `train`
    would refuse is refused."""
    from tailwise.api.environments import source_of_run

    def stop(progress: "Progress") -> None:
        raise _Begun(progress.agent)

    with tempfile.TemporaryDirectory() as scratch:
        try:
            request.replace(out=Path(scratch)).train(stop)
        except _Begun as begun:
            (agent,) = begun.args
        record = RunFolder(scratch).record()
    others = request.model_dump(mode="json", exclude=IN_THE_RECORD, exclude_defaults=True)
    native = record.env.origin == "native" and source_of_run(record.env, _own_env(record, request))
    return Checked(
        request=request,
        settings={"record": decided_by(record), **others},
        may_fail=getattr(native, "can_fail", True),
        can_batch=bool(native) and agent.next_replan(record.task, 0) is None,
        on_gpu=jax.default_backend() != "cpu",
    )


def finish(jobs: list[Job]) -> list[str | None]:
    """What went wrong in each, if anything. Several are seeds of one variant, and are batched."""
    from tailwise.runs.lockstep import in_lockstep

    attempts = [functools.partial(_attempt, job) for job in jobs]
    return in_lockstep(attempts) if len(jobs) > 1 else [attempts[0]()]


def _attempt(job: Job) -> str | None:
    log = job.path / TRACEBACK
    try:
        log.unlink(missing_ok=True)
        if RunFolder(job.path).record_file.exists():
            run = _resume(job)
        else:
            run = job.request.replace(seed=job.seed, out=job.path).train(lambda _: None)
        with replacing(job.path / RETURNS) as partial:
            np.savetxt(partial, run.evaluation.returns, "%.17g", header="return", comments="")
    except InputError as error:
        return str(error)
    except Exception as error:  # the user's own environment may raise anything
        with contextlib.suppress(OSError):
            if RunFolder(job.path).record_file.exists():
                log.write_text(traceback.format_exc(), encoding="utf-8")
        return repr(error)
    return None


def _own_env(record: Record, request: TrainRequest) -> str | None:
    """An environment that is built in is made again from the record alone."""
    return None if record.env.name in ENVIRONMENTS else request.env["name"]


def _resume(job: Job) -> "Run":
    """The record has been compared with the request, so the code that it names is the user's."""
    from tailwise.api.training import resume

    folder = RunFolder(job.path)
    record = folder.record()
    if not folder.is_finished():  # that of an early stop would outlive a kill after the last step
        folder.evaluation.unlink(missing_ok=True)
    return resume(
        job.path,
        env=_own_env(record, job.request),
        encoder=dotted(record.agent.settings).get("network.encoder.name"),
        env_settings={key: job.request.env[key] for key in record.env.inexact},
        episodes=job.request.episodes,
        on_progress=lambda _: None,
    )
