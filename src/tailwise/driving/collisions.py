"""Collisions between oriented rectangles, by separating axes, swept over a physics step."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from tailwise.driving.neighbours import shifted
from tailwise.driving.vehicles import LENGTH, WIDTH, Cars, Motion, PerCar

DIAGONAL = math.hypot(LENGTH, WIDTH)


class Contact(NamedTuple):
    overlapping: Bool[Array, "car batch"]
    coming: Bool[Array, "car batch"]
    """The two overlap at some time in the next physics step."""
    push_x: PerCar
    """Half of the shortest move of the first car that would keep them apart."""
    push_y: PerCar


def contact(a: Motion, b: Motion, dt: float) -> Contact:
    """Test pairs of cars along the four directions of their sides."""
    aligned = jnp.abs(a.cos * b.cos + a.sin * b.sin)
    crossed = jnp.abs(a.cos * b.sin - a.sin * b.cos)
    lengthwise = (LENGTH * (1 + aligned) + WIDTH * crossed) / 2
    sideways = (WIDTH * (1 + aligned) + LENGTH * crossed) / 2
    axes = [
        (a.cos, a.sin, lengthwise),
        (-a.sin, a.cos, sideways),
        (b.cos, b.sin, lengthwise),
        (-b.sin, b.cos, sideways),
    ]
    overlapping = jnp.ones(a.x.shape, bool)
    least = jnp.full_like(a.x, jnp.inf)
    push_x = push_y = jnp.zeros_like(a.x)
    for axis_x, axis_y, reach in axes:
        apart = (a.x - b.x) * axis_x + (a.y - b.y) * axis_y
        half_sweep = ((a.vx - b.vx) * axis_x + (a.vy - b.vy) * axis_y) * (dt / 2)
        depth = reach + jnp.abs(half_sweep) - jnp.abs(apart + half_sweep)
        push = jnp.where(apart > 0, depth, -depth) / 2
        overlapping &= jnp.abs(apart) <= reach
        push_x = jnp.where(depth < least, push * axis_x, push_x)
        push_y = jnp.where(depth < least, push * axis_y, push_y)
        least = jnp.minimum(least, depth)
    return Contact(overlapping, least >= 0, push_x, push_y)


def collide(cars: Cars, dt: float, *, among_traffic: bool) -> Cars:
    """Crash the cars that overlap, and mark those that are about to.

    Cars are in order, so each is tested against the next, the next but one, and so on, until no
    pair in the batch is near enough along the road to touch.
    """
    motion = jax.lax.optimization_barrier(Motion.of(cars))
    reach = DIAGONAL + jnp.ptp(motion.vx, axis=0) * dt
    index = jnp.arange(len(cars.x))[:, None]

    def candidates(places: Array) -> Bool[Array, "car batch"]:
        near = (shifted(cars.x, places) - cars.x <= reach) & (index + places < len(cars.x))
        return near if among_traffic else near & (cars.ego + shifted(cars.ego, places) > 0)

    def test(carry: Any) -> Any:
        places, crashed, struck, push_x, push_y = carry
        found = contact(motion, Motion(*(shifted(field, places) for field in motion)), dt)
        tested = candidates(places)
        severity = jnp.where(tested & found.coming, 1.0 + found.overlapping, 0)
        severity, x, y = jax.lax.optimization_barrier((severity, found.push_x, found.push_y))
        from_behind = jnp.where(index >= places, shifted(severity, -places), 0)
        worst = jnp.maximum(severity, from_behind)

        def pushed(old: PerCar, push: PerCar) -> PerCar:
            return jnp.where(severity > 0, push, jnp.where(worst > 0, -shifted(push, -places), old))

        return (
            places + 1,
            jnp.where(worst > 1, 1, crashed),
            jnp.where(worst > 0, 1, struck),
            pushed(push_x, x),
            pushed(push_y, y),
        )

    clear = jnp.zeros_like(cars.x)
    _, crashed, struck, push_x, push_y = jax.lax.while_loop(
        lambda carry: candidates(carry[0]).any(),
        test,
        (jnp.array(1), cars.crashed, clear, clear, clear),
    )
    return cars._replace(crashed=crashed, struck=struck, push_x=push_x, push_y=push_y)


def collide_with_ego(ego: Cars, traffic: Cars, placed: Motion, dt: float) -> tuple[Cars, Cars]:
    """The same for an ego car that is kept apart from traffic, which is `placed` in its frame.

    Only the ego car is pushed.
    """
    mine = Motion(*(jnp.broadcast_to(field, placed.x.shape) for field in Motion.of(ego)))
    found = contact(mine, placed, dt)
    push_x, push_y, crashed, struck = (
        jnp.sum(found.coming * part, axis=0, keepdims=True, dtype=ego.x.dtype)
        for part in (found.push_x, found.push_y, found.overlapping, found.coming)
    )
    ego = ego._replace(
        crashed=jnp.where(crashed > 0, 1, ego.crashed),
        struck=jnp.minimum(struck, 1),
        push_x=push_x,
        push_y=push_y,
    )
    return ego, traffic._replace(
        crashed=jnp.where(found.overlapping, 1, traffic.crashed),
        struck=jnp.where(found.coming, 1, traffic.struck),
    )
