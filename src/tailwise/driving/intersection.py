"""A crossing with a one-way street, whose traffic has priority and is hidden by a building."""

import math
from typing import Annotated, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field

from tailwise.driving.drivers import FAR, TRAITS, Mix
from tailwise.driving.junction import Junction, TrafficCars, TrafficSpeed, following
from tailwise.driving.road import Conditions, Driving, ObservedCars, Road, episode
from tailwise.driving.vehicles import LENGTH, WIDTH, Cars, PerCar, between
from tailwise.envs.sketch import Picture

TOP_SPEED = 12.0  # m/s
START = -47.0, -35.0  # m
SIGHT = 80.0  # m up the street
CONFLICT = (LENGTH + WIDTH) / 2  # m: two cars touch if both are this near the crossing's centre
IN_THE_WAY = CONFLICT + 0.5  # m
WAITING_PLACE = -4.5  # m
MARGIN = 0.5  # s that the autopilot leaves before or after another car


class Intersection(Junction):
    """`intersection`: the two lanes cross at `x = y = 0`, and traffic comes from the right."""

    target_speeds: ClassVar[tuple[float, float, float]] = 0.0, TOP_SPEED, 3.0
    autopilot_speed: ClassVar[float] = TOP_SPEED
    spare_gap: ClassVar[float] = 40.0
    reach: ClassVar[tuple[float, float]] = SIGHT, 20.0
    y_scale: ClassVar[float] = SIGHT
    condition_names: ClassVar[tuple[str, ...]] = (*Junction.condition_names, "setback")
    plausible: ClassVar[dict[str, tuple[float, float]]] = {
        "density": (0.5, 2.0),
        "min_traffic_speed": (9.0, 13.0),
        "max_traffic_speed": (13.0, 17.0),
        "reaction_time": (0.5, 1.2),
        "setback": (6.0, 9.0),
    } | Driving.plausible

    lanes: Literal[1] = 1
    cars: TrafficCars = 6
    observed_cars: ObservedCars = 4
    mix: Mix = Mix(timid=0.2, aggressive=0.2, inattentive=0.2)
    min_traffic_speed: TrafficSpeed = 11.0
    max_traffic_speed: TrafficSpeed = 14.0
    setback: Annotated[float, Field(ge=5, le=50)] = 7.0
    """Metres from the centre line of each road to the building."""

    def observe(self, state: Road) -> Float[Array, "batch row 5"]:
        """The ego car's own `y` would always be 0, so it tells how far the view reaches."""
        return super().observe(state).at[:, 0, 2].set(self._sight(state)[0] / SIGHT)

    def render(self, state: Road, index: int = 0) -> Picture:
        from tailwise.driving.rendering import draw_crossing

        road = episode(state, index)
        setback, sight = road.conditions["setback"].item(), self._sight(road).item()
        return draw_crossing(self._everyone(road), setback, sight)

    def _start(self, draw: Float[Array, "1 batch"], conditions: Conditions) -> Cars:
        return Cars.in_lanes(between(*START, draw), 0 * draw, 0 * draw + TOP_SPEED)

    def _placed(self, traffic: Cars) -> Cars:
        return traffic._replace(x=traffic.y, y=-traffic.x, heading=traffic.heading - math.pi / 2)

    def _as_leader(self, ego: Cars) -> tuple[Float[Array, "1 batch"], Float[Array, "1 batch"]]:
        return jnp.zeros_like(ego.x), jnp.zeros_like(ego.x)

    def _blocks(self, ego: Cars) -> Bool[Array, "1 batch"]:
        return jnp.abs(ego.x) < IN_THE_WAY

    def _sight(self, road: Road) -> Float[Array, "1 batch"]:
        """Metres up the street at which the line from the ego car past the corner meets it."""
        setback, away = road.conditions["setback"], -road.cars.x
        return jnp.where(
            away > setback, jnp.minimum(setback * away / (away - setback), SIGHT), SIGHT
        )

    def _visible(self, road: Road) -> Bool[Array, "car batch"]:
        """Those whose front shows, until they or the ego car are through the crossing."""
        x = road.own.cars.x
        return (x + LENGTH / 2 > -self._sight(road)) & (jnp.maximum(x, road.cars.x) < IN_THE_WAY)

    def _autopilot(self, road: Road) -> tuple[PerCar, PerCar]:
        """Cross if no car can be in the way, not even a fast one that is just out of sight."""
        ego, cars, habits = road.cars, road.own.cars, road.conditions["drivers"]
        onwards = following(habits, ego, FAR, 0)
        briskly = jnp.minimum(habits["acceleration"], habits["acceleration_limit"])

        def time_to(x: float) -> PerCar:
            return self._run_up(ego, jnp.maximum(x - ego.x, 0), briskly)[0]

        enters, clears = time_to(-CONFLICT), time_to(CONFLICT) + MARGIN
        fastest = road.conditions["max_traffic_speed"] * max(TRAITS["desired_speed"])
        unseen = self._sight(road) + LENGTH / 2 - fastest * clears < CONFLICT
        comes = cars.x + cars.speed * clears + briskly * clears**2 / 4 > -CONFLICT
        gone = cars.x + cars.speed * jnp.maximum(enters - MARGIN, 0) > CONFLICT
        clear = ~(self._visible(road) & comes & ~gone).any(axis=0)
        too_late = self._soonest_stop(ego, habits) > -CONFLICT
        crossing = too_late | (clear & (~unseen | (self._sight(road) == SIGHT)))
        braking = jnp.minimum(habits["comfortable_braking"], habits["acceleration_limit"])
        waiting = jnp.minimum(onwards, self._stopping_at(WAITING_PLACE, ego, braking))
        return ego.target_lane, jnp.where(crossing, onwards, waiting)
