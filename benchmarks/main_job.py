"""The main job beside the Stable-Baselines3 recipe: time, memory, and scores in highway-env.

Every training is a whole process with nothing compiled beforehand, and runs alone.
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from measuring import SEEDS, TAILWISE, measure, print_heading, print_row, with_interval

import tailwise
from tailwise.risk import CVaR, Mean, estimate, proportion_interval

SHORT_STEPS = 200_000


def score(policy, episodes, seed):
    if str(policy).endswith(".zip"):
        from stable_baselines3 import DQN

        policy = DQN.load(policy)
    return tailwise.evaluate(policy, "highway_env:highway-fast-v0", episodes=episodes, seed=seed)


def print_scores(name, scores, measured):
    returns = np.concatenate([scored.returns for scored in scores])
    crashes = sum(scored.failures for scored in scores)
    seconds = sorted({round(run.seconds, 1) for run in measured})
    print_row(
        name,
        f"{len(returns):,}",
        with_interval(crashes / len(returns), proportion_interval(crashes, len(returns)), ".2%"),
        with_interval(*estimate(Mean(), returns)),
        f"{CVaR(0.25)(returns):.1f}",
        f"{np.mean([scored.mean_speed for scored in scores]):.1f}",
        " to ".join(map(str, seconds[:1] + seconds[1:][-1:])),
        f"{max(run.peak_gb for run in measured):.2f}" if measured else "",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder for the runs")
    parser.add_argument("--episodes", type=int, default=400, help="for each default run")
    arguments = parser.parse_args()
    out, episodes = arguments.out, arguments.episodes
    out.mkdir(parents=True)
    saved_after = {}

    def trained(name, seed, *options):
        run = out / f"{name}-{seed}"
        command = [*TAILWISE, "train", "highway-fast", "--seed", seed, "--out", run, *options]
        started = time.time()
        measured = measure(*command)
        saved_after[run] = (run / "checkpoint.safetensors").stat().st_mtime - started
        return run, measured

    recipe = measure(sys.executable, Path(__file__).with_name("recipe.py"), out / "recipe.zip")
    short = [trained("short", seed, "--steps", SHORT_STEPS) for seed in SEEDS]
    default = [trained("default", seed) for seed in SEEDS]
    groups = {
        "default": (default, episodes),
        f"`--steps {SHORT_STEPS}`": (short, episodes // 10),
        "the recipe": ([(out / "recipe.zip", recipe)], episodes // 2),
        **{name: ([(name, None)], episodes // 2) for name in ("brake", "idle", "random")},
    }

    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        pending = {
            name: [pool.submit(score, run, count, seed) for seed, (run, _) in enumerate(runs, 1000)]
            for name, (runs, count) in groups.items()
        }
        scores = {name: [job.result() for job in jobs] for name, jobs in pending.items()}

    print_heading("policy", "episodes", "crashes", "return", "CVaR 0.25", "m/s", "seconds", "GB")
    for name, (runs, _) in groups.items():
        print_scores(name, scores[name], [measured for _, measured in runs if measured])
    for seed, scored, (_, measured) in zip(SEEDS, scores["default"], default, strict=True):
        print_scores(f"default, seed {seed}", [scored], [measured])
    print_heading("the slowest run", "until", "seconds", "the recipe takes")
    for name, runs in (("default", default), ("short", short)):
        ends = {
            "the policy is saved": max(saved_after[run] for run, _ in runs),
            "the command ends": max(measured.seconds for _, measured in runs),
        }
        for end, seconds in ends.items():
            print_row(name, end, f"{seconds:.1f}", f"{recipe.seconds / seconds:.1f}×")

    print_heading("in Tailwise's simulator", "crashes", "return")
    for run, _ in default:
        scored = tailwise.evaluate(run, episodes=20_000, seed=1)
        crashes = with_interval(scored.failure_rate, scored.failure_interval, ".2%")
        print_row(run.name, crashes, with_interval(scored.mean_return, scored.return_interval))


if __name__ == "__main__":
    main()
