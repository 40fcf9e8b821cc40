"""Sweeps: the gain from a second core, and what survives a kill.

python benchmarks/sweeps.py [speed] [warm] [restarts] [kills]
"""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from measuring import TAILWISE, measure, print_heading, print_row
from ray_cluster import kill_tree, two_nodes
from safetensors.numpy import load_file

ROAD = 'env.name = "highway-fast"\nseed = 101\nepisodes = 256\n'
SMALL_DRIVER = (
    f"{ROAD}env.cars = 4\nagent.members = 2\nagent.updates = 1\nagent.replay_size = 65_536\n"
)
KILLS = 20
SAVING_OFTEN = (
    "from tailwise.runs import training; training.CHECKPOINT_SECONDS = 0.1\n"
    "from tailwise.cli import main; main()"
)
SWEEP = [*TAILWISE, "sweep", "restarts.toml", "--out"]
TRAIN = [sys.executable, "-c", SAVING_OFTEN, "train", "--config", "kills.toml", "--out"]
QUIETLY = {"stdout": subprocess.DEVNULL}


def written(name, text):
    Path(name).write_text(text)
    return name


def same_bits(first, second):
    ours, theirs = (load_file(Path(run, "checkpoint.safetensors")) for run in (first, second))
    return ours.keys() == theirs.keys() and all(
        ours[name].tobytes() == theirs[name].tobytes() for name in ours
    )


def runs_in(out, file="run.json"):
    return sorted(found.parent for found in Path(out).glob(f"*/*/{file}"))


def matches(out, reference):
    return sum(map(same_bits, runs_in(out), runs_in(reference)))


def wait_until(condition, process):
    while not condition():
        if process.poll() is not None:
            sys.exit(f"ended too soon: {process.args}")
        time.sleep(0.005)


def speed(cache=None):
    """Whole commands, each from an empty compilation cache unless given one."""
    file = written("speed.toml", f"{ROAD}steps = 500_000\nseeds = 8")
    cores, name = sorted(os.sched_getaffinity(0)), "warm" if cache else "cold"
    one, two = (
        measure(
            *TAILWISE, "sweep", file, "--out", f"{name}-{count}", cores=cores[:count], cache=cache
        )
        for count in (1, 2)
    )
    print_heading("8 runs", "one core, s", "two cores, s", "ratio", "equal checkpoints")
    times = f"{one.seconds:.1f}", f"{two.seconds:.1f}", f"{one.seconds / two.seconds:.2f}"
    print_row("500,000 steps", *times, matches(f"{name}-2", f"{name}-1"))


def warm():
    """The same after a sweep of another seed, which leaves its programs compiled."""
    cache = str(Path("compiled").absolute())
    first = written("first.toml", f"{ROAD}steps = 500_000\nseeds = [1]")
    measure(*TAILWISE, "sweep", first, "--out", "first", cache=cache)
    speed(cache)


def restarts():
    """Each sweep is broken while a run trains, after another has finished."""
    written("restarts.toml", f"{SMALL_DRIVER}steps = 200_000\nseeds = 4")
    subprocess.run([*SWEEP, "unbroken"], check=True, **QUIETLY)
    print_heading("SIGKILL to", "finished", "finished twice", "equal checkpoints")
    print_row("the sweep and its workers", *compared("local", killed_and_started_again("local")))
    print_row("one of two Ray nodes", *compared("ray", with_a_node_killed("ray")))


def ends(out):
    return {run: (run / "returns.csv").stat().st_mtime_ns for run in runs_in(out, "returns.csv")}


def compared(out, before):
    twice = sum(stamp != ends(out)[run] for run, stamp in before.items())
    return len(ends(out)), twice, matches(out, "unbroken")


def killed_and_started_again(out):
    with subprocess.Popen([*SWEEP, out], **QUIETLY) as process:
        wait_until(lambda: ends(out) and len(runs_in(out, "metrics.csv")) > 2, process)
        kill_tree(process)
    before = ends(out)
    subprocess.run([*SWEEP, out], check=True, **QUIETLY)
    return before


def with_a_node_killed(out):
    with two_nodes() as cluster:
        command = [*SWEEP, out, "--ray", cluster.address]
        with subprocess.Popen(command, env=cluster.environment, **QUIETLY) as process:
            wait_until(lambda: ends(out) and is_training(cluster.second_node), process)
            before = ends(out)
            kill_tree(cluster.second_node)
    return before


def is_training(node):
    """Whether one of its processes holds a run that has begun and has no checkpoint yet."""
    held = []
    for process in psutil.Process(node.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            held += [Path(file.path) for file in process.open_files()]
    return any(
        (lock.parent / "metrics.csv").exists()
        and not (lock.parent / "checkpoint.safetensors").exists()
        for lock in held
        if lock.name == ".lock"
    )


def kills():
    os.environ["PJRT_NPROC"] = "1"
    written("kills.toml", f"{SMALL_DRIVER}steps = 200_000")
    subprocess.run([*TRAIN, "whole"], check=True, **QUIETLY)
    saving, starts, equal = zip(*map(killed_and_resumed, range(KILLS)), strict=True)
    print_heading("kills", "during a checkpoint", "resumed from step", "equal checkpoints")
    print_row(KILLS, sum(saving), f"{min(starts):,} to {max(starts):,}", sum(equal))


def killed_and_resumed(number):
    """Every other kill waits on from its random moment until a checkpoint is being written."""
    import tailwise

    run, moments = Path(f"killed-{number}"), random.Random(number)
    metrics, partial = run / "metrics.csv", run / ".checkpoint.partial.safetensors"
    rows = moments.randrange(1, 180)
    with subprocess.Popen([*TRAIN, run], **QUIETLY) as process:
        wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") >= rows, process)
        if number % 2:
            wait_until(partial.exists, process)
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
    was_saving = partial.exists()
    resumed = tailwise.resume(run, episodes=256, on_progress=lambda _: None)
    return was_saving, resumed.resumed_from, same_bits(run, "whole")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(scratch, "compiled"))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        parts = {"speed": speed, "warm": warm, "restarts": restarts, "kills": kills}
        for part in sys.argv[1:] or parts:
            parts[part]()
