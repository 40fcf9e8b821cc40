"""Where runs are trained: by default, in a process for each of this machine's cores."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import psutil

from tailwise.api.requests import TrainRequest
from tailwise.errors import InputError
from tailwise.sweeps import worker
from tailwise.sweeps.jobs import Checked, Job, check, finish

Result = TypeVar("Result")
WORKER_BYTES = 10**9
"""The free memory that there must be for each worker, unless their number is given."""


class Pool(ABC):
    """Its calls block, and are made from as many as `threads` at once."""

    def __init__(self, workers: int, threads: int) -> None:
        self.workers, self.threads = workers, threads
        self.warnings: set[str] = set()
        self._closed, self._closing = False, threading.Lock()

    def call(self, function: Callable[[Any], Result], argument: Any) -> Result:
        result, warned = worker.result_of(self._ask(worker.question(function, argument)))
        self.warnings.update(warned)
        return result

    def check(self, request: TrainRequest) -> Checked:
        return self.call(check, request)

    def finish(self, jobs: list[Job]) -> list[str | None]:
        return self.call(finish, jobs)

    def close(self) -> None:
        """Stop whatever is running, and refuse further calls."""
        with self._closing:
            self._closed = True
        self._stop()

    def _begin(self, start: Callable[[], Result]) -> Result:
        with self._closing:
            if self._closed:
                raise InputError("the sweep was stopped.")
            return start()

    @abstractmethod
    def _ask(self, question: bytes) -> bytes: ...

    @abstractmethod
    def _stop(self) -> None: ...


class LocalPool(Pool):
    """A process starts when it is first needed, and stays for later runs, unless it dies."""

    def __init__(self, workers: int | None) -> None:
        cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
        room = max(psutil.virtual_memory().available // WORKER_BYTES, 1)
        workers = workers or min(len(cores) or os.cpu_count() or 1, room)
        super().__init__(workers, workers)
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: queue.LifoQueue[tuple[str, Any]] = queue.LifoQueue()
        # With cores to spare, pinning would crowd two sweeps on to the same ones.
        for core in map(str, cores) if workers == len(cores) else [""] * workers:
            self._idle.put((core, None))

    def _ask(self, question: bytes) -> bytes:
        core, process = self._idle.get()
        try:
            if process is None or process.poll() is not None:
                process = self._begin(lambda: self._start(core))
            pickle.dump(question, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise InputError(
                f"its process died with status {process.wait()}. If memory ran out, use fewer "
                "workers."
            ) from None
        finally:
            self._idle.put((core, process))

    def _start(self, core: str) -> subprocess.Popen[bytes]:
        shared_gpu = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        same_modules = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__, core],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=shared_gpu | dict(os.environ) | worker.ONE_THREAD | same_modules,
        )
        self._started.append(process)
        return process

    def _stop(self) -> None:
        for process in self._started:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()  # type: ignore[union-attr]
        for process in self._started:
            try:
                process.wait(2 * worker.SECONDS_TO_SAVE)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            process.stdout.close()  # type: ignore[union-attr]
