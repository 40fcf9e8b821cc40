"""`merge` and `intersection`. Each is compiled once, for a batch of one size."""

import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from staging import KEY, car

from tailwise import InputError, Intersection, Merge, Mix
from tailwise.compiled import jit
from tailwise.driving.collisions import collide_with_ego
from tailwise.driving.drivers import TYPES
from tailwise.driving.road import Action
from tailwise.driving.vehicles import Cars, Motion
from tailwise.envs.boxes import check_corners
from tailwise.settings import dotted

COUNT = 1000
MERGE, CROSSING = Merge(), Intersection()
on_both = pytest.mark.parametrize("env", [MERGE, CROSSING], ids=["merge", "intersection"])


@functools.cache
def programs(env):
    return jit(lambda given: env.reset(KEY, COUNT, given)), jit(env.advance), jit(env.observe)


def begun(env, changes=None):
    conditions = env.conditions(COUNT, {"sensors.dropout": 0} | (changes or {}))
    return jax.tree.map(np.array, programs(env)[0](conditions))


def seen(env, road):
    return np.asarray(programs(env)[2](road))


def played(env, road, actions, autopilot_from=np.inf):
    """The road and the outcome after each action, with time as the first axis."""
    steps = []
    for time, action in enumerate(actions):
        action, autopilot = np.full(COUNT, action, np.int32), np.full(COUNT, time >= autopilot_from)
        road, outcome = programs(env)[1](road, action, jax.random.key(time), autopilot)
        steps.append((road, outcome))
    return jax.tree.map(lambda *parts: np.stack(parts), *steps)


def with_one_car(env, ego_x, ego_speed, x, speed):
    """The rest of the traffic is far behind. Episode `i` has a driver of the type `i % 4`."""
    road = begun(env)
    ego, traffic = road.cars, road.own.cars
    ego.x[:], ego.speed[:], ego.desired_speed[:] = ego_x, ego_speed, ego_speed
    traffic.x[:] -= 5000
    traffic.x[-1], traffic.speed[-1], traffic.desired_speed[-1] = x, speed, speed
    traffic.driver_type[-1] = np.arange(COUNT) % 4
    return road


@on_both
def test_braking_is_safe_and_slow_while_haste_crashes(env):
    _, braking = played(env, begun(env), [Action.SLOWER] * 15)
    _, rushing = played(env, begun(env), [Action.FASTER, Action.LEFT] + [Action.FASTER] * 13)
    assert not braking.failure.any()
    assert braking.reward.sum(axis=0).max() < 2
    assert 0.1 < rushing.failure[-1].mean() < 0.9
    assert np.flatnonzero(braking.truncated[:, 0]).tolist() == [14]


@on_both
def test_the_return_is_progress_so_getting_through_beats_waiting_and_crashing_on_the_way(env):
    start = begun(env)
    roads, outcomes = played(env, start, np.random.default_rng(0).integers(5, size=(15, COUNT)))
    x, running = roads.cars.x[:, 0], ~outcomes.failure
    returns = (outcomes.reward * running).sum(axis=0)
    assert not outcomes.reward[~running].any()
    safe = running[-1]
    np.testing.assert_allclose(
        returns[safe], (x[-1] - start.cars.x[0])[safe] / env.target_speeds[1], atol=0.7
    )
    through, short = safe & (x[-1] > 25), np.where(running, x, -np.inf).max(axis=0) < 0
    assert returns[through].min() > returns[short].max()


@on_both
def test_the_autopilot_gets_through(env):
    roads, outcomes = played(env, begun(env), [Action.IDLE] * 15, autopilot_from=0)
    assert outcomes.failure[-1].mean() < 0.005
    assert (roads.cars.x[-1] > 5).mean() > 0.9
    assert roads.cars.speed.min() >= -1e-5


@pytest.mark.parametrize(("env", "rush"), [(MERGE, 3), (CROSSING, 2)], ids=["merge", "crossing"])
def test_the_autopilot_saves_a_rushing_car_that_can_still_stop(env, rush):
    roads, outcomes = played(env, begun(env), [Action.FASTER] * 15, autopilot_from=rush)
    x, speed = roads.cars.x[rush - 1, 0], roads.cars.speed[rush - 1, 0]
    can_stop = x + speed**2 / 12 + speed / 10 < -3.6
    assert 0.2 < can_stop.mean() < 0.8
    assert outcomes.failure[-1, can_stop].mean() < 0.01


