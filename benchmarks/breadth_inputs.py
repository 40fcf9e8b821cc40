"""Random inputs for the breadth benchmark. Each file is written once, in the working folder."""

import functools
import json
from pathlib import Path

import numpy as np

import tailwise

SEED, ACTIONS, SUCCESSORS = 101, 3, 4


def random(*stream):
    return np.random.default_rng([SEED, *stream])


def once(write):
    @functools.wraps(write)
    def written(name, *arguments):
        if not Path(name).exists():
            write(name, *arguments)
        return name

    return written


def write_table(name, **columns):
    table = np.column_stack([np.ravel(values) for values in columns.values()])
    np.savetxt(name, table, "%.10g", ",", header=",".join(columns), comments="")


@functools.cache
def outcomes(states, models=1):
    """Arrays of (model, state, action, successor). The models differ in their chances."""
    shape = models, states, ACTIONS, SUCCESSORS
    model, state, action, _ = np.indices(shape)
    hops = random(1).integers(1, states // SUCCESSORS + 1, shape[1:]).cumsum(axis=-1)
    return {
        "model": model,
        "state": state,
        "action": action,
        "next_state": (state + hops) % states,
        "probability": random(2).dirichlet(np.ones(SUCCESSORS), shape[:-1]),
        "reward": np.broadcast_to(random(3).normal(size=shape[1:]).round(1), shape),
    }


@once
def mdp_file(name, states, models=1, only=None):
    """Of several models, or of the one numbered `only`."""
    columns = dict(outcomes(states, models))
    if models == 1 or only is not None:
        columns = {key: values[only or 0] for key, values in columns.items() if key != "model"}
    write_table(name, **columns)


@once
def log_file(name, rows, states, models=1):
    """Transitions from an even mixture of the models."""
    table, draws = outcomes(states, models), random(4)
    pair = tuple(draws.integers(size, size=rows) for size in (models, states, ACTIONS))
    place = *pair, draws.multinomial(1, table["probability"][pair]).argmax(axis=-1)
    write_table(
        name, **{key: table[key][place] for key in ("state", "action", "reward", "next_state")}
    )


@once
def column_file(name, rows):
    write_table(name, episode=np.arange(rows), score=random(5).standard_t(4, rows))


@once
def game_file(name, types, actions):
    rewards = random(6).normal(size=(2, types, types, actions, actions))
    prior = random(7).dirichlet(np.ones(types**2)).reshape(types, types)
    Path(name).write_text(json.dumps({"prior": prior.tolist(), "rewards": rewards.tolist()}))


def settings_file(name, text):
    Path(name).write_text(f'env = "double-loop"\nagent = "q-learning"\nsteps = 2000\n{text}')
    return name


def layers(weights):
    """Two hidden layers with about so many weights."""
    return [round(weights**0.5)] * 2


@once
def network_run(name, weights):
    network = {"shared_layers": layers(weights), "member_layers": []}
    settings = {"network": network, "replay_size": 5000}
    tailwise.train("cartpole", "dqn", steps=1, agent_settings=settings, out=name, episodes=1)


@once
def peer_network(name, weights):
    from stable_baselines3 import DQN

    DQN("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": layers(weights)}).save(name)


@once
def stopped_run(name, env, steps):
    def stop_at_first_row(progress):
        if progress.latest:
            progress.stop()

    tailwise.train(env, steps=steps, out=name, episodes=1, on_progress=stop_at_first_row)
