"""What the benchmarks share: timing a whole process or a call, and printing a table."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

TAILWISE = [sys.executable, "-m", "tailwise"]
SEEDS = range(101, 106)  # all settings were tuned on seeds below 100


class Measured(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


def measure(*command, cores=None, cache=None):
    """Run a command from start to finish, with an empty compilation cache unless given one."""
    with tempfile.TemporaryDirectory() as empty:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache or empty},
            preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {command}")
    return Measured(output, seconds, usage.ru_maxrss * 1024 / 1e9)


def trained(env, agent, **options):
    """A run whose folder is not kept."""
    import tailwise

    with tempfile.TemporaryDirectory() as out:
        return tailwise.train(env, agent, out=out, **{"on_progress": lambda _: None} | options)


def in_parallel(function, jobs):
    """Its result for each tuple of arguments, in a process for each core. They compile once."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PJRT_NPROC"] = "1"
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            yield from pool.map(function, *zip(*jobs, strict=True))


def calls_per_second(call, seconds=3.0):
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        call()
        count += 1
    return count / elapsed


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def with_interval(value, interval, form=".2f"):
    return f"{value:{form}} ({interval[0]:{form}} to {interval[1]:{form}})"


def over_seeds(values, form=".1f"):
    """The mean, with Student's 95% interval."""
    from tailwise.risk import intervals

    return with_interval(*intervals.over_seeds(values), form)
