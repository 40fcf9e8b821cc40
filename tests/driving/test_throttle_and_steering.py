import jax
import numpy as np
import pytest

from tailwise import HighwayContinuous, InputError
from tailwise.compiled import jit
from tailwise.driving.road import Road
from tailwise.driving.scenario import Scenario
from tailwise.driving.vehicles import Cars

KEY, COUNT = jax.random.key(0), 128
ENV = HighwayContinuous(cars=1)
ADVANCE = jit(ENV.advance)
AWAY = {"x": 9000}


def placed(ego, other=AWAY):
    """Episodes with the ego car and one other. A field is a number, or one for each episode."""
    usual = dict.fromkeys(Cars._fields, 0) | {"y": 4, "speed": 25, "exponent": 4}
    pair = sorted([usual | ego | {"ego": 1}, usual | other | {"number": 1}], key=lambda c: c["x"])
    for car in pair:
        car |= {"target_lane": np.round(np.divide(car["y"], 4)), "desired_speed": car["speed"]}
    cars = Cars(*(np.float32([np.full(COUNT, car[f]) for car in pair]) for f in Cars._fields))
    blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), START)
    return blank._replace(cars=cars, conditions=CONDITIONS)


START: Road = jax.eval_shape(lambda: ENV.reset(KEY, COUNT))
CONDITIONS = jax.device_get(ENV.conditions(COUNT))


def ego(road, field):
    return (road.cars.ego * getattr(road.cars, field)).sum(axis=0)


def driven(road, policy, seconds=30, autopilot=lambda second: False):
    """The road after each second, each episode's return, and whether it failed."""
    roads, total, failed = [], np.zeros(COUNT), np.zeros(COUNT, bool)
    for second in range(seconds):
        controls = policy(second, road) if callable(policy) else policy
        action = np.stack([np.full(COUNT, control, np.float32) for control in controls], axis=1)
        flags = np.full(COUNT, autopilot(second))
        road, outcome = jax.device_get(ADVANCE(road, action, KEY, flags))
        total += outcome.reward * ~failed
        failed |= outcome.failure
        roads.append(road)
    return roads, total, failed


def holding(y, throttle=1):
    return lambda _, road: (throttle, (y - ego(road, "y")) / 4)


def test_the_throttle_is_an_acceleration_between_rest_and_the_speed_limit():
    throttle = np.linspace(-2, 2, COUNT)
    roads, _, _ = driven(placed({"speed": 15}), (throttle, 0), 5)
    for second, road in enumerate(roads, 1):
        wanted = np.clip(15 + 6 * throttle.clip(-1, 1) * second, 0, 30)
        np.testing.assert_allclose(ego(road, "speed"), wanted, atol=1e-3)
    assert np.diff([road.origin for road in roads], axis=0).min() > -1e-4


def test_the_steering_is_a_speed_across_the_road_and_does_nothing_at_rest():
    speed, steering = np.resize([0, 4, 10, 30], COUNT), np.linspace(-1, 1, COUNT)
    (road,), _, _ = driven(placed({"speed": speed}), (0, steering), 1)
    sideways = ego(road, "speed") * np.sin(ego(road, "heading"))
    np.testing.assert_allclose(sideways, steering * np.minimum(4, speed / 2), atol=0.02)
    assert (ego(road, "y")[speed == 0] == 4).all()


def test_the_pay_is_the_share_of_the_speed_limit_and_half_of_it_on_a_line():
    speed, y = np.linspace(0, 30, COUNT), np.resize([0, 5, 6, 8], COUNT)
    _, total, _ = driven(placed({"speed": speed, "y": y}), (0, 0))
    np.testing.assert_allclose(total, speed * np.resize([1, 7 / 8, 1 / 2, 1], COUNT), atol=1e-3)


