"""highway-env as the oracle: copy its states, step both simulators, and compare."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from tailwise.compiled import jit
from tailwise.driving.road import Road
from tailwise.driving.vehicles import Cars

TOLERANCE = 1e-3


def copy_cars(oracle, physics_rate):
    """The oracle's cars as a (field, car) table in road order, and the ego car's place."""
    ego, rows = oracle.vehicle, []
    for car in sorted(oracle.road.vehicles, key=lambda car: tuple(car.position)):
        push = np.zeros(2) if car.impact is None else car.impact
        # Its timer sums seconds, so count whole steps where that sum is a rounded whole number.
        waited = round(getattr(car, "timer", 0) * physics_rate, 9)
        rows.append(
            Cars(
                x=car.position[0] - ego.position[0],
                y=car.position[1],
                heading=car.heading,
                speed=car.speed,
                target_lane=car.target_lane_index[2],
                desired_speed=car.target_speed,
                exponent=getattr(car, "DELTA", 4),
                waited=waited,
                ego=car is ego,
                crashed=car.crashed,
                struck=car.impact is not None,
                push_x=push[0],
                push_y=push[1],
                number=len(rows),
                driver_type=0,
            )
        )
    return np.array(rows, np.float32).T, ego.position[0]


def careful_or_random(observation, random):
    """Mostly brakes when near a car, so that episodes reach late states as well as crashes."""
    _, x, y, _, _ = observation[1:].T
    blocked = np.any((x > 0) & (x < 0.15) & (np.abs(y) < 0.15))
    return 4 if blocked and random.random() < 0.8 else int(random.integers(5))


def compare_decisions(env, oracle_id, decisions, seed, config=None):
    """For each decision: whether the two agree, and whether the oracle's ego car crashed."""
    oracle = gymnasium.make(f"highway_env:{oracle_id}", config=config).unwrapped
    random, records = np.random.default_rng(seed), []
    observation, _ = oracle.reset(seed=seed)
    for _ in range(decisions):
        before = copy_cars(oracle, env.physics_rate)
        action = careful_or_random(observation, random)
        observation, reward, crashed, truncated, _ = oracle.step(action)
        records.append((*before, action, observation, reward, crashed))
        if crashed or truncated:
            observation, _ = oracle.reset()
    tables, origins, actions, observations, rewards, crashes = map(
        np.array, zip(*records, strict=True)
    )

    @jit
    def step(tables, origins, actions):
        cars = Cars(*jnp.moveaxis(tables, 0, -1))
        road = Road(cars, origins, jnp.zeros(decisions, int), env.conditions(decisions))
        road, outcome = env.advance(road, actions, jax.random.key(0))
        return env.observe(road), outcome

    seen, outcome = jax.device_get(step(tables, origins, actions))
    agree = (
        (np.abs(seen - observations).max(axis=(1, 2)) <= TOLERANCE)
        & (np.abs(outcome.reward - rewards) <= TOLERANCE)
        & (outcome.failure == crashes)
    )
    return agree, crashes
