import numpy as np
import pytest
from planning import covers

import tailwise
from tailwise import InputError, planning
from tailwise.beliefs import plans


def log_of(*rows, states=2, actions=2):
    """From (state, action, reward, next state)."""
    columns = map(np.array, zip(*rows, strict=True))
    return planning.Log(*columns, planning.Labels.numbered(states, actions))


def test_the_interval_covers_the_truth_nine_times_in_ten(monkeypatch):
    monkeypatch.setattr(plans, "PLANNING_DRAWS", (50, 50))
    monkeypatch.setattr(plans, "JUDGING_DRAWS", (300, 300))
    assert 0.85 <= np.mean([covers(seed, rows=100) for seed in range(300)]) <= 0.95


def test_caution_prefers_the_well_known_action():
    log = log_of(*[(0, 0, pay, 0) for pay in (0.0, 2.0) * 200], (0, 1, 1.6, 0), states=1)
    assert tailwise.plan(log, 0.5, epistemic_risk="mean").policy.act(0) == "1"
    cautious = tailwise.plan(log, 0.5)
    assert cautious.policy.act(0) == "0"
    assert cautious.cautious_value < cautious.value == pytest.approx(2, abs=0.01)


@pytest.mark.filterwarnings("ignore:the policy leads")
def test_an_untried_action_is_listed_and_never_chosen():
    found = tailwise.plan(log_of((0, 1, -100.0, 2), *[(1, 0, 5.0, 1)] * 10, states=3), 0.9)
    assert found.policy.first_actions() == {"0": "1", "1": "0"}
    assert (found.thin, found.untried, found.no_action) == (["0"], {"0": ["0"], "1": ["1"]}, ["2"])


@pytest.mark.parametrize(("horizon", "steps"), [(None, 2), (2, 1.5)])
def test_the_prior_follows_the_rewards_unit_and_origin(horizon, steps):
    log = log_of((0, 0, 1.0, 1), (1, 0, 3.0, 0), (0, 1, 2.0, 0), (1, 1, -1.0, 1))
    plain = tailwise.plan(log, 0.5, horizon)
    moved = tailwise.plan(log._replace(reward=1000 * log.reward + 1e6), 0.5, horizon)
    assert moved.interval == pytest.approx(1000 * np.array(plain.interval) + steps * 1e6, abs=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1}, "needs a horizon"),
        ({"discount": 0.9, "start": 1}, "no action is logged in state '1'"),
        ({"discount": 0.9, "confidence": 90}, "confidence must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        tailwise.plan(log_of((0, 0, 1.0, 1)), **settings)


def test_a_log_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit is 500,000"):
        tailwise.plan(log_of((0, 0, 1.0, 1), states=1000, actions=1000), 0.9)


@pytest.mark.parametrize(("horizon", "chance"), [(None, 0.5 / (1 - 0.45)), (2, 0.5 + 0.45 * 0.5)])
def test_a_policy_drawn_to_where_a_log_of_costs_stops_says_so(horizon, chance):
    log = log_of(*[(0, 0, -1.0, 0), (0, 1, -0.5, 1), (0, 1, -0.5, 0)] * 50)
    with pytest.warns(UserWarning, match="looks free"):
        found = tailwise.plan(log, 0.9, horizon, epistemic_risk="mean")
    assert found.policy.act(0) == "1"
    assert found.no_action_chance == pytest.approx(chance)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("pay", "has_end"), [(1.0, False), (-1.0, True)])
def test_a_true_end_or_an_avoided_state_raises_no_alarm(pay, has_end):
    log = log_of(*[(0, 0, pay, 0), (0, 1, pay, 1)] * 50)._replace(has_end=has_end)
    assert tailwise.plan(log, 0.9).no_action_chance == 0


def test_a_log_of_measurements_is_pointed_out(monkeypatch):
    monkeypatch.setattr(plans, "PLANNING_DRAWS", (32, 32))
    monkeypatch.setattr(plans, "JUDGING_DRAWS", (32, 32))
    rows = [(state, action, action + 0.0, state + 1) for state in range(200) for action in (0, 1)]
    with pytest.warns(UserWarning, match="200 of the 200 states.*group them into ranges"):
        found = tailwise.plan(log_of(*rows, states=201), 0.9, epistemic_risk="mean")
    assert found.policy.actions[0, :200].mean() > 0.95


@pytest.mark.parametrize("seed", [3, 4])
def test_a_gain_at_the_start_is_not_drowned_by_many_other_states(seed, monkeypatch):
    """Each state of a corridor offers a thinly logged gamble. Going on pays 10 for sure."""
    monkeypatch.setattr(plans, "JUDGING_DRAWS", (1, 1))
    length, end, random = 8, 2008, np.random.default_rng(0)
    on = [(at, 0, 0, at + 1) for at in range(length - 1)] + [(length - 1, 0, 10, end)]
    gambles = [
        (at, 1, x + (length - at) / 2, end) for at in range(length) for x in (-40, 65, -20, 45)
    ]
    others = [(at, 0, 20 * random.normal(), end) for at in 10 * [*range(length, end)]]
    log = log_of(*2000 * on, *gambles, *others, states=end + 1)
    assert not tailwise.plan(log, 0.99, seed=seed).policy.actions[0, :length].any()
