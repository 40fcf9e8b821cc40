"""A short on-ramp, beside drivers who may make room, close the gap, or not be looking."""

from typing import Annotated, Any, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field

from tailwise.driving.drivers import FAR, OCCUPIED_WITHIN, Habits, Mix, by_type
from tailwise.driving.junction import REACTIONS, Junction, TrafficCars, TrafficSpeed, following
from tailwise.driving.neighbours import shifted
from tailwise.driving.road import Action, Autopilot, Conditions, Driving, Road, episode
from tailwise.driving.vehicles import LANE_WIDTH, LENGTH, SPEED_LIMIT, Cars, Motion, PerCar
from tailwise.envs.sketch import Picture

MAIN, RAMP = 0, 1
START_SPEED, TOP_SPEED = 6.0, 21.0  # m/s
START_JITTER = 6.0  # m further back
SIGHT_BEHIND, SIGHT_AHEAD = 120.0, 60.0  # m
NOTICED_WITHIN = 60.0  # m behind the ego car
COURTESY = -1.5  # m/s², at which a timid driver drops back
RIVALRY = 2.0  # m/s², at which an aggressive one closes the gap
RIVALS_HEADWAY = 0.3  # s
WAITING_PLACE = -8.0  # m: the autopilot stops where there is still room to pull out
BRISKLY = 0.8  # the share of its acceleration that the autopilot counts on
PULLING_OUT = 3.0  # m driven before the ego car is in the lane
MARGIN = 3.0  # m between bumpers that the autopilot plans to keep


