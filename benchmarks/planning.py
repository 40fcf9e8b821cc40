"""Tabular planning: speed beside QuantEcon, `plan` on a large log, and the answers' accuracy."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
from measuring import TAILWISE, measure, print_heading, print_row, with_interval
from scipy import sparse

import tailwise
from tailwise import planning
from tailwise.risk import estimate, parse_risk, proportion_interval

DISCOUNT, TOLERANCE = 0.95, 1e-6
PEER_METHODS = ("value_iteration", "policy_iteration", "modified_policy_iteration")
PUBLISHED = {
    # discount, horizon, start, and the best mean, EVaR and CVaR
    "machine": (0.8, 100, 1, (-0.989, -6.729, -4.59)),
    "ruin": (0.95, 200, 8, (17.107, 5.260, 9.03)),
    "inventory1": (0.9, 100, 1, (219.396, 188.419, 195.5)),
    "riverswim": (0.98, 100, 1, (872.898, 302.77, 380.8)),
}


def quickest(call, repeats=3):
    """The least of a few timings, so that the peer's compilation does not count."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def compare(name, ours, peer, methods):
    """Both sides check their input and solve. The peer's values are within half its epsilon."""
    seconds, values = quickest(ours)
    options = {"epsilon": 2 * TOLERANCE, "max_iter": 10_000}
    timed = {m: quickest(lambda m=m: peer(m, options), 2) for m in methods}
    method = min(timed, key=lambda m: timed[m][0])
    peer_seconds, peer_values = timed[method]
    print_row(
        name,
        f"{seconds:.3f} s",
        f"{peer_seconds:.3f} s, {method.replace('_', ' ')}",
        f"{peer_seconds / seconds:.1f}×",
        f"{np.abs(values - peer_values).max():.0e}",
    )


def solved(transitions, rewards):
    mdp = planning.from_arrays(transitions, rewards)
    return planning.optimum(mdp, DISCOUNT, tolerance=TOLERANCE).values


def sparse_problem(states=100_000, actions=4, successors=5):
    rng, rows = np.random.default_rng(0), states * actions
    masses = rng.dirichlet(np.ones(successors), rows).ravel()
    to = rng.integers(states, size=len(masses), dtype=np.int32)
    first = np.arange(0, len(to) + 1, successors, dtype=np.int32)
    return sparse.csr_array((masses, to, first), (rows, states)), rng.random((states, actions))


def grid_problem(rows=250, columns=400, goal=-1):
    """A slippery grid, which mixes slowly. A step costs 1, except in the state `goal`."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    moved = [
        np.clip(row + down, 0, rows - 1) * columns + np.clip(column + right, 0, columns - 1)
        for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
    ]
    to = np.array([[moved[(way + slip) % 4] for slip in (-1, 0, 1)] for way in range(4)])
    to = to.transpose(2, 0, 1).ravel().astype(np.int32)
    first = np.arange(0, len(to) + 1, 3, dtype=np.int32)
    moves = sparse.csr_array((np.resize([0.1, 0.8, 0.1], len(to)), to, first))
    rewards = np.full((len(row), 4), -1.0)
    rewards[goal] = 0
    return moves, rewards


def compare_sparse(name, moves, rewards):
    from quantecon.markov import DiscreteDP

    pairs = np.divmod(np.arange(rewards.size), rewards.shape[1])
    compare(
        name,
        lambda: solved(moves, rewards),
        lambda method, options: (
            DiscreteDP(rewards.ravel(), moves, DISCOUNT, *pairs).solve(method, **options).v
        ),
        PEER_METHODS[::2],  # its policy iteration factorises, which fills in
    )


def speed():
    peak = measure(sys.executable, __file__, "sparse-alone").peak_gb  # before this process grows
    from quantecon.markov import DiscreteDP

    print_heading("problem", "Tailwise", "QuantEcon's best method", "ratio", "largest difference")
    rng = np.random.default_rng(0)
    for name, concentration in (("dense", 1), ("about 3 successors", 0.02)):
        dense = rng.dirichlet(np.full(50, concentration), (1000, 50, 5)), rng.random((1000, 50, 5))
        compare(
            f"1,000 MDPs of 50 states and 5 actions, {name}",
            lambda dense=dense: solved(*dense),
            lambda method, options, dense=dense: [
                DiscreteDP(r, p, DISCOUNT).solve(method, **options).v
                for p, r in zip(*dense, strict=True)
            ],
            PEER_METHODS[1:],  # its value iteration is far slower
        )
    compare_sparse("100,000 states, 4 actions, 5 successors", *sparse_problem())
    for corner, goal in (("last", -1), ("first", 0)):
        compare_sparse(f"a grid of 100,000 states, goal in the {corner}", *grid_problem(goal=goal))
    print(f"\nPeak memory of a process that builds and solves the sparse MDP: {peak:.2f} GB")


def large_log():
    print_heading("`plan` on 10 million rows", "time", "peak memory")
    for states in (100, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.csv")
            duckdb.sql(
                f"""SELECT state, action, round(sin(state + action) + random(), 4) AS reward,
                    (7 * state + 3 * action + hash(i, 2) % 5) % {states} AS next_state,
                    random() < 0.01 AS terminated
                FROM (SELECT i, hash(i) % {states} AS state, hash(i + 1e7) % 4 AS action
                    FROM range(10_000_000) AS counter(i))"""
            ).write_csv(str(path))
            run = measure(*TAILWISE, "plan", path, "--discount", DISCOUNT, "--json")
        assert json.loads(run.output)["rows"] == 10_000_000
        print_row(f"{states:,} states, 4 actions", f"{run.seconds:.1f} s", f"{run.peak_gb:.2f} GB")


def covers(seed, rows, states=5, actions=2, discount=0.9):
    """Draw an MDP from the prior, log random actions in it, and plan from the log."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 1 / states), (states, actions))
    noise = rng.gamma(1, size=(states, actions)) ** -0.5
    rewards = rng.normal(0, noise)
    state, action = np.arange(rows) % states, rng.integers(actions, size=rows)
    to = rng.multinomial(1, transitions[state, action]).argmax(axis=-1)
    paid = rng.normal(rewards[state, action], noise[state, action])
    log = planning.Log(state, action, paid, to, planning.Labels.numbered(states, actions))
    found, truth = (
        tailwise.plan(log, discount, seed=seed),
        planning.from_arrays(transitions, rewards),
    )
    value = planning.evaluate_policy(truth, found.policy.actions[0], discount)[0]
    return found.interval.low <= value <= found.interval.high


