"""Putting cars on a road by hand, and driving them."""

import jax
import jax.numpy as jnp

from tailwise.compiled import jit
from tailwise.driving.collisions import collide
from tailwise.driving.neighbours import sort_along_road
from tailwise.driving.road import Road
from tailwise.driving.vehicles import Cars

KEY = jax.random.key(0)


def car(x, lane, speed, **fields):
    defaults = {"y": 4 * lane, "target_lane": lane, "desired_speed": speed, "exponent": 4}
    return Cars(*[0] * len(Cars._fields))._replace(x=x, speed=speed, **defaults | fields)


def placed(env, *cars):
    """One episode with just these cars."""
    table = Cars(*jnp.array(cars, float).T[..., None])
    table = table._replace(number=jnp.arange(len(cars), dtype=float)[:, None])
    table = collide(
        sort_along_road(table), 1 / env.physics_rate, among_traffic=env.traffic_collisions
    )
    return Road(table, jnp.zeros(1), jnp.zeros(1, int), env.conditions(1))


def driven(env, road, actions, **inputs):
    """The road and the outcome after each action, with time as the first axis."""

    def step(road, action):
        road, outcome = env.advance(road, jnp.full(len(road.steps), action), KEY, **inputs)
        return road, (road, outcome)

    return jax.device_get(jit(lambda road: jax.lax.scan(step, road, jnp.array(actions))[1])(road))
