"""The jobs of the breadth benchmark. Each gives the ways of doing one thing at a given size."""

import functools
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import breadth_inputs as inputs
import breadth_peers as peers
import numpy as np
import simulator

import tailwise

OUT, START = Path("out"), Path("start")
"""Before each timing, the first is removed, or becomes a copy of the second."""
DRIVER, DISCOUNT, SB3 = "pretrained:highway-fast", 0.97, "Stable-Baselines3"
EQUAL_DQN = {
    "environments": 1,
    "round_length": 1,
    "updates": 1,
    "batch_size": 32,
    "replay_size": 50_000,
    "warm_up": 100,
    "network.shared_layers": [64, 64],
    "network.member_layers": [],
}


class Ways(NamedTuple):
    command: str = ""
    call: Callable | None = None
    peer_name: str = ""
    peer: Callable | None = None


class Job(NamedTuple):
    ways: Callable[[int], Ways]
    command: str
    call: str
    size: int
    unit: str


JOBS = {}


def job(command, call, size=0, unit=""):
    def register(ways):
        JOBS[ways.__name__] = Job(ways, command, call, size, unit)

    return register


def quiet(_):
    pass


@job("--help", "")
def usage(_):
    return Ways("--help")


@job("list", "")
def listing(_):
    return Ways("list")


@job("train", "train", 20_000, "{:,} steps of `merge`")
def train(steps):
    return Ways(
        f"train merge --steps {steps} --out {OUT}",
        lambda: tailwise.train("merge", steps=steps, out=OUT, on_progress=quiet),
    )


@job("train", "train", 2000, "{:,} steps of `Acrobot-v1`")
def train_gymnasium(steps):
    changes = " ".join(
        f"--set agent.{k}={json.dumps(v).replace(' ', '')}" for k, v in EQUAL_DQN.items()
    )
    options = {"steps": steps, "agent_settings": EQUAL_DQN, "tuned": False, "episodes": 1}
    return Ways(
        f"train Acrobot-v1 --agent dqn --steps {steps} --no-tuned --episodes 1 --out {OUT} "
        + changes,
        lambda: tailwise.train("Acrobot-v1", "dqn", out=OUT, **options),
        SB3,
        lambda: peers.train(steps, EQUAL_DQN),
    )


@job("train --resume", "resume", 4000, "{:,} steps of `pendulum`")
def resume(steps):
    inputs.stopped_run(START, "pendulum", steps)
    return Ways(f"train --resume {OUT}", lambda: tailwise.resume(OUT, on_progress=quiet))


@job("evaluate", "evaluate", 200, "{:,} episodes")
def evaluate(episodes):
    return Ways(
        f"evaluate {DRIVER} --episodes {episodes}",
        lambda: tailwise.evaluate(DRIVER, episodes=episodes),
        "EnvPool",
        lambda: peers.evaluate(episodes),
    )


