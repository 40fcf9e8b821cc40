"""Exported models in onnxruntime: whether they decide as `predict` does, and how fast."""

import argparse
import statistics
import tempfile
from pathlib import Path

import gymnasium
import jax
import numpy as np
import onnxruntime
from measuring import SEEDS, TAILWISE, calls_per_second, measure, print_heading, print_row, trained

import tailwise
from tailwise.agents.protocol import Task
from tailwise.api.resolving import agent_of, built_in

DRIVER = "pretrained:highway-fast"
DISCRETE = ("sentinel", "sentinel-paper", "dqn", "c51", "qr-dqn", "bootstrapped-dqn", "ua-dqn")
CONTINUOUS = ("sentinel-ac", "td3", "ddpg", "sampled-q")
CASES = [(name, "highway-fast") for name in (*DISCRETE, "reinforce")]
CASES += [(name, "pendulum") for name in (*CONTINUOUS, "reinforce")]
OBSERVATIONS, EPISODES = 10_000, 50
TRAINING_STEPS = {"highway-fast": 50_000, "pendulum": 10_000}
SAME_CONTROL = 1e-4
"""As a share of a control's range."""


def session_of(policy):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as out:
        return onnxruntime.InferenceSession(tailwise.export(policy, Path(out, "a.onnx")), options)


def observations_met(policy, env):
    envs = gymnasium.make_vec(f"tailwise/{env}-v0", num_envs=EPISODES)
    seen = [envs.reset(seed=SEEDS[0])[0]]
    while len(seen) * EPISODES < OBSERVATIONS:
        seen.append(envs.step(policy.predict(seen[-1])[0])[0])
    return np.concatenate(seen)


def compare(name, policy, env):
    seen = observations_met(policy, env)
    actions, disagreement = session_of(policy).run(None, {"observation": seen})
    wanted, controls = policy.predict(seen)[0], policy.task.actions
    if controls.kind == "discrete":
        differing = np.flatnonzero(actions != wanted)
    else:
        misses = abs(actions - wanted) / np.subtract(controls.high, controls.low)
        differing = np.flatnonzero(misses.max(axis=1) > SAME_CONTROL)
    lost = ""
    if len(differing):
        lost = scores(policy, seen[differing], wanted[differing], actions[differing])
        lost = f"{abs(lost[0] - lost[1]).max():.0e}"
    assessed, spread = policy.assess(seen)  # it is that of the chosen action, so ties are left out
    error = abs(disagreement - spread)[actions == assessed if actions.ndim == 1 else ...].max()
    print_row(f"`{name}`", f"`{env}`", len(differing), lost, f"{error:.0e}")


def scores(policy, seen, *choices):
    """What the policy itself thinks of each choice of actions, in JAX."""
    if policy.task.actions.kind == "discrete":
        told = policy.explain(seen)
        options = told.composite_risk if hasattr(told, "composite_risk") else told.probabilities
        return [options[np.arange(len(seen)), actions] for actions in choices]
    agent, task, model = policy.agent, policy.task, policy.model
    low, high = np.array([task.actions.low, task.actions.high])
    critic = agent._critic(
        task, model, model.critic.weights, task.blank()._replace(parts=(seen.T,))
    )
    candidates = 2 * (np.array(choices) - low) / (high - low) - 1
    return agent.judge(task, model)(critic(candidates.transpose(2, 0, 1))).scores


def agreement():
    print_heading(
        "agent", "environment", "actions that differ", "widest gap in score", "disagreement's error"
    )
    compare(DRIVER, tailwise.load(DRIVER), "highway-fast")
    for name, env in CASES:
        steps = 2000 if name == "sentinel-paper" else TRAINING_STEPS[env]
        compare(name, trained(env, name, steps=steps, seed=SEEDS[0], episodes=1).policy, env)


def microseconds(call, *arguments):
    call(*arguments)
    return 1e6 / statistics.median(
        calls_per_second(lambda: call(*arguments), 0.05) for _ in range(5)
    )


def speed():
    with tempfile.TemporaryDirectory() as out:
        whole = measure(*TAILWISE, "export", DRIVER, "--out", path := Path(out, "driver.onnx"))
        size = path.stat().st_size / 1000
    print(f"`tailwise export`: {whole.seconds:.1f} s, {whole.peak_gb:.2f} GB; {size:.0f} kB")

    policy = tailwise.load(DRIVER)
    session, seen = session_of(policy), observations_met(policy, "highway-fast")
    calls = {
        "onnxruntime": lambda batch: session.run(None, {"observation": batch}),
        "`assess`": policy.assess,
        "`predict`": policy.predict,
    }
    print_heading(f"`{DRIVER}`", "one observation, µs", "each of 512, µs")
    for name, call in calls.items():
        times = (microseconds(call, seen[:count]) / count for count in (1, 512))
        print_row(name, *(f"{time:.1f}" for time in times))

    print_heading("untrained agent", "environment", "one observation, µs")
    for name, env, *risk in [*CASES, ("sentinel", "highway-fast", "evar:0.25")]:
        task = Task.of(built_in(env)(), TRAINING_STEPS[env])
        agent = agent_of(name).suited_to(task, {"risk": risk[0]} if risk else {})
        model = jax.jit(lambda a=agent, t=task: a.init(t, jax.random.key(0))[0])()
        run = session_of(tailwise.Policy(agent, task, model)).run
        time = microseconds(run, None, {"observation": task.blank(1).parts[0]})
        print_row(f"`{' --risk '.join([name, *risk])}`", f"`{env}`", f"{time:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["agreement", "speed"])
    {"agreement": agreement, "speed": speed}[parser.parse_args().what]()


if __name__ == "__main__":
    main()
