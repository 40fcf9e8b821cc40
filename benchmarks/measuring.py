"""What the benchmarks share: timing a whole process or a call, and printing a table."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

TAILWISE = [sys.executable, "-m", "tailwise"]


class Measured(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


def measure(*command, cores=None):
    """Run a command from start to finish, with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            preexec_fn=(lambda: os.sched_setaffinity(0, cores)) if cores else None,
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {command}")
    return Measured(output, seconds, usage.ru_maxrss * 1024 / 1e9)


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
