"""The evidence on the road: risk against return, stress, robust training and the fallback.

    python benchmarks/safety.py roads FOLDER [--plot FILE.png] [--only ROAD ...]
    python benchmarks/safety.py stress FOLDER
    python benchmarks/safety.py fallback FOLDER
    python benchmarks/safety.py speed FOLDER

Runs are kept as FOLDER/ROAD/VARIANT/SEED, and those that are there are not trained again.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
from measuring import (
    SEEDS,
    TAILWISE,
    in_parallel,
    measure,
    over_seeds,
    print_heading,
    print_row,
    with_interval,
)

import tailwise
from tailwise.risk import proportion_interval

MAIN = "highway-fast"
FRONTIERS = {
    MAIN: ["mean", "cvar-0.5", "default"],
    "merge": ["mean", "cvar-0.5", "default"],
    "intersection": ["mean", "cvar-0.5", "default"],
    "highway-continuous": ["mean", "cvar-0.5", "default"],
}
SCENARIOS = {
    "nominal": (MAIN, {}),
    "stalled car": ("highway-stalled-car", {}),
    "stalled car, 150 to 250 m ahead": (
        MAIN,
        {"scenario.cars": [{"name": "far", "lane": "ego", "ahead": [150, 250], "speed": 0}]},
    ),
    "cut-in": ("highway-cut-in", {}),
    "hard brake": ("highway-hard-brake", {}),
}
EPISODES = 4096


def run_of(folder, road, variant, seed):
    out = folder / road / variant / str(seed)
    options = {
        "default": {},
        "robust": {"robust": True},
        "mean": {"agent_settings": {"risk": "mean", "epistemic_risk": "mean"}},
    }.get(variant, {"agent_settings": {"risk": variant.replace("-", ":")}})
    if not (out / "run.json").exists():
        tailwise.train(road, seed=seed, out=out, on_progress=lambda _: None, **options)
    elif not (out / "evaluation.json").exists():
        tailwise.resume(out, on_progress=lambda _: None)
    return out


def scored(folder, road, variant, seed):
    fixed = variant in ("random", "idle", "brake", "idm")
    policy = variant if fixed else run_of(folder, road, variant, seed)
    return tailwise.evaluate(policy, road, episodes=EPISODES, seed=seed)


def crashes(evaluations):
    """Percent, over all the seeds' episodes, with the exact interval and the worst seed."""
    failures, episodes = (sum(getattr(e, n) for e in evaluations) for n in ("failures", "episodes"))
    interval = 100 * np.array(proportion_interval(failures, episodes))
    worst = max(e.failure_rate for e in evaluations)
    return with_interval(100 * failures / episodes, interval), f"{100 * worst:.2f}"


def percent(evaluations):
    return over_seeds([100 * e.failure_rate for e in evaluations], ".2f")


def returns(evaluations):
    return over_seeds([e.mean_return for e in evaluations], ".2f")


def by_seed(function, cases):
    """For each case, the function's result for every seed."""
    results = in_parallel(function, [(*case, seed) for case in cases for seed in SEEDS])
    for case in cases:
        yield case, list(itertools.islice(results, len(SEEDS)))


def roads(folder, plot, only):
    cases = [
        (folder, road, variant)
        for road in only or FRONTIERS
        for variant in (*FRONTIERS[road], "brake", "idm", "idle", "random")
    ]
    print_heading("road", "policy", "crashes, %", "worst seed", "return", "m/s")
    points = {}
    for (_, road, variant), found in by_seed(scored, cases):
        speed = np.mean([e.mean_speed for e in found])
        print_row(road, variant, *crashes(found), returns(found), f"{speed:.1f}")
        points.setdefault(road, {})[variant] = found
    if plot:
        frontiers(points).savefig(plot)


