"""Both roads against highway-env: single decisions from copied states, and fixed policies."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from measuring import print_heading, print_row, with_interval
from oracle import compare_decisions

import tailwise

ROADS = {
    # the environment, decisions to compare, and episodes of each policy in highway-env
    "highway": (tailwise.Highway(), 600, {"brake": 12, "idle": 30, "random": 30}),
    "highway-fast": (tailwise.HighwayFast(), 3000, {"brake": 100, "idle": 150, "random": 150}),
}


def cells(scored):
    return (
        with_interval(scored.failure_rate, scored.failure_interval, ".1%"),
        with_interval(scored.mean_return, scored.return_interval, ".1f"),
        f"{scored.mean_speed:.1f}",
    )


def main():
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        decisions = {
            road: pool.submit(compare_decisions, env, f"{road}-v0", count, seed=100)
            for road, (env, count, _) in ROADS.items()
        }
        theirs = {
            (road, policy): pool.submit(
                tailwise.evaluate, policy, f"highway_env:{road}-v0", episodes=episodes, seed=100
            )
            for road, (_, _, policies) in ROADS.items()
            for policy, episodes in policies.items()
        }
        print_heading("road", "decisions", "crashes among them", "agreeing")
        for road, job in decisions.items():
            agree, crashed = job.result()
            print_row(f"`{road}`", len(agree), crashed.sum(), f"{agree.sum()} ({agree.mean():.2%})")

        print_heading("road", "policy", "simulator", "episodes", "crashes", "return", "m/s")
        for (road, policy), job in theirs.items():
            ours = tailwise.evaluate(policy, road)
            for name, scored in (("Tailwise", ours), ("highway-env", job.result())):
                print_row(f"`{road}`", policy, name, scored.episodes, *cells(scored))


if __name__ == "__main__":
    main()
