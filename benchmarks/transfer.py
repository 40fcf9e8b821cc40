"""Model transfer: its optimiser, its gains over PSRL, its test, real drivers, and its speed.

Give one of: fits, learning [TASK ...], test, cartpole, drivers NGSIM.csv, speed.
"""

import itertools
import resource
import sys
import tempfile
import time

import jax
import numpy as np
from measuring import print_heading, print_row, with_interval
from scipy.optimize import minimize
from transfer_tasks import (
    DISCOUNT,
    SEED,
    SOURCES,
    chains,
    inside,
    logged,
    mixed,
    model,
    needs_data,
    outside,
)

import tailwise
from tailwise.agents.bayesian.psrl import PSRL
from tailwise.agents.protocol import Task
from tailwise.envs.chains import Chain
from tailwise.risk.intervals import estimate, proportion_interval
from tailwise.runs.native_loop import NativeLoop
from tailwise.runs.trials import learning_curves
from tailwise.studies.instances import SLIPS
from tailwise.tables import read_numbers
from tailwise.transfer import Steps
from tailwise.transfer.agent import MLEMTRL
from tailwise.transfer.gains import NEAR, Gains
from tailwise.transfer.linear import LinearData, LinearHull
from tailwise.transfer.simplex import Gaussian, Multinomial
from tailwise.transfer.trajectories import LinearSource

TARGETS = 20
CHAIN_GROWTH, LINEAR_GROWTH = 0.02, 0.05
"""The tuned values of `replan_growth`."""


def middle(values, form=".0f"):
    """The median, with its quartiles."""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], method="nearest")
    return with_interval(median, (low, high), form)


def curves_for(name):
    """Those of each agent, on targets in the hull and then outside it. Gains on `chain` depend much
    on the sources, so it draws new ones for every four targets. Those with extreme sources vary
    so much between targets that it takes three times as many in the hull."""
    random = np.random.default_rng(SEED)
    count = {"chain": 4, "chain-extremes": 3 * TARGETS}.get(name, TARGETS)
    tabular = name.startswith("chain")
    steps, near, far, tried = 20_000 if tabular else 3000, [[], [], []], [[], [], []], 0
    while len(near[0]) < TARGETS:
        sources = chains(random) if name == "chain" else SOURCES[name]
        drawn = enumerate((inside(sources, random) for _ in range(100 * count)), 1)
        hard = list(itertools.islice(((n, t) for n, t in drawn if needs_data(sources, t)), count))
        tried += hard[-1][0] if len(hard) == count else 100 * count
        if len(hard) < count:
            continue
        targets = [target for _, target in hard] + [
            outside(sources, random) for _ in hard[:TARGETS]
        ]
        seeds = random.integers(2**31, size=len(targets)).tolist()
        agents = MLEMTRL(sources=sources), PSRL(), MLEMTRL(sources=sources, trust=0)
        for place, agent in enumerate(agents[: 2 if tabular else 3]):
            agent = agent.replace(replan_growth=CHAIN_GROWTH if tabular else LINEAR_GROWTH)
            curves = learning_curves(sources[0], agent, steps, seeds, targets)
            near[place] += curves[:count]
            far[place] += curves[count:]
    return name, tried, near, far


def learning(*names):
    results = list(map(curves_for, names or SOURCES))
    print_heading(
        "steps, in the hull",
        "drawn",
        "mlemtrl",
        "psrl",
        "trust 0",
        "ratio of medians",
        "5 times or more",
        "shortfall at 0 steps",
        "psrl's",
    )
    for name, tried, near, _ in results:
        needed = [[curve.steps_needed() for curve in curves] for curves in near]
        pairs = np.minimum(needed[:2], near[1][0].steps[-1])
        drawn = np.random.default_rng(SEED).choice(pairs, (2000, pairs.shape[1]), axis=1)
        ratio, ratios = (np.divide(*np.median(each, axis=-1)[::-1]) for each in (pairs, drawn))
        fast = sum(Gains.of(*pair).speed >= 5 for pair in zip(*near[:2], strict=True))
        first = (f"{np.median([c.shortfalls[0] for c in curves]):.1%}" for curves in near[:2])
        print_row(
            name,
            tried,
            *(middle(each) if each else "" for each in needed),
            with_interval(ratio, np.quantile(ratios, [0.025, 0.975]), ".1f"),
            fast,
            *first,
        )
    print_heading(
        "shortfall, outside",
        "at 0 steps",
        "at the end",
        "psrl's",
        "worst lead on psrl",
        "within 2% of it",
    )
    for name, _, _, (ours, theirs, _) in results:
        first, last, scratch = (
            np.array([curve.shortfalls[at] for curve in curves])
            for curves, at in ((ours, 0), (ours, -1), (theirs, -1))
        )
        lead = scratch - last
        shortfalls = (middle(each, ".2%") for each in (first, last, scratch))
        print_row(name, *shortfalls, f"{lead.min():.2%}", sum(lead >= -NEAR))