def frontiers(points):
    from matplotlib.figure import Figure

    from tailwise.reports.plotting import CHOSEN, NEUTRAL, PALE, dress

    figure = Figure(figsize=(3.1 * len(points), 3.3), dpi=110, layout="constrained")
    for axes, (road, variants) in zip(
        figure.subplots(1, len(points), squeeze=False)[0], points.items(), strict=True
    ):
        each = {
            name: np.array([(e.mean_return, 100 * e.failure_rate) for e in found])
            for name, found in variants.items()
        }
        line = np.array([each[name].mean(axis=0) for name in FRONTIERS[road]])
        axes.plot(*np.vstack([each[name] for name in FRONTIERS[road]]).T, ".", color=PALE)
        axes.plot(*line.T, "o-", color=CHOSEN)
        for name, place in zip(FRONTIERS[road], line, strict=True):
            axes.annotate(name, place, (0, 7), textcoords="offset points", ha="center", fontsize=9)
        dress(axes, road, "return")
        axes.margins(0.15)
        axes.set_ylim(bottom=0)
        axes.spines[:].set_color(NEUTRAL)
    figure.axes[0].set_ylabel("crashes, %")
    return figure


def stressed(folder, variant, seed):
    """Also the crash rate at the box's harshest corner, in case the search has missed it."""
    run = run_of(folder, MAIN, variant, seed)
    found = tailwise.stress(run, episodes=EPISODES // 2, seed=seed)
    corner = {key: ends["traffic_speed" not in key] for key, ends in found.box.items()}
    corner["mix.aggressive"] = 0
    return found, tailwise.evaluate(run, env_settings=corner, episodes=EPISODES // 2, seed=seed)


def stress(folder):
    print_heading("training", "nominal crashes, %", "nominal return", "worst found, %", "corner, %")
    for (_, variant), both in by_seed(stressed, [(folder, "default"), (folder, "robust")]):
        found, corners = zip(*both, strict=True)
        nominal = [f.nominal for f in found]
        rates = percent([f.worst for f in found]), percent(corners)
        print_row(variant, crashes(nominal)[0], returns(nominal), *rates)
        for name in found[0].references:
            print_row(f"`{name}` there", "", "", percent([f.references[name] for f in found]), "")


def with_and_without(folder, scenario, seed):
    run, (env, settings) = run_of(folder, MAIN, "default", seed), SCENARIOS[scenario]
    options = {"env_settings": settings, "episodes": EPISODES // 2, "seed": seed}
    alone, helped = (tailwise.evaluate(run, env, fallback=on, **options) for on in (False, True))
    return alone, helped, tailwise.evaluate("idm", env, **options)


def fallback(folder):
    print_heading("scenario", "alone, %", "with the fallback, %", "handed over, %", "`idm`, %")
    for (_, scenario), found in by_seed(with_and_without, [(folder, s) for s in SCENARIOS]):
        alone, helped, idm = zip(*found, strict=True)
        rates = percent(alone), percent(helped)
        shares = over_seeds([100 * e.fallback_share for e in helped], ".2f")
        print_row(scenario, *rates, shares, crashes(idm)[0])


def speed(folder):
    run = run_of(folder, MAIN, "default", SEEDS[0])
    print_heading("command", "seconds, cold", "peak GB", "crashes, %")
    for words in (["stress"], *(["evaluate", "--episodes", n] for n in (10_000, 100_000))):
        output, seconds, peak = measure(*TAILWISE, *words, run, "--seed", SEEDS[0], "--json")
        result = json.loads(output)
        rate = result.get("worst", result)["failure_rate"]
        print_row(" ".join(map(str, words)), f"{seconds:.1f}", f"{peak:.2f}", f"{100 * rate:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["roads", "stress", "fallback", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--only", nargs="+", choices=FRONTIERS)
    given = parser.parse_args()
    if given.part == "roads":
        roads(given.folder, given.plot, given.only)
    else:
        {"stress": stress, "fallback": fallback, "speed": speed}[given.part](given.folder)
