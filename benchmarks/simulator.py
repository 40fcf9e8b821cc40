"""Decisions a second under random actions, resets included, beside EnvPool and highway-env."""

import json
import os
import sys
import time

import numpy as np
from measuring import calls_per_second, measure, print_heading, print_row

ROADS = {"highway-fast": "HighwayFast-v0", "highway": "Highway-v0"}


def make(simulator, road, size):
    import gymnasium

    if simulator == "envpool":
        import envpool

        threads = len(os.sched_getaffinity(0))
        return envpool.make(ROADS[road], env_type="gymnasium", num_envs=size, num_threads=threads)
    if simulator == "highway-env":
        return gymnasium.make(f"highway_env:{road}-v0")
    name = f"tailwise:tailwise/{road}-v0"
    return gymnasium.make(name) if size == 1 else gymnasium.make_vec(name, num_envs=size)


def time_here(simulator, road, size):
    random, started = np.random.default_rng(0), time.perf_counter()
    env = make(simulator, road, size)

    def step():
        if size > 1:
            env.step(random.integers(5, size=size))
        elif any(env.step(random.integers(5))[2:4]):
            env.reset()

    env.reset()
    step()
    first_step = time.perf_counter() - started
    print(json.dumps([size * calls_per_second(step), first_step]))


def compare(peer, road, size, cores):
    ours, theirs = (
        measure(sys.executable, __file__, name, road, size, cores=cores)
        for name in ("tailwise", peer)
    )
    (rate, first_step), (peers_rate, _) = (
        json.loads(run.output.splitlines()[-1]) for run in (ours, theirs)
    )
    print_row(
        f"`{road}`",
        size,
        len(cores),
        f"{rate:,.0f}",
        f"{peer} {peers_rate:,.0f}",
        f"{rate / peers_rate:.1f}×",
        f"{first_step:.1f}",
        f"{ours.peak_gb:.2f}, {theirs.peak_gb:.2f}",
    )


def main():
    available = sorted(os.sched_getaffinity(0))
    print_heading("road", "batch", "cores", "Tailwise", "peer", "ratio", "first step, s", "GB")
    for road in ROADS:
        for size in (1, 128, 1280):
            for cores in (available[:1], available[:2]):
                compare("envpool" if size > 1 else "highway-env", road, size, cores)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        time_here(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    else:
        main()