@job("stress", "stress", 1000, "a search of {:,} episodes")
def stress(episodes):
    return Ways(
        f"stress {DRIVER} --search-episodes {episodes} --episodes {episodes // 5}",
        lambda: tailwise.stress(DRIVER, search_episodes=episodes, episodes=episodes // 5),
    )


@job("stress", "stress", 400, "{:,} episodes of `pendulum`")
def stress_settings(episodes):
    options = {"box": {"gravity": (5, 15)}, "search_episodes": episodes, "episodes": episodes // 5}
    return Ways(
        f"stress random --env pendulum --box gravity=5:15 --search-episodes {episodes} "
        f"--episodes {episodes // 5}",
        lambda: tailwise.stress("random", "pendulum", **options),
    )


@job("replay", "replay", 3, "{} s of video")
def replay(seconds):
    out = OUT / "replay.gif"
    return Ways(
        f"replay {DRIVER} --seconds {seconds} --episodes 20 --out {out}",
        lambda: tailwise.replay(DRIVER, out, seconds=seconds, episodes=20),
        "highway-env",
        lambda: peers.replay(seconds),
    )


@job("report", "report", 200, "{:,} episodes")
def report(episodes):
    out = OUT / "report.html"
    return Ways(
        f"report {DRIVER} --episodes {episodes} --out {out}",
        lambda: tailwise.report(DRIVER, out, episodes=episodes),
    )


@job("report", "report", 20, "{:,} episodes of `cartpole`")
def small_report(episodes):
    run, out = inputs.network_run("run", 4000), OUT / "report.html"
    return Ways(
        f"report {run} --episodes {episodes} --out {out}",
        lambda: tailwise.report(run, out, episodes=episodes),
    )


@job("export", "export", 20_000, "{:,} weights")
def export(weights):
    run, theirs = inputs.network_run("run", weights), inputs.peer_network("peer.zip", weights)
    out = OUT / "policy.onnx"
    return Ways(
        f"export {run} --out {out}",
        lambda: tailwise.export(run, out),
        "PyTorch",
        lambda: peers.export(theirs),
    )


@job("sweep", "sweep", 2, "{} runs")
def sweep(runs):
    file = inputs.settings_file("sweep.toml", f"seeds = {runs}")
    return Ways(f"sweep {file} --out {OUT}", lambda: tailwise.sweep(file, out=OUT))


@job("tune", "tune", 2, "{} trials")
def tune(trials):
    grid = '[grid]\n"agent.discount" = { low = 0.5, high = 0.99 }'
    file = inputs.settings_file("tune.toml", f"seeds = 1\ntrials = {trials}\n{grid}")
    return Ways(f"tune {file} --out {OUT}", lambda: tailwise.tune(file, out=OUT))


@job("reproduce", "reproduce", unit="`minimax-bayes`, quick")
def reproduce(_):
    return Ways(
        f"reproduce minimax-bayes --quick --out {OUT}",
        lambda: tailwise.reproduce("minimax-bayes", True, OUT),
    )


@job("risk", "column_risk", 10_000, "{:,} rows")
def risk(rows):
    file = inputs.column_file("scores.csv", rows)
    return Ways(
        f"risk {file} --column score",
        lambda: tailwise.column_risk(file, "score", "cvar:0.25"),
        "SciPy",
        lambda: peers.column_risk(file),
    )


@job("solve", "solve", 2000, "{:,} states")
def solve(states):
    file = inputs.mdp_file("mdp.csv", states)
    return Ways(
        f"solve {file} --discount {DISCOUNT}",
        lambda: tailwise.solve(file, DISCOUNT),
        "QuantEcon",
        lambda: peers.solve(file, DISCOUNT),
    )


@job("solve", "solve", 12, "{:,} states, for CVaR")
def solve_cvar(states):
    file = inputs.mdp_file("mdp.csv", states)
    return Ways(
        f"solve {file} --discount {DISCOUNT} --risk cvar:0.2",
        lambda: tailwise.solve(file, DISCOUNT, risk="cvar:0.2"),
    )


@job("solve", "solve", 10, "{:,} models of 30 states")
def solve_models(models):
    file = inputs.mdp_file("models.csv", 30, models)
    return Ways(
        f"solve {file} --discount {DISCOUNT} --epistemic-risk cvar:0.2",
        lambda: tailwise.solve(file, DISCOUNT, epistemic_risk="cvar:0.2"),
    )


@job("plan", "plan", 40, "{:,} states, 100 rows each")
def plan(states):
    file = inputs.log_file("log.csv", 100 * states, states)
    return Ways(f"plan {file} --discount {DISCOUNT}", lambda: tailwise.plan(file, DISCOUNT))


@job("game", "solve_game", 10, "about {:,} pairs of actions")
def game(pairs):
    file = inputs.game_file("game.json", 1, round(pairs**0.5))
    return Ways(
        f"game {file}", lambda: tailwise.solve_game(file), "Nashpy", lambda: peers.solve_game(file)
    )


@job("game", "solve_game", 10, "about {:,} pairs of types, for CVaR")
def bayesian_game(pairs):
    file = inputs.game_file("game.json", round(pairs**0.5), 3)
    return Ways(f"game {file} --risk cvar:0.4", lambda: tailwise.solve_game(file, "cvar:0.4"))


@job("minimax", "solve_minimax", 4, "{:,} models, 4 steps")
def minimax(models):
    file = inputs.mdp_file("models.csv", 5, models)
    return Ways(f"minimax {file} --horizon 4", lambda: tailwise.solve_minimax(file, 4))


@job("transfer", "transfer_model", 40, "5 sources of {:,} states")
def transfer(states):
    sources = [inputs.mdp_file(f"source-{i}.csv", states, 5, i) for i in range(5)]
    log = inputs.log_file("log.csv", 30 * states, states, 5)
    return Ways(
        f"transfer {log} --source {' --source '.join(sources)}",
        lambda: tailwise.transfer_model(log, sources),
    )


@job("", "load", 20_000, "{:,} weights")
def load(weights):
    run, theirs = inputs.network_run("run", weights), inputs.peer_network("peer.zip", weights)
    return Ways("", lambda: tailwise.load(run), SB3, lambda: peers.load(theirs))


def deciding(method, count):
    """A batch of one is passed as a single observation."""
    policy = functools.cache(lambda: tailwise.load(DRIVER))
    seen = inputs.random(8).random((count, 5, 5), np.float32).squeeze()
    ways = Ways(call=lambda: getattr(policy(), method)(seen))
    if method != "predict":
        return ways
    return ways._replace(
        peer_name=SB3, peer=lambda: peers.network().predict(seen, deterministic=True)
    )


@job("", "Policy.predict", unit="one observation")
def predict_one(_):
    return deciding("predict", 1)


@job("", "Policy.predict", 100, "{:,} observations")
def predict(count):
    return deciding("predict", count)


@job("", "Policy.assess", 100, "{:,} observations")
def assess(count):
    return deciding("assess", count)


@job("", "Policy.explain", 100, "{:,} observations")
def explain(count):
    return deciding("explain", count)


def stepping(library, size, steps):
    made = functools.cache(lambda: simulator.make(library, "highway-fast", size))
    actions = inputs.random(9).integers(5, size=(steps, size)).squeeze()

    def play():
        env = made()
        env.reset()
        for action in actions:
            ended = env.step(action)[2:4]
            if size == 1 and any(ended):
                env.reset()

    return play


@job("", "gymnasium.make", 20, "{:,} steps of `highway-fast`")
def make(steps):
    return Ways(
        "", stepping("tailwise", 1, steps), "highway-env", stepping("highway-env", 1, steps)
    )


@job("", "gymnasium.make_vec", 40, "50 steps of {:,} roads")
def make_vec(size):
    return Ways("", stepping("tailwise", size, 50), "EnvPool", stepping("envpool", size, 50))


@job("", "risk.CVaR", 100_000, "{:,} outcomes")
def cvar(count):
    values = inputs.random(10).normal(size=count)
    return Ways("", lambda: tailwise.risk.CVaR(0.25)(values), "NumPy", lambda: peers.cvar(values))


@job("", "risk.estimate", 1000, "{:,} outcomes")
def estimate(count):
    """No size is used twice running, since the resamples of the last few are kept."""
    values = inputs.random(11).normal(size=count + 8)
    samples = itertools.cycle(values[: count + more] for more in range(8))
    return Ways(
        "",
        lambda: tailwise.risk.estimate("cvar:0.25", next(samples)),
        "SciPy",
        lambda: peers.cvar_interval(next(samples)),
    )


@job("", "risk.risk_parts", 100, "{:,} models of 1,000 outcomes")
def risk_parts(models):
    values = inputs.random(12).normal(size=(models, 1000))
    return Ways(call=lambda: tailwise.risk.risk_parts(values, "cvar:0.25", "cvar:0.5"))


@job("", "compare_bandits", 500, "{:,} pulls")
def compare_bandits(pulls):
    return Ways(call=lambda: tailwise.compare_bandits(tailwise.bandits.Bandit(), pulls=pulls))


@job("", "bandits.LiveBandit", 5, "100 pulls of {} arms")
def live_bandit(arms):
    def pulling(make):
        def pull():
            select, update = make(arms)
            for reward in inputs.random(13).integers(2, size=100).tolist():
                update(select(), reward)

        return pull

    def ours(arms):
        bandit = tailwise.bandits.LiveBandit(list(range(arms)))
        return bandit.select, bandit.update

    return Ways("", pulling(ours), "MABWiser", pulling(peers.live_bandit))


@job("", "bandits.gittins_index", 20, "{} arms")
def gittins(arms):
    counts = inputs.random(14).integers(1, 30, (2, arms))
    return Ways(call=lambda: tailwise.bandits.gittins_index(*counts, 0.9))