class Merge(Junction):
    """`merge`: the ramp ends at `x = 0`, in a barrier."""

    target_speeds: ClassVar[tuple[float, float, float]] = 0.0, TOP_SPEED, 3.0
    autopilot_speed: ClassVar[float] = TOP_SPEED
    spare_gap: ClassVar[float] = 15.0
    reach: ClassVar[tuple[float, float]] = SIGHT_BEHIND, SIGHT_AHEAD + LENGTH
    y_scale: ClassVar[float] = 2 * LANE_WIDTH
    condition_names: ClassVar[tuple[str, ...]] = (*Junction.condition_names, "ramp_length")
    plausible: ClassVar[dict[str, tuple[float, float]]] = {
        "density": (0.7, 1.5),
        "min_traffic_speed": (19.0, 23.0),
        "max_traffic_speed": (23.0, 28.0),
        "reaction_time": (0.5, 1.2),
        "ramp_length": (40.0, 80.0),
    } | Driving.plausible

    lanes: Literal[2] = 2
    """The main lane and the ramp."""
    cars: TrafficCars = 8
    mix: Mix = Mix(timid=0.25, aggressive=0.25, inattentive=0.2)
    min_traffic_speed: TrafficSpeed = 21.0
    max_traffic_speed: TrafficSpeed = 25.0
    ramp_length: Annotated[float, Field(ge=20, le=190)] = 50.0
    """The least metres from the ego car's start to the barrier."""

    def render(self, state: Road, index: int = 0) -> Picture:
        from tailwise.driving.rendering import draw_merge

        return draw_merge(self._everyone(episode(state, index)))

    def _start(self, draw: Float[Array, "1 batch"], conditions: Conditions) -> Cars:
        x = -conditions["ramp_length"] - START_JITTER * draw
        return Cars.in_lanes(x, 0 * x + RAMP, 0 * x + START_SPEED)

    def _placed(self, traffic: Cars) -> Cars:
        return traffic

    def _as_leader(self, ego: Cars) -> tuple[Float[Array, "1 batch"], Float[Array, "1 batch"]]:
        return ego.x, Motion.of(ego).vx

    def _blocks(self, ego: Cars) -> Bool[Array, "1 batch"]:
        return ego.y <= OCCUPIED_WITHIN

    def _visible(self, road: Road) -> Bool[Array, "car batch"]:
        ahead = road.own.cars.x - road.cars.x
        return (ahead > -SIGHT_BEHIND) & (ahead < SIGHT_AHEAD)

    def _command(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        """Once off the ramp, there is no way back."""
        no_ramp = (action == Action.RIGHT) & (road.cars.y[0] < LANE_WIDTH / 2)
        return super()._command(road, jnp.where(no_ramp, Action.IDLE, action), autopilot)

    def _physics_step(self, road: Road, action: Array, autopilot: Autopilot) -> Road:
        road = super()._physics_step(road, action, autopilot)
        ego = road.cars
        at_barrier = (ego.x + LENGTH / 2 >= 0) & (ego.y > LANE_WIDTH / 2) & (ego.crashed == 0)
        ego = ego._replace(
            x=jnp.where(at_barrier, -LENGTH / 2, ego.x),
            speed=jnp.where(at_barrier, 0, ego.speed),
            crashed=jnp.where(at_barrier, 1, ego.crashed),
        )
        return road._replace(cars=ego)

    def _traffic_drivers(self, road: Road, habits: Habits) -> PerCar:
        """The next driver to come by answers a car on the ramp according to type."""
        cars, ego, usual = road.own.cars, road.cars, super()._traffic_drivers(road, habits)
        behind = cars.x < ego.x
        next_by = behind & ~shifted(behind, 1).at[-1].set(False) & (ego.x - cars.x < NOTICED_WITHIN)
        pressing = habits | {
            "acceleration": 0 * cars.x + RIVALRY,
            "time_headway": 0 * cars.x + RIVALS_HEADWAY,
        }
        closing = self._in_traffic(cars._replace(desired_speed=0 * cars.x + SPEED_LIMIT), pressing)
        answer = by_type(cars, usual, jnp.minimum(usual, COURTESY), jnp.maximum(usual, closing))
        return jnp.where(next_by & ~self._blocks(ego), answer, usual)

    def _autopilot(self, road: Road) -> tuple[PerCar, PerCar]:
        """Merge into a safe gap; run up if one will be alongside by the end; or else stop."""
        ego, cars, habits = road.cars, road.own.cars, road.conditions["drivers"]
        limit = habits["acceleration_limit"]
        briskly = BRISKLY * jnp.minimum(habits["acceleration"], limit)
        slowest_reaction = max(REACTIONS) * road.conditions["reaction_time"]

        def safe(wait: Any, x: PerCar, speed: PerCar) -> Bool[Array, " batch"]:
            """To pull out from `x` after `wait` seconds, even before an inattentive driver."""
            lead = cars.x + cars.speed * wait - x
            closing = jnp.maximum(jnp.where(lead > 0, -1, 1) * (cars.speed - speed), 0)
            entering = PULLING_OUT / jnp.maximum(speed, PULLING_OUT)  # s, and 1 from rest
            unaware = entering + slowest_reaction
            gain = briskly * jnp.maximum(1 - (speed / TOP_SPEED) ** 2, 0.01)  # IDM eases off
            delay = jnp.where(lead > 0, 0, jnp.minimum(unaware, closing / gain))
            left = closing - gain * delay
            lost = (closing + left) / 2 * delay + left**2 / (2 * limit)
            return ((jnp.abs(lead) > LENGTH + MARGIN + lost) | ~self._visible(road)).all(axis=0)

        # The run-up ends where the ego car could last give it up.
        room = jnp.maximum(WAITING_PLACE - self._soonest_stop(ego, habits), 0)
        run = room * limit / (limit + briskly)
        seconds, final = self._run_up(ego, run, briskly)
        worth_running = safe(seconds, ego.x + run, final)
        on_ramp = jnp.minimum(
            jnp.where(worth_running, following(habits, ego, FAR, 0), -briskly),
            self._stopping_at(WAITING_PLACE, ego, limit),
        )

        too_late = self._soonest_stop(ego, habits) + LENGTH / 2 >= 0
        clears_barrier = ego.x + PULLING_OUT + LENGTH / 2 < 0
        can_go = safe(0, ego.x, ego.speed) & clears_barrier
        merging = (ego.target_lane == MAIN) | can_go | too_late
        leaders = jnp.where(cars.x > ego.x, cars.x, FAR)
        in_lane = following(habits, ego, leaders, cars.speed).min(axis=0)
        return jnp.where(merging, MAIN, ego.target_lane), jnp.where(merging, in_lane, on_ramp)
