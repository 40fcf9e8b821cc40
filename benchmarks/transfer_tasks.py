"""The sources, targets and logs that `transfer.py` measures on."""

import itertools

import numpy as np

from tailwise.driving.lane_keeping import VEHICLES, LaneKeeping
from tailwise.envs.chains import Chain
from tailwise.envs.lqr import LQR
from tailwise.planning import (
    MDP,
    LinearSystem,
    Log,
    best_linear_policy,
    evaluate_policy,
    linear_value,
    optimum,
)
from tailwise.studies.instances import SLIPS
from tailwise.transfer import Steps
from tailwise.transfer.gains import NEAR

SEED, DISCOUNT = 2000, 0.99


def chains(random):
    return [Chain(slip=tuple(random.uniform(0, 1, 5))) for _ in range(3)]


def springs(**size):
    corners = itertools.product((1, 16), (5, 60))
    return [LQR(mass=mass, stiffness=stiffness, **size) for mass, stiffness in corners]


SOURCES = {
    "chain": chains(np.random.default_rng(SEED)),
    "chain-extremes": [Chain(slip=slip) for slip in SLIPS],
    "lqr-2-1": springs(),
    "lqr-6-2": springs(masses=6, motors=2),
    "lane-keeping": [LaneKeeping(vehicle=v, grip=g) for v in VEHICLES for g in (1, 0.6)],
}


def model(env):
    return env.mdp if isinstance(env, Chain) else env.system


def mixed(sources, weights):
    if isinstance(sources[0], Chain):
        return Chain(slip=tuple(weights @ [source.slip for source in sources])).mdp
    coefficients = np.tensordot(weights, [source.system.coefficients for source in sources], 1)
    return LinearSystem(coefficients, sources[0].system.noise, sources[0].system.cost)


def inside(sources, random):
    return mixed(sources, random.dirichlet(np.full(len(sources), 0.5)))


def outside(sources, random):
    env = sources[0]
    if isinstance(env, Chain):
        return Chain(slip=tuple(random.uniform(0, 1, 5))).mdp
    if isinstance(env, LQR):
        stiffness = tuple(random.uniform(1, 120, env.masses))
        return env.replace(mass=random.uniform(0.3, 4), stiffness=stiffness).system
    vehicle, speed = random.choice(list(VEHICLES)), random.choice([12, 16, 32])
    bend = random.uniform(-0.003, 0.001)
    return LaneKeeping(vehicle=str(vehicle), speed=speed, curvature=bend).system


def needs_data(sources, target):
    """Whether the policy of equal weights is further than 2% from the best."""
    guess = mixed(sources, np.full(len(sources), 1 / len(sources)))
    if isinstance(target, MDP):
        policies = (optimum(each, DISCOUNT).actions for each in (guess, target))
        got, best = (evaluate_policy(target, policy, DISCOUNT)[0] for policy in policies)
    else:
        start = np.diag([1, *sources[0].start_variances])
        policies = (best_linear_policy(each, DISCOUNT) for each in (guess, target))
        got, best = (linear_value(target, policy, DISCOUNT, start) for policy in policies)
    return best - got > NEAR * abs(best)


def logged(env, target, steps, random):
    """A log under random actions; for a linear task, around the best policy."""
    if isinstance(target, MDP):
        actions, reach = random.integers(2, size=steps), target.to_dense().cumsum(axis=-1)
        visited = [0]
        for action, draw in zip(actions, random.random(steps), strict=True):
            visited.append(reach[visited[-1], action].searchsorted(draw))
        before, after = np.array(visited[:-1]), np.array(visited[1:])
        return Log(before, actions, target.rewards[before, actions], after, target.labels)
    policy, size = best_linear_policy(target, DISCOUNT), target.states
    noises = random.multivariate_normal(np.zeros(size), target.noise, steps)
    actions = 0.05 * env.action_space.high * random.standard_normal((steps, target.actions))
    visited = [np.sqrt(env.start_variances) * random.standard_normal(size)]
    for action, noise in zip(actions, noises, strict=True):
        action += policy[0] + visited[-1] @ policy[1:]
        change = np.concatenate([[1], visited[-1], action]) @ target.coefficients
        visited.append(visited[-1] + change + noise)
    return Steps.of(visited[:-1], actions, visited[1:])
