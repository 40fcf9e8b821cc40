"""Sweeps: the gain from a second core, and what survives a kill.

python benchmarks/sweeps.py [speed] [restarts] [kills]
"""

import json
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

ROAD = 'env = "highway-fast"\nseed = 101\nepisodes = 256\n'
SMALL_DRIVER = f"{ROAD}env.cars = 4\nagent.members = 2\nagent.updates = 1\n"
KILLS = 20
SAVING_OFTEN = (
    "from tailwise.runs import training; training.CHECKPOINT_SECONDS = 0.1\n"
    "from tailwise.cli import main; main()"
)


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
        time.sleep(0.001)


def speed():
    """Whole commands, each from an empty compilation cache."""
    file = written("speed.toml", f"{ROAD}steps = 500_000\nseeds = 8")
    cores = sorted(os.sched_getaffinity(0))
    one, two = (
        measure(*TAILWISE, "sweep", file, "--out", f"cores-{count}", cores=cores[:count])
        for count in (1, 2)
    )
    print_heading("8 runs", "one core, s", "two cores, s", "ratio", "equal checkpoints")
    times = f"{one.seconds:.1f}", f"{two.seconds:.1f}", f"{one.seconds / two.seconds:.2f}"
    print_row("500,000 steps", *times, matches("cores-2", "cores-1"))


def restarts():
    """Each sweep is broken while a run trains, after another has finished."""
    file = written("restarts.toml", f"{SMALL_DRIVER}steps = 400_000\nseeds = 4")
    sweep = [*TAILWISE, "sweep", file, "--out"]
    subprocess.run([*sweep, "unbroken"], check=True, stdout=subprocess.DEVNULL)
    print_heading("broken by", "finished", "trained twice", "equal checkpoints")

    def tell(name, out, finished_before):
        twice = sum(stamp != ends(out)[run] for run, stamp in finished_before.items())
        print_row(name, len(ends(out)), twice, matches(out, "unbroken"))

    def ends(out):
        return {
            run: (run / "returns.csv").stat().st_mtime_ns for run in runs_in(out, "returns.csv")
        }

    with subprocess.Popen([*sweep, "local"]) as process:
        wait_until(lambda: ends("local") and len(runs_in("local", "metrics.csv")) > 2, process)
        kill_tree(process)
    before = ends("local")
    subprocess.run([*sweep, "local"], check=True, stdout=subprocess.DEVNULL)
    tell("SIGKILL to the sweep and its workers, then the same command", "local", before)

    with two_nodes() as cluster:
        command = [*sweep, "ray", "--ray", cluster.address]
        with subprocess.Popen(
            command, env=cluster.environment, stdout=subprocess.DEVNULL
        ) as process:
            wait_until(lambda: len(ends("ray")) > 1 and is_training(cluster.second_node), process)
            before = ends("ray")
            kill_tree(cluster.second_node)
    if process.returncode:
        sys.exit("the sweep on Ray failed")
    tell("SIGKILL to one of two Ray nodes", "ray", before)


def is_training(node):
    """Whether one of its processes holds a run that has begun and has no checkpoint yet."""
    held = (Path(f.path) for p in psutil.Process(node.pid).children(True) for f in p.open_files())
    return any(
        (lock.parent / "metrics.csv").exists()
        and not (lock.parent / "checkpoint.safetensors").exists()
        for lock in held
        if lock.name == ".lock"
    )


def kills():
    """Every other kill waits on from its random moment until a checkpoint is being written."""
    os.environ["PJRT_NPROC"] = "1"
    import tailwise

    file = written("kills.toml", f"{SMALL_DRIVER}steps = 300_000")
    train = [sys.executable, "-c", SAVING_OFTEN, "train", "--config", file, "--json", "--out"]
    quietly = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    steps = json.loads(subprocess.run([*train, "whole"], check=True, **quietly).stdout)["steps"]
    moments, starts, saving, equal = random.Random(0), [], 0, 0
    for number in range(KILLS):
        run, rows = Path(f"killed-{number}"), moments.randrange(1, 130)
        metrics, partial = run / "metrics.csv", run / ".checkpoint.partial.safetensors"
        with subprocess.Popen([*train, run], **quietly) as process:
            wait_until(metrics.exists, process)
            wait_until(lambda m=metrics, r=rows: m.read_text().count("\n") >= r, process)
            if number % 2:
                wait_until(partial.exists, process)
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        saving += partial.exists()
        starts.append(tailwise.resume(run, episodes=1, on_progress=lambda _: None).resumed_from)
        equal += same_bits(run, "whole")
    print_heading("kills", "during a checkpoint", "resumed from steps", "equal checkpoints")
    print_row(KILLS, saving, f"{min(starts):,} to {max(starts):,} of {steps:,}", equal)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(scratch, "compiled"))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        for part in sys.argv[1:] or ["speed", "restarts", "kills"]:
            {"speed": speed, "restarts": restarts, "kills": kills}[part]()
