import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import compare_decisions
from staging import KEY, car, driven, placed

import tailwise
from tailwise import Highway, HighwayFast
from tailwise.compiled import jit
from tailwise.driving.collisions import collide
from tailwise.driving.road import Action


@pytest.mark.parametrize(
    ("env", "oracle", "config", "decisions"),
    [
        (HighwayFast(), "highway-fast-v0", None, 400),
        (
            Highway(cars=12, density=2),
            "highway-v0",
            {"vehicles_count": 12, "vehicles_density": 2},
            100,
        ),
        (
            HighwayFast(
                lanes=2,
                cars=5,
                observed_cars=8,
                decision_rate=5,
                physics_rate=10,
                rewards={"collision": -3, "speed": 1},
            ),
            "highway-fast-v0",
            {
                "lanes_count": 2,
                "vehicles_count": 5,
                "observation": {"type": "Kinematics", "vehicles_count": 8},
                "policy_frequency": 5,
                "simulation_frequency": 10,
                "collision_reward": -3,
                "high_speed_reward": 1,
            },
            400,
        ),
    ],
    ids=["fast", "dense", "other-settings"],
)
def test_decisions_match_highway_env(env, oracle, config, decisions):
    agree, crashed = compare_decisions(env, oracle, decisions, seed=0, config=config)
    assert agree.mean() >= 0.99
    assert crashed.any()


def test_starts_match_highway_env():
    import gymnasium
    from scipy import stats

    oracle, env = gymnasium.make("highway_env:highway-fast-v0"), HighwayFast()
    theirs = np.array([oracle.reset(seed=seed)[0] for seed in range(300)])
    ours = np.asarray(jit(lambda: env.observe(env.reset(KEY, 3000)))())
    for row, column in np.ndindex(5, 5):
        samples = (x[:, row, column].round(5) for x in (ours, theirs))
        assert stats.ks_2samp(*samples).pvalue > 1e-3


def test_the_clock_counts_whole_steps():
    env = HighwayFast(cars=0, duration=20, decision_rate=5)
    _, outcomes = driven(env, env.reset(KEY, 1), [Action.IDLE] * 100)
    assert np.flatnonzero(outcomes.truncated).tolist() == [99]


@pytest.mark.parametrize(
    "env", [HighwayFast(), Highway(lanes=12, min_traffic_speed=0, density=0.1)]
)
def test_nobody_touches_at_the_start_of_the_densest_traffic(env):
    env = env.replace(density=env.max_density)
    cars = jit(
        lambda: collide(env.reset(KEY, 2000).cars, 1 / env.physics_rate, among_traffic=True)
    )()
    assert np.diff(cars.x, axis=0).min() > 5
    assert not cars.struck.any()


def test_no_collision_is_missed_at_a_coarse_physics_rate():
    env = HighwayFast(lanes=1, physics_rate=2)
    cars = [car(0, 0, 40, ego=1), car(30, 0, 0, crashed=1)]  # the ego car lands at 20 and at 40
    _, outcomes = driven(env, placed(env, *cars), [Action.IDLE])
    assert outcomes.failure.all()


def test_traffic_collides_only_where_that_is_on():
    cars = [car(0, 0, 25, ego=1), car(100, 2, 20), car(101, 1, 20), car(103, 2, 20)]
    assert placed(Highway(), *cars).cars.crashed.ravel().tolist() == [0, 1, 0, 1]
    assert not placed(HighwayFast(), *cars).cars.crashed.any()


def test_braking_is_bounded_at_no_desired_speed_and_at_no_gap():
    env = HighwayFast(lanes=1, decision_rate=5)
    cars = [car(-500, 0, 25, ego=1), car(0, 0, 20), car(0, 0, 20), car(500, 0, 20, desired_speed=0)]
    roads, _ = driven(env, placed(env, *cars), [Action.IDLE])
    assert sorted(roads.cars.speed.ravel()) == pytest.approx([18.8, 18.8, 20, 25], abs=0.01)


def test_traffic_goes_around_a_stalled_car():
    env = Highway(lanes=2)
    cars = [car(-900, 0, 20, ego=1), car(0, 1, 22), car(150, 1, 0, crashed=1)]
    roads, _ = driven(env, placed(env, *cars), [Action.IDLE] * 15)
    assert roads.cars.crashed[-1].ravel().tolist() == [0, 1, 0]
    assert roads.cars.speed[-1, -1] > 20