def test():
    tasks = {name: sources for name, sources in SOURCES.items() if name != "chain-extremes"}
    print_heading("task", "transitions", "false alarms", "flagged outside", "intervals that cover")
    for (name, sources), steps in itertools.product(tasks.items(), (30, 1000)):
        random, models = np.random.default_rng(SEED), list(map(model, sources))

        def found(target, env=sources[0], steps=steps, random=random, models=models):
            return tailwise.transfer_model(logged(env, target, steps, random), models).weighing

        truths = random.dirichlet(np.full(len(sources), 0.5), 200)
        near = [found(mixed(sources, weights)) for weights in truths]
        low, high = np.moveaxis([each.intervals for each in near], -1, 0)
        alarms = sum(not each.realisable for each in near)
        flagged = sum(not found(outside(sources, random)).realisable for _ in range(TARGETS))
        rate = with_interval(alarms / len(near), proportion_interval(alarms, len(near)), ".1%")
        covered = np.mean((low <= truths) & (truths <= high))
        print_row(name, steps, rate, f"{flagged} of {TARGETS}", f"{covered:.1%}")


def by_slsqp(loss, start, **options):
    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    bounds = [(0, 1)] * len(start)
    found = minimize(loss, start, method="SLSQP", bounds=bounds, constraints=total, **options)
    return found.x.clip(0) / found.x.clip(0).sum()


def fits():
    print_heading("likelihood", "problems", "most that SLSQP is ahead, a transition")
    random = np.random.default_rng(SEED)
    for kind in (Multinomial, Gaussian):
        leads = []
        for _ in range(300):
            sources, size = random.integers(2, 13), random.integers(2, 60)
            if kind is Gaussian:
                errors = random.normal(random.normal(size=(size, 1)), 3, (size, sources))
                likelihood = Gaussian(errors, size)
            else:
                chances = random.dirichlet(np.full(size, random.choice([0.1, 1, 10])), sources + 1)
                counts = random.multinomial(10 ** random.integers(1, 6), chances[-1])
                likelihood = Multinomial(chances[:-1].T[counts > 0], counts[counts > 0])

            def loss(weights, likelihood=likelihood):
                return -likelihood(weights) / likelihood.count

            theirs = by_slsqp(loss, np.full(sources, 1 / sources), tol=1e-13)
            leads.append(loss(likelihood.fit("hull")) - loss(theirs))
        print_row(kind.__name__, len(leads), f"{max(leads):.1e}")


def cartpole():
    print_heading("gravity, half length, cart mass", "after 1 step", "after 100", "random")
    for seed in range(SEED, SEED + 5):
        drawn = np.random.default_rng(seed).uniform([4, 0.2, 0.5], [20, 1.5, 3]).round(1).tolist()
        physics = dict(zip(("gravity", "half_length", "cart_mass"), drawn, strict=True))
        returns = []
        with tempfile.TemporaryDirectory() as folder:
            for steps in (1, 100):
                options = {"env_settings": physics, "episodes": 64, "out": f"{folder}/{steps}"}
                run = tailwise.train("cartpole", "mlemtrl", steps=steps, seed=seed, **options)
                returns.append(run.evaluation.mean_return)
        returns.append(run.references["random"].mean_return)
        print_row(", ".join(map(str, drawn)), *(f"{each:.0f}" for each in returns))