def coverage(trials=500):
    print_heading("rows in the log", f"coverage of the 90% interval in {trials} MDPs, %")
    for rows in (20, 100, 2000):
        hits = sum(covers(20_000 + seed, rows) for seed in range(trials))
        ends = np.multiply(100, proportion_interval(hits, trials))
        print_row(f"{rows:,}", with_interval(100 * hits / trials, ends, ".1f"))


def heuristics(trials=200, states=5, actions=3):
    """Against every stationary policy, on random sets of four models."""
    print_heading("epistemic risk", "mean MDP", "`ersbi`", "`solve`")
    policies = np.array(list(np.ndindex((actions,) * states)))
    for risk in map(parse_risk, ("mean", "cvar:0.5", "worst")):
        hits = np.zeros(3)
        for rng in map(np.random.default_rng, range(trials)):
            moves = rng.dirichlet(np.full(states, 0.3), (4, states, actions))
            models = planning.from_arrays(moves, rng.random((4, states, actions)))
            rows = (slice(None), np.arange(states), policies)
            every = np.linalg.solve(
                np.eye(states) - 0.9 * moves[rows], models.rewards[rows][..., None]
            )
            plain = planning.optimum(models.averaged(), 0.9).actions
            found = [
                risk(planning.evaluate_policy(models, plain, 0.9)[:, 0]),
                risk(planning.ersbi(models, 0.9, risk, start=0).values[:, 0]),
                tailwise.solve(models, 0.9, epistemic_risk=risk).value,
            ]
            hits += np.array(found) > risk(every[:, :, 0, 0], axis=0).max() - 1e-9
        print_row(risk, *(f"{share:.0%}" for share in hits / trials))


def optima(folder, episodes=200_000):
    print_heading("file", "risk", "known", "attained", "simulated (95% interval)", "time")
    for name, (discount, horizon, start, known) in PUBLISHED.items():
        mdp = planning.read_mdp(Path(folder, f"{name}.csv"))
        for risk, best in zip(("mean", "evar:0.1", "cvar:0.1"), known, strict=True):
            started = time.perf_counter()
            found = tailwise.solve(mdp, discount, horizon, start=start, risk=risk)
            seconds = f"{time.perf_counter() - started:.2f} s"
            simulated = estimate(risk, planning.simulate(mdp, found.policy, episodes))
            print_row(name, risk, best, f"{found.value:.3f}", with_interval(*simulated), seconds)


def main():
    parts = {
        "speed": speed,
        "sparse-alone": lambda: solved(*sparse_problem()),
        "log": large_log,
        "coverage": coverage,
        "heuristics": heuristics,
        "optima": optima,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", help="for optima: the folder of the MDP files")
    arguments = parser.parse_args()
    if (arguments.part == "optima") != bool(arguments.folder):
        parser.error("optima needs a folder, and the other parts take none")
    parts[arguments.part](*filter(None, [arguments.folder]))


if __name__ == "__main__":
    main()
