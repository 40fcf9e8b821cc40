"""Steps a second at equal settings: one environment, layers of 64 and 64, an update each step.

Each library runs in a process of its own, and is timed once it has compiled and begun to learn.
"""

import importlib
import json
import sys
import time

from measuring import measure, print_heading, print_row, trained

BATCH, BUFFER, WARM_UP = {"dqn": 32, "ddpg": 256}, 50_000, 100
BASELINES = ("stable_baselines3", "sbx")
# Agent, environment, the steps between passes of as many updates, the peers, and any one core.
CONTESTS = [
    ("dqn", "CartPole-v1", 1, BASELINES),
    ("ddpg", "Pendulum-v1", 1, BASELINES),
    ("ddpg", "Pendulum-v1", 8, BASELINES),
    ("dqn", "cartpole", 1, ("stable_baselines3", "rejax")),
    ("dqn", "cartpole", 1, ("stable_baselines3", "rejax"), {0}),
]


def tailwise_rate(agent, env, group):
    settings = {
        "environments": 1,
        "round_length": group,
        "updates": group,
        "n_steps": 1,
        "scale_observations": False,  # the peers scale nothing, and keep their rate constant
        "track_returns": False,
        "final_learning_rate": 1,
        "batch_size": BATCH[agent],
        "replay_size": BUFFER,
        "warm_up": WARM_UP,
        "network": {"shared_layers": [64, 64], "member_layers": [], "dueling": False},
    } | ({"double": False, "exploration.persistence": 1} if agent == "dqn" else {})
    steps = 500_000 if env == "cartpole" else 30_000
    run = trained(env, agent, steps=steps, agent_settings=settings, tuned=False, episodes=1)
    first, last = run.metrics[1], run.metrics[-1]
    return (last.steps - first.steps) / (last.seconds - first.seconds), first.seconds


def baselines_rate(library, agent, env, group):
    started = time.perf_counter()
    model = getattr(importlib.import_module(library), agent.upper())(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [64, 64]},
        batch_size=BATCH[agent],
        buffer_size=BUFFER,
        learning_starts=WARM_UP,
        train_freq=group,
        gradient_steps=group,
    ).learn(2 * WARM_UP)
    ready = time.perf_counter()
    model.learn(4000, reset_num_timesteps=False)
    return 4000 / (time.perf_counter() - ready), ready - started


def rejax_rate(env):
    import jax
    import rejax

    steps, started = 20_000, time.perf_counter()
    algorithm = rejax.DQN.create(
        env=env,
        agent_kwargs={"activation": "relu"},  # its layers are always 64 and 64
        total_timesteps=steps,
        eval_freq=steps,
        num_envs=1,
        num_epochs=1,
        batch_size=BATCH["dqn"],
        buffer_size=BUFFER,
        fill_buffer=WARM_UP,
        ddqn=False,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(algorithm.train).lower(jax.random.PRNGKey(0)).compile()
    ready = time.perf_counter()
    jax.block_until_ready(train(jax.random.PRNGKey(0)))
    return steps / (time.perf_counter() - ready), ready - started


def main():
    print_heading(
        "agent", "environment", "group", "library", "steps a second", "ratio", "start, s", "GB"
    )
    for agent, env, group, peers, *pinned in CONTESTS:
        ours = None
        for library in ("tailwise", *peers):
            name = "CartPole-v1" if ours and env == "cartpole" else env
            measured = measure(
                sys.executable, __file__, library, agent, name, group, cores=pinned and pinned[0]
            )
            rate, start = json.loads(measured.output.splitlines()[-1])
            ratio, ours = f"{ours / rate:.1f}×" if ours else "", ours or rate
            figures = f"{rate:,.0f}", ratio, f"{start:.1f}", f"{measured.peak_gb:.2f}"
            print_row(
                f"`{agent}`", f"`{name}`" + ", one core" * len(pinned), group, library, *figures
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case ["tailwise", agent, env, group]:
            print(json.dumps(tailwise_rate(agent, env, int(group))))
        case ["rejax", _, env, _]:
            print(json.dumps(rejax_rate(env)))
        case [library, agent, env, group]:
            print(json.dumps(baselines_rate(library, agent, env, int(group))))
