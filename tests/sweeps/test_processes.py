"""Sweeps in real workers: on this machine, and on a Ray cluster of two nodes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from ray_cluster import two_nodes
from sweeps import same_bits, wait_until

import tailwise
from tailwise import InputError
from tailwise.sweeps.pools import LocalPool

SWEEP = """
env = { name = "mdp", table = "coin.csv" }
agent = "q-learning"
steps = 100_000
episodes = 64
seeds = 2
"""
COIN = "state,action,next_state,probability,reward\na,x,b,0.5,1\na,x,b,0.5,0\na,y,b,1,0.4\n"
UNGUARDED = "import tailwise\ntailwise.sweep('a.toml', workers=1, out='killed')"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """`killed` is a sweep whose parent was killed in its second run, and `again` that continued."""
    home = tmp_path_factory.mktemp("sweeps")
    (home / "a.toml").write_text(SWEEP)
    (home / "coin.csv").write_text(COIN)
    (home / "script.py").write_text(UNGUARDED)
    metrics = home / "killed/settings/seed-1/metrics.csv"
    with subprocess.Popen([sys.executable, "script.py"], cwd=home) as parent:
        wait_until(metrics.parent.parent.exists, parent)
        (worker,) = psutil.Process(parent.pid).children()
        wait_until(lambda: metrics.exists() and metrics.read_text().count("\n") > 2, parent)
        parent.kill()
    psutil.wait_procs([worker], 20)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    shutil.copytree(home / "killed", home / "again")
    (home / "again/settings/seed-1/.saving").mkdir()  # as a kill within a checkpoint leaves them
    (home / "again/settings/seed-1/.checkpoint.partial.safetensors").write_text("half")
    return home


@pytest.fixture(scope="module")
def again(home):
    with contextlib.chdir(home):
        return tailwise.sweep("a.toml", workers=1, out=home / "again")


def test_a_killed_sweep_stops_training_and_then_continues(again):
    kept, resumed = again.variants[0].runs
    assert again.trained == 1
    assert len(list((kept.path / "tensorboard").iterdir())) == 1  # a file for each sitting
    assert 0 < resumed.summary["resumed_from"] < resumed.summary["steps"]
    assert json.loads((resumed.path / "run.json").read_text())["threads"] == 1


def test_ray_trains_and_resumes_to_the_same_bits(home, again):
    shutil.copytree(home / "killed", home / "ray")
    shutil.rmtree(home / "ray/settings/seed-0")
    with two_nodes() as cluster:
        command = ["-m", "tailwise", "sweep", "a.toml", "--out", "ray", "--ray", cluster.address]
        subprocess.run([sys.executable, *command], cwd=home, env=cluster.environment, check=True)
    for local in again.variants[0].runs:
        name = f"ray/settings/{local.path.name}"
        assert same_bits(home / name, local.path)
        summary = json.loads((home / name / "evaluation.json").read_text())
        assert summary | {"seconds": 0} == local.summary | {"seconds": 0, "path": name}


def test_a_worker_is_pinned_kept_and_replaced_if_it_dies():
    pool = LocalPool(len(os.sched_getaffinity(0)))
    try:
        assert len(pool.call(os.sched_getaffinity, 0)) == 1
        assert pool.call(os.readlink, "/proc/self") == pool.call(os.readlink, "/proc/self")
        with pytest.raises(InputError, match="died with status 3"):
            pool.call(os._exit, 3)
        assert pool.call(abs, -1) == 1
        with pytest.raises(InputError, match="module of its own"):
            pool.call(abs, lambda: 0)
    finally:
        pool.close()
