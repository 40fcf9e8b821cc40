"""Playing a scenario out: placing its cars among traffic, and setting off its events."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from tailwise.driving.neighbours import sort_along_road
from tailwise.driving.scenario import EGO, FURTHEST, Scenario, Span
from tailwise.driving.vehicles import LANE_WIDTH, LENGTH, Cars, PerCar, between, nearest_lane

ROOM_TIME, ROOM_BRAKING = 1.0, 4.0  # s, m/s²
"""Traffic starts far enough from a placed car to wait this long, and then brake this hard."""
OUT_OF_THE_WAY = 300.0  # m beyond the foremost car


class Cues(NamedTuple):
    """What each event is waiting for."""

    wait: Float[Array, "event batch"]
    """Seconds. It is infinite once the event has happened."""
    within: Float[Array, "event batch"]


def staged(scenario: Scenario, traffic: Cars, key: Array) -> tuple[Cars, Cues]:
    """Add the placed cars, numbered on from `traffic`, which has the ego car first."""
    count, placed, events = traffic.x.shape[1], scenario.cars, scenario.events
    keys = iter(jax.random.split(key, 4))

    def drawn(spans: list[Span]) -> Array:
        low, high = np.array(spans, np.float32).reshape(-1, 2, 1).swapaxes(0, 1)
        return between(low, high, jax.random.uniform(next(keys), (len(spans), count), jnp.float32))

    if scenario.ego_lane is not None:
        lanes = traffic.target_lane.at[0].set(scenario.ego_lane)
        traffic = traffic._replace(target_lane=lanes, y=lanes * LANE_WIDTH)
    fixed = np.array([np.nan if car.lane == EGO else car.lane for car in placed], np.float32)
    added = Cars.in_lanes(
        x=drawn([car.ahead for car in placed]),
        lane=jnp.where(np.isnan(fixed)[:, None], traffic.target_lane[0], fixed[:, None]),
        speed=drawn([car.speed for car in placed]),
        first_number=len(traffic.x),
    )
    cars = jax.tree.map(lambda *both: jnp.concatenate(both), _making_room(traffic, added), added)
    cues = Cues(
        wait=drawn([event.after for event in events]),
        within=drawn([event.within or (FURTHEST, FURTHEST) for event in events]),
    )
    return sort_along_road(cars), cues


def cued(scenario: Scenario, cars: Cars, cues: Cues, lanes: int, dt: float) -> tuple[Cars, Cues]:
    """Set off the events that are due, at the start of a physics step."""
    first = len(cars.x) - len(scenario.cars)
    numbers = {car.name: first + index for index, car in enumerate(scenario.cars)}
    ego_x, ego_lane = cars.of_ego(cars.x), nearest_lane(cars.of_ego(cars.y), lanes)
    wait = cues.wait
    for index, event in enumerate(scenario.events):
        actor = cars.number == numbers[event.car]
        gap = jnp.sum(actor * cars.x, axis=0) - ego_x
        due = wait[index] < dt / 2
        if event.within:
            due &= (gap > 0) & (gap <= cues.within[index])
        if event.lane is not None:
            lane = ego_lane if event.lane == EGO else event.lane
            cars = cars._replace(target_lane=jnp.where(actor & due, lane, cars.target_lane))
        if event.speed is not None:
            speed = jnp.where(actor & due, event.speed, cars.desired_speed)
            cars = cars._replace(desired_speed=speed)
        wait = wait.at[index].set(jnp.where(due, jnp.inf, wait[index]))
    return cars, cues._replace(wait=wait - dt)


def settled(cars: Cars, acceleration: PerCar, dt: float) -> PerCar:
    """IDM's acceleration, for traffic that may come to rest: it neither reverses nor creeps."""
    acceleration = jnp.where(cars.desired_speed > 0, acceleration, jnp.minimum(acceleration, 0))
    return jnp.maximum(acceleration, -cars.speed / dt)


def _making_room(traffic: Cars, placed: Cars) -> Cars:
    """Traffic that would start too near a placed car goes to the far end of the road."""
    lead = placed.x - traffic.x[:, None]
    follower = jnp.where(lead > 0, traffic.speed[:, None], placed.speed)
    leader = jnp.where(lead > 0, placed.speed, traffic.speed[:, None])
    braking = jnp.maximum(follower**2 - leader**2, 0) / (2 * ROOM_BRAKING)
    near = jnp.abs(lead) < 2 * LENGTH + ROOM_TIME * follower + braking
    in_the_way = (near & (placed.y == traffic.y[:, None])).any(axis=1) & (traffic.ego == 0)
    end = jnp.concatenate([traffic.x, placed.x]).max(axis=0) + OUT_OF_THE_WAY
    return traffic._replace(x=jnp.where(in_the_way, end + traffic.x, traffic.x))
