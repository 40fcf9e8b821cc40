"""Every command and every top-level call, cold and warm, small and ten times as large.

Each figure is from a process of its own. *Cold* starts with an empty compilation cache.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from breadth_jobs import JOBS, OUT, START
from measuring import TAILWISE, measure, print_heading, print_row

SCALES = (1, 10)
REPEAT_FOR = 1.0  # seconds
SCRIPT = [sys.executable, Path(__file__).resolve()]


def clear_output():
    shutil.rmtree(OUT, ignore_errors=True)
    if START.exists():
        shutil.copytree(START, OUT)


def timed(call):
    clear_output()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def work(name, scale, part):
    """What one process does, in the folder of its job's inputs."""
    ways = JOBS[name].ways(int(scale) * JOBS[name].size)
    if part == "prepare":
        return {"command": ways.command, "peer": ways.peer_name, "call": ways.call is not None}
    call = ways.call if part == "call" else ways.peer
    first, later = timed(call), []
    while part != "peer-once" and sum(later) < REPEAT_FOR:
        later.append(timed(call))
    return {"first": first, "again": statistics.median(later or [first])}


def measure_job(name, scale):
    """Its figures by name, in seconds and gigabytes."""

    def process(part, cache=None):
        run = measure(*SCRIPT, "--work", name, scale, part, cache=cache)
        return run, json.loads(run.output.splitlines()[-1])

    def command(cache):
        clear_output()
        return measure(*TAILWISE, *offered["command"].split(), cache=cache)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        offered, found = process("prepare")[1], {}
        if offered["command"]:
            cache = str(Path("cache").resolve())
            cold, warm = command(cache), command(cache)
            found["command"] = {"cold": cold.seconds, "warm": warm.seconds, "GB": cold.peak_gb}
            if offered["peer"]:
                found["command"]["peer"] = process("peer-once")[0].seconds
        if offered["call"]:
            run, times = process("call")
            found["call"] = {"cold": times["first"], "warm": times["again"], "GB": run.peak_gb}
            if offered["peer"]:
                found["call"]["peer"] = process("peer")[1]["again"]
    return offered["peer"], found


def duration(seconds):
    unit, scale = next(x for x in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * x[1] >= 0.9995)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def ratio(figures):
    times = figures["peer"] / figures["warm"]
    return f"{times:.0f}×" if times >= 10 else f"{times:.{1 + (times < 0.95)}f}×"


def print_table(interface, results):
    """A cell has the small input's figure, and then the large one's."""
    print_heading(interface, "small input", "cold", "warm", "GB", "peer", "its time", "ratio")
    for name, by_scale in results.items():
        job, peer = JOBS[name], by_scale[1][0]
        if sizes := [found[interface] for _, found in by_scale.values() if interface in found]:
            print_row(
                f"`{getattr(job, interface)}`",
                job.unit.format(job.size),
                *(", ".join(duration(its[key]) for its in sizes) for key in ("cold", "warm")),
                ", ".join(f"{its['GB']:.2f}" for its in sizes),
                peer,
                ", ".join(duration(its["peer"]) for its in sizes if peer),
                ", ".join(ratio(its) for its in sizes if peer),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default all: {', '.join(JOBS)}")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        print(json.dumps(work(*arguments.work)))
        return
    os.environ["SDL_VIDEODRIVER"] = "offscreen"
    results = {}
    for name in arguments.jobs or JOBS:
        results[name] = {
            scale: measure_job(name, scale) for scale in SCALES if JOBS[name].size or scale == 1
        }
        print(name, results[name], file=sys.stderr)
    for interface in ("command", "call"):
        print_table(interface, results)


if __name__ == "__main__":
    main()
