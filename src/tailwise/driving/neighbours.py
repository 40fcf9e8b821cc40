"""Who is ahead of whom, at a cost linear in the number of cars."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tailwise.driving.vehicles import Cars, PerCar


def shifted(values: Array, places: int | Array, axis: int = 0) -> Array:
    """The values of the car `places` further along the road, or of the last that there is."""
    return jnp.take(values, jnp.arange(values.shape[axis]) + places, axis=axis, mode="clip")


def sort_along_road(cars: Cars) -> Cars:
    """Restore the order by exchanging neighbours, which takes few passes after a short step."""
    count = len(cars.x)

    def overtook(table: Array) -> Bool[Array, "car batch"]:
        x, y = table[0], table[1]
        return (x > shifted(x, 1)) | ((x == shifted(x, 1)) & (y > shifted(y, 1)))

    def exchange(table: Array, parity: int) -> Array:
        leads_pair = (jnp.arange(count) % 2 == parity)[:, None]
        forward = overtook(table) & leads_pair
        swap = jnp.where(leads_pair, forward, shifted(forward, -1))
        partner = jnp.arange(count) + jnp.where(leads_pair[:, 0], 1, -1)
        swap = jax.lax.optimization_barrier(swap)
        return jnp.where(swap, jnp.take(table, partner, axis=1, mode="clip"), table)

    table = jax.lax.while_loop(
        lambda table: overtook(table).any(),
        lambda table: exchange(jax.lax.optimization_barrier(exchange(table, 0)), 1),
        jnp.stack(cars),
    )
    return Cars(*table)


def nearest_in_lanes(
    values: Float[Array, "car field batch"],
    present: Bool[Array, "car lane batch"],
    nobody: Float[Array, " field"],
    *,
    ahead: bool,
) -> Float[Array, "car lane field batch"]:
    """For each car and lane, the values of the next car ahead (or behind) that is present there.

    One sweep along the road carries the latest occupant of every lane.
    """

    def visit(latest: Array, car: tuple[Array, Array]) -> tuple[Array, Array]:
        own, here = car
        return jnp.where(here[:, None], own, latest), latest

    start = jnp.broadcast_to(nobody[:, None], (present.shape[1], *values.shape[1:]))
    return jax.lax.scan(visit, start, (values, present), reverse=ahead)[1]


def in_lane(table: Float[Array, "car lane field batch"], lane: PerCar) -> list[PerCar]:
    """Each car's entry for one lane, field by field. Selects are vectorised; a gather is not."""
    fields = []
    for field in range(table.shape[2]):
        chosen = table[:, 0, field]
        for index in range(1, table.shape[1]):
            chosen = jnp.where(lane == index, table[:, index, field], chosen)
        fields.append(chosen)
    return fields
