import importlib.resources

import jax
import numpy as np
import pytest
from staging import KEY, driven

from tailwise import HighwayFast, InputError
from tailwise.api.environments import native_environment
from tailwise.compiled import jit
from tailwise.driving.road import Action

VAN = {"name": "van", "lane": 0, "ahead": 60, "speed": 20}


def of_car(roads, number, field):
    """One car's values, with the axes (time, episode)."""
    return np.sum((roads.cars.number == number) * getattr(roads.cars, field), axis=1)


@pytest.mark.parametrize("name", ["stalled-car", "cut-in", "hard-brake"])
def test_idm_survives_the_shipped_scenarios_and_idling_does_not(name):
    env = native_environment(f"highway-{name}")
    file = importlib.resources.files("tailwise.driving") / "scenarios" / f"{name}.toml"
    assert native_environment(str(file)).model_dump() == env.model_dump()
    assert env.spaces == HighwayFast().spaces

    road, autopilot = jit(lambda: env.reset(KEY, 600))(), np.arange(600) < 500
    dx, dy = (np.abs(x[:, None] - x) + 99 * np.eye(22)[..., None] for x in road.cars[:2])
    assert ((dx > 10) | (dy > 3)).all()
    crashed = driven(env, road, [Action.IDLE] * 30, autopilot=autopilot)[1].failure
    assert crashed[-1, autopilot].mean() <= 0.01
    assert crashed[9, ~autopilot].mean() > 0.9


def test_events_happen_when_they_are_due_and_once():
    cars = [VAN, {"name": "truck", "lane": 2, "ahead": [300, 400], "speed": 24}]
    events = [
        {"car": "van", "within": 32.5, "lane": "ego"},
        {"car": "truck", "after": 2, "speed": 0},
        {"car": "truck", "after": 8, "speed": 10},
    ]
    env = HighwayFast(cars=0, scenario={"ego_lane": 1, "cars": cars, "events": events})
    roads, _ = driven(env, jit(lambda: env.reset(KEY, 50))(), [Action.IDLE] * 10)

    assert 50 < np.ptp(of_car(roads, 2, "x")[0]) <= 100
    # The ego car gains 5 m a second on the van, and the truck brakes at 6 m/s².
    np.testing.assert_array_equal(of_car(roads, 1, "target_lane")[:, 0], [0] * 5 + [1] * 5)
    truck = of_car(roads, 2, "speed")[:, 0]
    np.testing.assert_allclose(truck[:8], [24, 24, 18, 12, 6, 0, 0, 0], atol=0.02)
    assert truck[9] > 5
    assert not np.ptp(of_car(roads, 2, "y"))


def test_traffic_queues_behind_a_stalled_car_without_reversing():
    stalled = {"name": "stalled", "lane": 0, "ahead": 250, "speed": 0}
    env = HighwayFast(lanes=1, cars=4, scenario={"cars": [stalled]})
    roads, _ = driven(env, jit(lambda: env.reset(KEY, 20))(), [Action.IDLE] * 30, autopilot=True)
    assert roads.cars.speed.min() > -1e-5
    assert np.abs(of_car(roads, 5, "speed")).max() < 1e-5
    np.testing.assert_array_equal(roads.cars.number[0], roads.cars.number[-1])


def test_an_empty_scenario_is_the_road_itself():
    starts = [HighwayFast(scenario=s).reset(KEY, 2).cars for s in (None, {})]
    jax.tree.map(np.testing.assert_array_equal, *starts)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"cars": [VAN | {"lane": 3}]}, "scenario.cars: 'van' is in lane 3, but lanes are 0 to 2"),
        ({"ego_lane": -1}, "scenario.ego_lane"),
        ({"cars": [VAN | {"ahead": [-9, 9]}]}, "'van' and the ego car could overlap"),
        ({"cars": [VAN, VAN | {"name": "bus", "ahead": 64}]}, "'van' and 'bus' could overlap"),
        ({"cars": [VAN, VAN | {"name": "bus", "lane": "ego"}]}, "'van' and 'bus' could overlap"),
        ({"cars": [VAN, VAN | {"lane": 1}]}, "two are named 'van'"),
        ({"cars": [VAN | {"ahead": [60, 50]}]}, "scenario.cars.ahead: .* lower end first"),
        ({"cars": [VAN | {"speed": "20 km/h"}]}, "scenario.cars.speed: it must be a number"),
        ({"cars": [VAN], "events": [{"car": "vna", "lane": 1}]}, "Did you mean 'van'"),
        ({"cars": [VAN], "events": [{"car": "van", "lane": 7}]}, "'van' steers for lane 7"),
        ({"cars": [VAN], "events": [{"car": "van", "after": 3}]}, "does nothing"),
        ({"cars": [VAN], "events": [{"car": "van", "after": 30, "lane": 1}]}, "lasts 30 s"),
        ({"cars": [VAN, {"name": "bus", "lane": 1}]}, "cars.ahead: .* number 2, 'bus'"),
        ({"cars": [VAN | {"lane": "left"}]}, 'scenario.cars.lane: .* or "ego"'),
        ({"cars": VAN}, "in double brackets"),
        ("cut-in", "scenario: .* --env highway-cut-in"),
        ({"cars": [VAN], "event": []}, "Did you mean 'events'"),
    ],
)
def test_an_impossible_scenario_is_refused_by_name(scenario, message):
    with pytest.raises(InputError, match=message):
        HighwayFast(scenario=scenario)


def test_changing_one_key_of_a_shipped_scenario_keeps_its_cars():
    changed = native_environment("highway-stalled-car", {"scenario.ego_lane": 0}).scenario
    assert (changed.ego_lane, [car.name for car in changed.cars]) == (0, ["stalled"])


def test_cars_may_start_side_by_side_in_different_lanes():
    assert HighwayFast(scenario={"ego_lane": 1, "cars": [VAN | {"ahead": 0}]}).scenario.cars


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('road = "hihgway"', "my.toml: there is no road 'hihgway'. Did you mean 'highway'"),
        ("[scenario]\nego_lane = 5", "my.toml: setting scenario.ego_lane"),
        ('env = "merge"', "my.toml .* Pass it with --config"),
        ("", "my.toml is empty"),
        ("[scenario", "my.toml is not valid TOML"),
    ],
)
def test_a_fault_in_a_scenario_file_names_the_file(tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        native_environment(tmp_path / "my.toml")