@pytest.mark.parametrize(("env", "speed"), [(MERGE, 30), (CROSSING, 11)], ids=["merge", "crossing"])
def test_the_autopilot_waits_where_there_is_no_gap(env, speed):
    solid = {"density": 1000, "min_traffic_speed": speed, "max_traffic_speed": speed}
    solid |= {"drivers.time_headway": 0, "drivers.standstill_gap": 0, "mix.timid": 0}
    roads, outcomes = played(env, begun(env, solid), [Action.IDLE] * 8, autopilot_from=0)
    assert (roads.cars.x[-1] < -3.5).mean() > 0.95
    assert not outcomes.failure.any()


@on_both
def test_traffic_never_runs_dry_and_arrives_out_of_sight(env):
    roads, _ = played(env, begun(env), [Action.SLOWER] * 60)
    x, number = roads.own.cars.x, roads.own.cars.number
    here = roads.cars.x[:, 0] if env is MERGE else np.zeros((60, COUNT))
    arrived = number[1:, 0] != number[:-1, 0]
    assert (x[1:, 0] - here[1:])[arrived].max() <= -env.reach[0] + 1e-3
    assert arrived[40:].mean() > 0.1
    assert np.diff(x, axis=1).min() > 5


@on_both
def test_the_plausible_box_holds_the_nominal_road_and_can_vary_by_episode(env):
    nominal, random = dotted(env.model_dump()), np.random.default_rng(0)
    assert all(low <= nominal[key] <= high for key, (low, high) in env.plausible.items())
    check_corners(env, {k: v for k, v in env.plausible.items() if "sensors" not in k})
    corners = {key: random.choice(ends, COUNT) for key, ends in env.plausible.items()}
    roads, outcomes = played(env, begun(env, corners), [Action.IDLE] * 15, autopilot_from=0)
    assert outcomes.failure[-1].mean() < 0.02
    assert np.abs(seen(env, jax.tree.map(lambda x: x[3], roads))).max() <= 1
    gaps = np.diff(begun(env, corners).own.cars.x, axis=0).mean(axis=0)
    dense = corners["density"] > 1
    assert gaps[dense].mean() < 0.8 * gaps[~dense].mean()


@on_both
def test_nobody_touches_at_the_start_of_the_densest_and_slowest_traffic(env):
    road = begun(env, {"density": 1e9, "min_traffic_speed": 1})
    assert np.diff(road.own.cars.x, axis=0).min() > 10
    assert not played(env, road, [Action.IDLE])[1].failure.any()


@on_both
def test_types_do_not_show_but_the_sensors_errors_do(env):
    normal = {f"mix.{name}": 0 for name in TYPES[1:]}
    exact = seen(env, begun(env, normal))
    np.testing.assert_array_equal(seen(env, begun(env)), exact)
    noisy = seen(env, begun(env, {"sensors.position_noise": 2}))
    assert 200 * (noisy - exact)[exact[:, 1, 0] > 0, 1, 1].std() == pytest.approx(2, rel=0.15)
    blind = seen(env, begun(env, {"sensors.dropout": 1}))
    np.testing.assert_array_equal(blind[:, 0], exact[:, 0])
    assert not blind[:, 1:].any()


def test_the_ramp_shows_its_end_and_the_cars_behind():
    rows = seen(MERGE, with_one_car(MERGE, -40, 6, -140, 22))[0]
    np.testing.assert_allclose(rows[:2], [[1, -0.2, 0.5, 6 / 80, 0], [1, -0.5, -0.5, 0.2, 0]])
    assert not rows[2:].any()


def test_the_timid_make_room_and_the_aggressive_close_the_gap():
    roads, _ = played(MERGE, with_one_car(MERGE, -50, 12, -95, 21), [Action.IDLE])
    normal, timid, aggressive, inattentive = roads.own.cars.speed[0, -1, :4]
    assert [normal, timid, inattentive] == pytest.approx([21, 19.5, 21], abs=0.01)
    assert 22 < aggressive < 23


def test_only_an_inattentive_driver_hits_a_slow_car_that_pulls_out_well_ahead():
    road = with_one_car(MERGE, -50, 6, -102, 21)
    _, outcomes = played(MERGE, road, [Action.LEFT] + [Action.IDLE] * 7)
    assert [TYPES[i] for i in np.flatnonzero(outcomes.failure[-1, :4])] == ["inattentive"]


def test_the_ramp_ends_in_a_barrier_and_cannot_be_rejoined():
    road = with_one_car(MERGE, -50, 21, -3000, 21)
    roads, outcomes = played(MERGE, road, [Action.IDLE] * 3)
    assert outcomes.failure[:, 0].tolist() == [False, False, True]
    assert roads.cars.x[-1, 0, 0] == -2.5
    roads, outcomes = played(MERGE, road, [Action.LEFT] + [Action.RIGHT] * 4)
    assert not outcomes.failure.any()
    assert roads.cars.y[-1, 0, 0] == pytest.approx(0, abs=0.01)