def test_the_autopilot_stops_where_the_actions_cannot():
    env = HighwayFast(lanes=1)
    road = placed(env, car(0, 0, 25, ego=1), car(150, 0, 0, crashed=1))
    road = jax.tree.map(lambda x: jnp.repeat(x, 2, axis=-1), road)
    _, outcomes = driven(env, road, [Action.SLOWER] * 25, autopilot=jnp.array([True, False]))
    assert outcomes.failure[-1].tolist() == [False, True]
    assert outcomes.measures["speed"][-1, 0] == pytest.approx(0, abs=0.1)


def test_the_order_of_storage_does_not_show():
    env = HighwayFast()
    cars = [car(0, 1, 25, ego=1), car(8, 0, 21), car(8, 2, 22), car(-8, 0, 23), car(60, 1, 24)]
    seen = env.observe(placed(env, *cars))
    np.testing.assert_array_equal(env.observe(placed(env, *cars[::-1])), seen)
    np.testing.assert_allclose(seen[0, 4], [1, 60 / 200, 0, -1 / 80, 0])


def test_each_episode_of_a_batch_can_have_its_own_conditions():
    env, dense = HighwayFast(), HighwayFast(density=2, drivers={"time_headway": 0.5})
    mixed = jax.tree.map(lambda *two: jnp.concatenate(two), env.conditions(1), dense.conditions(1))
    starts = [env.reset(KEY, 2, mixed), env.reset(KEY, 2), dense.reset(KEY, 2)]
    starts = jax.tree.map(lambda *three: jnp.concatenate(three, axis=-1), *starts)
    x = driven(env, starts, [Action.SLOWER] * 3)[0].cars.x
    np.testing.assert_allclose(x[..., :2], x[..., [2, 5]], atol=1e-3)
    assert np.abs(x[..., 1] - x[..., 3]).max() > 100


@pytest.mark.parametrize(
    ("policy", "crashes", "mean_return"),
    [
        ("brake", (0.002, 0.036), 20.9),
        ("idle", (0.897, 0.969), 11.7),
        ("random", (0.903, 0.973), 9.1),
    ],
)
def test_fixed_policies_score_as_they_do_in_highway_env(policy, crashes, mean_return):
    """The intervals and means are from 200 episodes of highway-env 1.12."""
    scored = tailwise.evaluate(policy, "highway-fast")
    assert crashes[0] <= scored.failure_rate <= crashes[1]
    assert scored.mean_return == pytest.approx(mean_return, abs=1.0)


def test_the_autopilot_swerves_where_it_cannot_stop_and_hands_back_a_fitting_target():
    """From 30 m/s it needs 75 m. MOBIL alone would not pull in so near the car that it passed."""
    env = HighwayFast(lanes=2)
    cars = [car(0, 0, 30, ego=1), car(50, 0, 0, crashed=1), car(-7, 1, 20), car(90, 1, 12)]
    roads, outcomes = driven(env, placed(env, *cars), [Action.FASTER] * 3, autopilot=True)
    assert not outcomes.failure.any()
    ego = roads.cars.ego > 0
    assert roads.cars.y[ego].max() > 3.5
    nearest = np.clip(5 * np.round(roads.cars.speed[ego] / 5), 20, 30)
    np.testing.assert_array_equal(roads.cars.desired_speed[ego], nearest)
    assert (nearest != 25).any()


def test_the_moments_within_a_decision_join_it_to_the_next():
    env, action = HighwayFast(cars=6, density=2), jnp.array([Action.LEFT, Action.FASTER])

    @jit
    def film():
        road = env.reset(KEY, 2)
        return road, env.during(road, action, KEY, 25), env.advance(road, action, KEY)[0]

    def places(road):
        along = road.cars.x + road.origin[..., None, :] + 1j * road.cars.y
        return np.take_along_axis(along, road.cars.number.argsort(axis=-2), axis=-2)

    before, moments, after = map(places, jax.device_get(film()))
    np.testing.assert_allclose(moments[0], before)
    speeds = 25 * np.abs(np.diff([*moments, after], axis=0))
    assert 15 < speeds.min() < speeds.max() < 30.1
