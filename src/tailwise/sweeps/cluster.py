"""Runs as tasks on a Ray cluster. A run's folder travels with its task, there and back."""

import contextlib
import dataclasses
import functools
import json
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tailwise.api.requests import TrainRequest
from tailwise.errors import InputError, extra
from tailwise.files import make_folder, replacing
from tailwise.runs.folder import RunFolder
from tailwise.settings import dotted
from tailwise.sweeps import worker
from tailwise.sweeps.jobs import RETURNS, TRACEBACK, Checked, Job, check, finish
from tailwise.sweeps.pools import Pool, Result

RETRIES, CONNECT_SECONDS = 3, 5
LEAST_SUBMITTED = 256
"""Tasks that Ray is given at once, so that an autoscaler sees the demand."""
Files = dict[str, bytes]


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the user has already made is used, and left open."""
    ray = extra("ray", "ray")
    if ray.is_initialized():
        yield
        return
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"give Ray's address as HOST:PORT, or as auto. Got {address!r}.")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level="error")
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot join a Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


class RayPool(Pool):
    def __init__(self, workers: int | None) -> None:
        self._ray = extra("ray", "ray")
        cores = max(int(self._ray.cluster_resources().get("CPU", 0)), 1)
        super().__init__(workers or cores, workers or max(2 * cores, LEAST_SUBMITTED))
        self._task = self._ray.remote(
            num_cpus=1,
            max_retries=RETRIES,
            runtime_env={"env_vars": worker.ONE_THREAD | {"JAX_PLATFORMS": "cpu"}},
        )(worker.answer)
        self._running: set[Any] = set()

    def check(self, request: TrainRequest) -> Checked:
        return self.call(functools.partial(_beside, _inputs(request), check), request)

    def finish(self, jobs: list[Job]) -> list[str | None]:
        train = functools.partial(_beside, _inputs(jobs[0].request), _finish_elsewhere)
        with contextlib.ExitStack() as held:
            for job in jobs:
                make_folder(job.path)
                held.enter_context(RunFolder(job.path).locked())
            done = self.call(train, [(job, _packed(job.path)) for job in jobs])
            for job, (_, files) in zip(jobs, done, strict=True):
                (job.path / TRACEBACK).unlink(missing_ok=True)
                _unpack(files, job.path)
        return [problem for problem, _ in done]

    def _ask(self, question: bytes) -> bytes:
        task = self._begin(lambda: self._submit(question))
        try:
            return self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            raise InputError(f"Ray could not run it: {error}") from None
        finally:
            self._running.discard(task)

    def _submit(self, question: bytes) -> Any:
        task = self._task.remote(question)
        self._running.add(task)
        return task

    def _stop(self) -> None:
        for task in self._running.copy():
            self._ray.cancel(task, force=True)


def _inputs(request: TrainRequest) -> Files:
    """The files below the working folder that settings name, such as the table of an MDP."""
    values = dotted({"env": request.env, "agent": request.agent}).values()
    listed = (one for value in values for one in (value if isinstance(value, list) else [value]))
    paths = (Path(one) for one in listed if isinstance(one, str | Path) and os.path.isfile(one))  # noqa: PTH113
    return {str(p): p.read_bytes() for p in paths if not p.is_absolute() and ".." not in p.parts}


def _beside(inputs: Files, function: Callable[[Any], Result], argument: Any) -> Result:
    if not inputs:
        return function(argument)
    with tempfile.TemporaryDirectory(prefix="tailwise-") as scratch, contextlib.chdir(scratch):
        _unpack(inputs, Path(scratch))
        return function(argument)


def _finish_elsewhere(sent: list[tuple[Job, Files]]) -> list[tuple[str | None, Files]]:
    with tempfile.TemporaryDirectory(prefix="tailwise-") as scratch:
        here = [dataclasses.replace(job, path=Path(scratch, str(job.seed))) for job, _ in sent]
        for job, (_, files) in zip(here, sent, strict=True):
            _unpack(files, job.path)
        return [
            (problem and problem.replace(str(job.path), str(home.path)), _packed(job.path))
            for (home, _), job, problem in zip(sent, here, finish(here), strict=True)
        ]


def _packed(folder: Path) -> Files:
    """Hidden files are the lock, and what a kill left half written."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        name.as_posix(): (folder / name).read_bytes()
        for name in names
        if not name.parts[0].startswith(".")
    }


def _unpack(files: Files, path: Path) -> None:
    """In the order that training writes them, so that a kill leaves a run that can be resumed."""
    folder = RunFolder(path)
    order = {folder.record_file: -1, folder.checkpoint: 1, folder.evaluation: 2, path / RETURNS: 3}
    for name in sorted(files, key=lambda name: order.get(path / name, 0)):
        file, content = path / name, files[name]
        if file == folder.evaluation:
            content = json.dumps(json.loads(content) | {"path": str(path)}, indent=2).encode()
        make_folder(file.parent)
        with replacing(file) as partial:
            partial.write_bytes(content)
