import jax
import numpy as np
import pytest
from scipy import optimize
from staging import KEY, car, driven, placed

from tailwise import HighwayFast, InputError
from tailwise.compiled import jit
from tailwise.driving.drivers import TYPES
from tailwise.driving.road import Action


def test_types_are_drawn_in_their_shares_and_the_ego_car_has_none():
    env = HighwayFast(mix={"timid": 0.1, "aggressive": 0.2, "inattentive": 0.3})
    cars = jax.device_get(jit(lambda: env.reset(KEY, 2000).cars)())
    shares = np.bincount(cars.driver_type[1:].astype(int).ravel()) / 40_000
    np.testing.assert_allclose(shares, [0.4, 0.1, 0.2, 0.3], atol=0.01)
    assert not cars.driver_type[0].any()
    pace = cars.desired_speed / cars.speed
    assert pace[cars.driver_type == TYPES.index("aggressive")] == pytest.approx(1.15)


def test_each_type_settles_at_the_gap_that_its_headway_gives():
    env, headways = HighwayFast(lanes=1, mix={"timid": 0.1}), [1.5, 1.95, 0.75, 1.05]
    cars = [car(-5000, 0, 20, ego=1)]
    for kind in range(4):
        start = 3000 * kind
        cars += [car(start, 0, 20, desired_speed=25, driver_type=kind), car(start + 50, 0, 20)]
    roads, _ = driven(env, placed(env, *cars), [Action.IDLE] * 80)
    expected = [
        optimize.brentq(lambda d, t=t: 1 - 0.8**4 - ((10 + 20 * t) / d) ** 2, 1, 200)
        for t in headways
    ]
    np.testing.assert_allclose(np.diff(roads.cars.x[-1, 1:, 0])[::2], expected, rtol=0.01)


def test_sensors_err_as_stated_and_only_about_other_cars():
    exact = HighwayFast(cars=3)
    noisy = exact.replace(sensors={"position_noise": 0.2, "speed_noise": 2.0})
    blinking = exact.replace(sensors={"dropout": 0.25})
    truth, noised, thinned = jax.device_get(
        jit(lambda: [env.observe(env.reset(KEY, 4000)) for env in (exact, noisy, blinking)])()
    )
    errors = (noised - truth) * [1, 200, 12, 80, 80]
    np.testing.assert_allclose(errors[:, 1:4].std(axis=(0, 1)), [0, 0.2, 0.2, 2, 2], rtol=0.03)
    assert not errors[:, 0].any()
    assert thinned[:, 1:4, 0].mean() == pytest.approx(0.75, abs=0.015)
    np.testing.assert_array_equal(thinned[:, 0], truth[:, 0])


def test_sensor_errors_are_drawn_afresh_at_each_decision():
    env = HighwayFast(cars=1, sensors={"speed_noise": 1.0})

    @jit
    def noises():
        first = env.reset(KEY, 500)
        second, _ = env.advance(first, np.ones(500, int), jax.random.key(1))
        return [env.observe(x) - env.observe(x._replace(misreadings=None)) for x in (first, second)]

    first, second = (noise[:, 1, 3] for noise in noises())
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mix": {"timid": 0.6, "aggressive": 0.6}}, "mix.timid: .* totals 1.2"),
        ({"mix": {"agressive": 0.1}}, "Did you mean 'aggressive'"),
        ({"sensors": {"dropout": 5}}, "sensors.dropout"),
    ],
)
def test_impossible_conditions_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        HighwayFast(**settings)