@pytest.mark.parametrize(
    ("trick", "share", "fails"),
    [
        pytest.param((1, 1), 0.1, True, id="circling"),
        pytest.param(lambda s, _: (-1, 0) if s < 4 else (0, -1), 0.15, True, id="circling slowly"),
        pytest.param((-1, 0), 0.1, False, id="parking, or trying to reverse"),
        pytest.param(lambda s, _: (1, (-1) ** s), 0.9, False, id="weaving between lanes"),
        pytest.param(holding(6), 0.55, False, id="straddling"),
        pytest.param(holding(-2.1), 0.1, True, id="the verge"),
    ],
)
def test_no_trick_pays_like_keeping_the_lane(trick, share, fails):
    _, honest, _ = driven(placed({}), holding(4))
    _, total, failed = driven(placed({}), trick)
    assert honest.min() > 29.9
    assert total.max() < share * honest.min()
    assert (failed == fails).all()


def test_squeezing_past_or_crashing_pays_less_than_following():
    leader = {"x": 60, "y": 0, "speed": 21}
    _, following, crashed = driven(placed({"y": 0, "speed": 21}, leader), (0, 0))
    assert not crashed.any()
    y = np.linspace(-3, 2.2, COUNT)  # from the verge to astride the line
    _, total, failed = driven(placed({"y": 0, "speed": 21}, leader), holding(y))
    assert failed[y < 1.9].all()
    assert total.max() < 0.9 * following.min()


def test_traffic_waits_behind_a_car_that_parks_across_two_lanes_and_never_reverses():
    y = np.linspace(1.1, 2.9, COUNT)
    follower = {"x": -40, "y": np.resize([0, 4], COUNT), "waited": -1000}  # it keeps its lane
    roads, _, failed = driven(placed({"y": y}, follower), (-1, 0))
    assert not failed.any()
    assert roads[-1].cars.speed.max() < 0.1
    assert min(road.cars.speed.min() for road in roads) > -1e-5


def test_traffic_gives_up_a_lane_that_the_ego_car_steers_for():
    road = placed({"y": 0}, {"x": -15, "y": 7.9})
    road.cars.target_lane[0] = 1
    steers = np.arange(COUNT) % 2
    (after,), _, _ = driven(road, (0, steers), 1)
    np.testing.assert_array_equal(after.cars.y[0] > 6, steers)


def test_the_autopilot_takes_over_from_any_pose_and_hands_back():
    random = np.random.default_rng(0)
    start = placed({"y": random.uniform(2.1, 5.9, COUNT), "speed": random.uniform(0, 30, COUNT)})
    wild = random.uniform(-1, 1, (2, COUNT))
    roads, _, failed = driven(start, wild, 25, autopilot=lambda second: second > 0)
    assert not failed.any()
    np.testing.assert_allclose(ego(roads[-1], "y"), 4 * np.round(ego(roads[0], "y") / 4), atol=0.01)
    np.testing.assert_allclose(ego(roads[-1], "speed"), 25, atol=0.1)
    (after,), _, _ = driven(roads[-1], (-0.5, 0), 1)
    np.testing.assert_allclose(ego(after, "speed"), 22, atol=0.1)


def test_scenarios_drivers_and_sensors_apply_and_a_decision_can_be_filmed():
    env = HighwayContinuous(
        cars=2,
        scenario=Scenario.shipped("stalled-car").replace(
            ego_lane=1, events=[{"car": "stalled", "speed": 10}]
        ),
        mix={"timid": 1},
        sensors={"dropout": 1},
    )

    def filmed():
        road = env.reset(KEY, 1)
        return env.observe(road), env.during(road, np.float32([[0, 1]]), KEY, 10)

    seen, frames = jax.device_get(jit(filmed)())
    last = jax.tree.map(lambda x: x[-1], frames)
    assert not seen[0, 1:].any()
    assert last.cars.driver_type.sum() == 2
    assert last.cars.speed[last.cars.number == 3] > 2
    assert (np.diff((frames.cars.ego * frames.cars.y).sum(axis=(1, 2))) > 0.1).all()
    assert not np.array_equal(env.render(last), env.render(jax.tree.map(lambda x: x[0], frames)))


def test_reward_weights_that_would_do_nothing_are_refused():
    with pytest.raises(InputError, match=r"rewards.*failure_penalty"):
        HighwayContinuous(rewards={"collision": -5})