def drivers(path):
    """Predict each follower's change of speed over the next 0.1 s, from 20 s on."""
    columns = [
        f"{car}_{what}" for what in ("position(m)", "speed(m/s)") for car in ("leader", "follower")
    ]
    ahead, behind, leader, speed, pair = read_numbers(path, [*columns, "trajectory_number"])
    inputs, logs = np.column_stack([ahead - behind, leader]), []
    for rows in (np.flatnonzero(pair == number) for number in np.unique(pair)):
        logs.append(Steps.of(speed[rows[:-1]], inputs[rows[:-1]], speed[rows[1:]]))

    def part(log, rows):
        return Steps(*(column[rows] for column in log[:3]))

    def least_squares(*some):
        pooled = Steps(*map(np.vstack, zip(*(log[:3] for log in some), strict=True)))
        return np.linalg.lstsq(pooled.features, pooled.reached - pooled.state)[0]

    print_heading("RMS error in m/s²", "2 s", "5 s", "20 s")
    errors, flagged = {}, np.zeros(3, int)
    for (place, log), (column, size) in itertools.product(
        enumerate(logs), enumerate((20, 50, 200))
    ):
        others, seen = logs[:place] + logs[place + 1 :], part(log, slice(size))
        data = LinearData(
            LinearHull([LinearSource.of("", each) for each in others]), seen.moments()
        )
        found, held = tailwise.transfer_model(seen, others), part(log, slice(200, None))
        flagged[column] += not found.realisable
        for name, coefficients in {
            "transfer": found.model.coefficients,
            "mixture": data.mixture(found.weights).coefficients,
            "best source": data.mixture(data.likelihood.fit("source")).coefficients,
            "equal weights": data.hull.coefficients.mean(axis=0),
            "pooled": least_squares(seen, *others),
            "from scratch": least_squares(seen),
            "constant speed": np.zeros((4, 1)),
        }.items():
            wrong = 10 * (held.features @ coefficients - (held.reached - held.state))
            errors.setdefault(name, np.zeros((3, len(logs))))[column, place] = np.sqrt(
                np.mean(wrong**2)
            )
    for name, table in errors.items():
        print_row(name, *(with_interval(*estimate("mean", row)) for row in table))
    lead = errors["mixture"] - errors["pooled"]
    print_row(
        "mixture less pooled", *(with_interval(*estimate("mean", row), ".3f") for row in lead)
    )
    print_row("followers flagged", *flagged)


def plain_loop(env, sources, refits):
    """Algorithm 6 in NumPy, with SLSQP on the counts, started from the last weights."""
    random, truth = np.random.default_rng(SEED), env.mdp.to_dense()
    chances = np.stack([source.mdp.to_dense() for source in sources], axis=-1)
    rewards = np.stack([source.mdp.rewards for source in sources], axis=-1)
    weights, counts = np.full(len(sources), 1 / len(sources)), np.zeros(truth.shape)
    policy, state, rows = np.zeros(len(truth), int), 0, np.arange(len(truth))
    for step in range(1, max(refits) + 1):
        reached = random.choice(len(truth), p=truth[state, policy[state]])
        counts[state, policy[state], reached] += 1
        state = reached
        if step in refits:
            design, shares = chances[counts > 0], counts[counts > 0] / step
            weights = by_slsqp(lambda w, p=design, n=shares: -n @ np.log(p @ w), weights)
            onward, paid, tried = DISCOUNT * chances @ weights, rewards @ weights, set()
            while policy.tobytes() not in tried:
                tried.add(policy.tobytes())
                staying = np.eye(len(rows)) - onward[rows, policy]
                policy = (paid + onward @ np.linalg.solve(staying, paid[rows, policy])).argmax(1)


def speed():
    env = Chain(slip=tuple(np.array([0.4, 0.3, 0.2, 0.1]) @ SLIPS))
    sources = SOURCES["chain-extremes"]
    print_heading("loop", "steps", "refits", "seconds", "compiling", "peak GB")
    for track, steps in ((True, 100_000), (True, 1_000_000), (False, 100_000)):
        task, refits = Task.of(env, steps), [0]
        agent = MLEMTRL(sources=sources, track=track, replan_growth=CHAIN_GROWTH).suited_to(task)
        while refits[-1] < steps:
            refits.append(refits[-1] + 1 if track else agent.next_replan(task, refits[-1]))
        loop, began = NativeLoop(env, agent, task, two_cores=False), time.perf_counter()
        with loop.running():
            state = loop.advance(loop.start(jax.random.key(SEED)), 1)
            compiled = time.perf_counter()
            jax.block_until_ready(loop.advance(state, steps - 1))
        seconds = f"{time.perf_counter() - compiled:.2f}", f"{compiled - began:.1f}"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print_row("mlemtrl", steps, len(refits) - 1, *seconds, f"{peak:.2f}")
        if steps == 100_000:
            began = time.perf_counter()
            plain_loop(env, sources, set(refits))
            print_row("SLSQP", steps, len(refits) - 1, f"{time.perf_counter() - began:.2f}", "", "")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, learning, test, cartpole, drivers, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
