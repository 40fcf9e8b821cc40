"""What sweeps and tuning share: checking variants, finding their folders, and starting their runs.

A variant's folder is found by the settings in its `variant.json`, never by its name. So a changed
file reuses exactly the runs that it would make again.
"""

import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tailwise.api.requests import TrainRequest
from tailwise.errors import InputError, check_whole
from tailwise.files import make_folder, read_saved, write_json
from tailwise.runs.folder import RunFolder
from tailwise.sweeps import cluster
from tailwise.sweeps.grids import naming
from tailwise.sweeps.jobs import Checked, Job, decided_by
from tailwise.sweeps.pools import LocalPool, Pool

FORMAT, VARIANT = 1, "variant.json"
MOST_BATCHED, LONGEST_NAME, MOST_WORKERS = 16, 100, 4096
Problems = dict[Path, str | None]
"""For each run, what went wrong, if anything."""


class Dispatcher:
    def __init__(self, pool: Pool, threads: ThreadPoolExecutor, batch_seeds: bool | None) -> None:
        self.pool, self._threads, self._batch_seeds = pool, threads, batch_seeds
        self._folders: dict[str, Path] = {}
        self._started: dict[Path, Future[Problems]] = {}

    def checking(self, request: TrainRequest) -> Future[Checked]:
        """In a worker, which knows its own memory and modules."""
        return self._threads.submit(self.pool.check, request)

    def check(self, requests: Mapping[str, TrainRequest], runs: int = 0) -> list[Checked]:
        """The other workers that so many `runs` will need start meanwhile, on a second check."""
        futures = list(map(self.checking, requests.values()))
        for _ in range(len(requests), min(runs, self.pool.workers)):
            self.checking(next(iter(requests.values())))
        checked = []
        for name, future in zip(requests, futures, strict=True):
            with naming(f"with {name}") if len(requests) > 1 else contextlib.nullcontext():
                checked.append(future.result())
        return checked

    @contextlib.contextmanager
    def holding(self, out: Path) -> Iterator[None]:
        if RunFolder(out).record_file.exists():
            raise InputError(f"{out} is the folder of one run. Choose another as out.")
        make_folder(out)
        with RunFolder(out).locked():
            for file in sorted(out.glob(f"*/{VARIANT}")):
                settings = read_saved(file, FORMAT, "a variant's", lambda kept: kept["settings"])
                self._folders.setdefault(_key(settings), file.parent)
            self._out = out
            yield

    def jobs(self, name: str, checked: Checked, seeds: Sequence[int]) -> list[Job]:
        folder = self._folder(name, checked.settings)
        jobs = [Job(checked.request, seed, folder / f"seed-{seed}") for seed in seeds]
        for job in jobs:
            _refuse_if_foreign(job, checked)
        return jobs

    def start(self, jobs: list[Job], checked: Checked) -> set[Future[Problems]]:
        """Runs that are done are left alone, and those already started are not started again."""
        wanted = [job for job in jobs if job.path not in self._started and not job.is_done()]
        batched = checked.on_gpu if self._batch_seeds is None else self._batch_seeds
        size = MOST_BATCHED if batched and checked.can_batch else 1
        for first in range(0, len(wanted), size):
            batch = wanted[first : first + size]
            future = self._threads.submit(self._finish, batch)
            self._started |= {job.path: future for job in batch}
        return {self._started[job.path] for job in jobs if job.path in self._started}

    def _finish(self, jobs: list[Job]) -> Problems:
        try:
            problems = self.pool.finish(jobs)
        except InputError as error:
            problems = [None if job.is_done() else str(error) for job in jobs]
        return {job.path: problem for job, problem in zip(jobs, problems, strict=True)}

    def _folder(self, name: str, settings: dict[str, Any]) -> Path:
        if _key(settings) not in self._folders:
            plain = re.sub(r"[^\w.,=+-]+", "-", name.replace(", ", ","), flags=re.ASCII)
            plain = plain[:LONGEST_NAME].strip(".-")
            names = (plain + f"_{number}" * (number > 1) for number in itertools.count(1))
            folder = next(self._out / name for name in names if make_folder(self._out / name))
            write_json(folder / VARIANT, {"format": FORMAT, "name": name, "settings": settings})
            self._folders[_key(settings)] = folder
        return self._folders[_key(settings)]


@contextlib.contextmanager
def dispatching(
    ray: str | None, workers: int | None, batch_seeds: bool | None
) -> Iterator[Dispatcher]:
    """However it is left, no worker goes on training."""
    if workers is not None:
        check_whole("workers", workers, 1, MOST_WORKERS)
        workers = int(workers)
    with contextlib.ExitStack() as cleanup:
        if ray is not None:
            cleanup.enter_context(cluster.connected(ray))
        pool = LocalPool(workers) if ray is None else cluster.RayPool(workers)
        threads = cleanup.enter_context(ThreadPoolExecutor(pool.threads, "tailwise-sweep"))
        cleanup.callback(pool.close)
        cleanup.callback(threads.shutdown, wait=False, cancel_futures=True)
        yield Dispatcher(pool, threads, batch_seeds)
    for warning in sorted(pool.warnings):
        warnings.warn(warning, stacklevel=4)


def _key(settings: Any) -> str:
    return json.dumps(settings, sort_keys=True)


def _refuse_if_foreign(job: Job, checked: Checked) -> None:
    folder = RunFolder(job.path)
    if folder.record_file.exists():
        record = folder.record()
        if (record.seed, decided_by(record)) != (job.seed, checked.settings["record"]):
            raise InputError(f"{job.path} holds a run with other settings. Move it elsewhere.")
