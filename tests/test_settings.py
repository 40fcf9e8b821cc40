import pytest

from tailwise import Categorical, HighwayFast, InputError, Quantiles, Sentinel
from tailwise.risk import CVaR, Distortion


def test_a_nested_change_keeps_the_rest():
    changed = Sentinel.paper().replace({"head.atoms": 11, "risk": "cvar:0.1"}, members=2)
    assert (changed.head, changed.risk) == (Categorical(11, support=(0, 40)), CVaR(0.1))
    assert (changed.members, changed.discount) == (2, 0.99)


@pytest.mark.parametrize(
    "changes", [{"head": "quantile"}, {"head.kind": "quantile"}, {"head": Quantiles()}]
)
def test_naming_another_kind_swaps_the_part(changes):
    assert Sentinel.paper().replace(changes).head == Quantiles()


@pytest.mark.parametrize(
    "settings",
    [
        Sentinel.paper(),
        Sentinel(head=Quantiles(8), risk=Distortion(lambda t: t**0.5)),
        HighwayFast().replace({"drivers.time_headway": 1.0}),
    ],
)
def test_settings_survive_json(settings):
    assert type(settings)(**settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        (HighwayFast(), {"lanse": 2}, "setting lanse: .* Did you mean 'lanes'"),
        (HighwayFast(), {"drivers.headway": 2}, "drivers.headway: .* 'time_headway'"),
        (HighwayFast(), {"lanes": 2.5}, "setting lanes: .* got 2.5"),
        (HighwayFast(), {"cars": 10**6}, "setting cars: .* 2000"),
        (HighwayFast(), {"density": float("nan")}, "setting density"),
        (HighwayFast(), {"density": 9}, "setting density: .* at most 3.51"),
        (HighwayFast(), {"decision_rate": 2}, "physics_rate: 5 is not a multiple"),
        (HighwayFast(), {"min_traffic_speed": 29}, "min_traffic_speed"),
        (HighwayFast(), {"drivers.min_exponent": 5}, "drivers.min_exponent"),
        (Sentinel(), {"risk": "cvar:25"}, "setting risk: level must be in"),
        (Sentinel(), {"head": "quantiles"}, "setting head: .* Did you mean 'quantile'"),
        (Sentinel(), {"head": {"kind": "quantile", "atoms": 0}}, "setting head.atoms"),
        (Sentinel(), {"head.support": [3, 1]}, "setting head.support"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, changes, message):
    with pytest.raises(InputError, match=message):
        settings.replace(changes)


@pytest.mark.parametrize("order", [1, -1])
def test_a_kind_and_its_settings_combine_in_either_order(order):
    changes = dict([("head", "quantile"), ("head.atoms", 8)][::order])
    assert Sentinel().replace(changes).head == Quantiles(8)