def test_a_car_shows_just_when_the_line_to_its_front_misses_the_building():
    random = np.random.default_rng(0)
    eye, up, setback = (random.uniform(*ends, COUNT) for ends in [(-20, 0), (5, 60), (5, 12)])
    road = with_one_car(CROSSING, eye, 3, -up, 12)
    road.conditions["setback"][:] = setback
    share = np.linspace(0, 1, 5001)[:, None]
    hidden = ((eye * (1 - share) < -setback) & ((up - 2.5) * share > setback)).any(axis=0)
    rows = seen(CROSSING, road)
    np.testing.assert_array_equal(rows[:, 1, 0], ~hidden)
    np.testing.assert_array_equal(80 * rows[:, 0, 2] > up - 2.5, ~hidden)
    assert not rows[hidden, 1:].any()
    expected = np.stack([-eye / 200, up / 80, 0 * up - 3 / 80, 0 * up - 12 / 80], axis=1)
    np.testing.assert_allclose(rows[~hidden, 1, 1:], expected[~hidden], atol=1e-5)
    assert 0.2 < hidden.mean() < 0.8


def test_the_autopilot_slows_for_the_crossing_whether_or_not_a_car_is_hidden():
    def speeds(x):
        road = with_one_car(CROSSING, -22, 12, x, 12)
        return played(CROSSING, road, [Action.IDLE], autopilot_from=0)[0].cars.speed

    np.testing.assert_array_equal(speeds(-28), speeds(-3000))
    assert speeds(-28).max() < 11


def test_rushing_hits_just_the_cars_that_are_at_the_crossing_with_the_ego_car():
    lag = np.linspace(-15, 15, COUNT)
    road = with_one_car(CROSSING, -24, 12, -24 - lag, 12)
    crashed = played(CROSSING, road, [Action.IDLE] * 4)[1].failure[-1]
    assert crashed[np.abs(lag) < 6.5].all()
    assert not crashed[np.abs(lag) > 9.5].any()


def test_no_collision_is_missed_between_coarse_physics_steps():
    ego = other = Cars(*np.array(car(-6, 0, 30), "f4")[:, None, None])
    crossing = Motion(*np.array([0, 6, 30, 0, -1], "f4")[:, None, None])
    ego, other = jit(collide_with_ego)(ego, other, crossing, 0.5)
    assert ego.struck == other.struck == 1
    assert ego.crashed == other.crashed == 0


def test_video_is_smooth_and_draws_hidden_cars_faintly():
    def pixels(picture, colour):
        return np.all(picture == colour, axis=-1).sum()

    road = jax.tree.map(lambda x: x[..., :1], with_one_car(CROSSING, -16, 12, -24, 12))
    frames = jax.device_get(jit(lambda: CROSSING.during(road, jnp.ones(1, int), KEY, 20))())
    np.testing.assert_allclose(np.diff(frames.own.cars.x[:, -1, 0]), 0.6, atol=0.01)
    np.testing.assert_allclose(np.diff(frames.cars.x[:, 0, 0]), 0.6, atol=0.01)
    first, last = (CROSSING.render(jax.tree.map(lambda x, i=i: x[i], frames)) for i in (0, -1))
    assert pixels(first, [0x8A, 0xB4, 0xE8]) == 0
    assert pixels(last, [0x8A, 0xB4, 0xE8]) > 400
    empty = CROSSING.render(with_one_car(CROSSING, -16, 12, -3000, 12))
    assert (first != empty).any(axis=-1).sum() > 500


@on_both
def test_one_changed_share_or_habit_keeps_the_roads_others(env):
    changed = type(env)(mix={"timid": 0.1}, drivers={"acceleration": 2})
    assert changed.mix == env.mix.replace(timid=0.1)
    assert changed.drivers.time_headway == env.drivers.time_headway == 1
    assert type(env)(mix=Mix()).mix == Mix()


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (Merge, {"lanes": 3}, "lanes"),
        (Merge, {"ramp_length": 5}, "ramp_length"),
        (Merge, {"mix": {"aggressive": 0.9}}, "mix.timid.*over 1"),
        (Merge, {"mix": {"timmid": 0.1}}, "mix.timmid.*'timid'"),
        (Intersection, {"setback": 1}, "setback"),
        (Intersection, {"min_traffic_speed": 20}, "above max_traffic_speed"),
    ],
)
def test_impossible_roads_are_refused_by_name(kind, settings, message):
    with pytest.raises(InputError, match=message):
        kind(**settings)


@on_both
def test_every_setting_is_documented(env):
    page = Path(__file__).parents[2] / "docs" / "roads.md"
    assert set(type(env).model_fields) <= set(re.findall(r"\w+", page.read_text(encoding="utf-8")))
