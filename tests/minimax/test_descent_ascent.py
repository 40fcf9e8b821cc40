import numpy as np
import pytest
from model_sets import ragged

from tailwise import InputError, minimax
from tailwise.minimax import histories, sampled
from tailwise.minimax.dirichlet import UnknownTransitions
from tailwise.studies.instances import random_models
from tailwise.studies.minimax_bayes import exact_regrets


def test_the_papers_figure_4_is_met_within_its_margin():
    found = minimax.minimax_policy(minimax.Problem.of(random_models(567, 2), 5), "descent-ascent")
    assert found.interval.high < 0.12309 + 0.005
    assert found.prior[0] == pytest.approx(0.2944, abs=0.03)


def test_a_tree_that_does_not_fit_gives_honest_estimates_and_a_saved_policy(monkeypatch, tmp_path):
    problem = minimax.Problem.of(ragged(5), 4, 0.8)
    truth = minimax.minimax_policy(problem).regret
    monkeypatch.setattr(histories, "MOST_CELLS", 1000)
    monkeypatch.setattr(sampled, "STEPS_TO_EVALUATE", 400_000)
    with pytest.warns(UserWarning, match="too large.* of its 4 steps fit.*estimates"):
        found = minimax.minimax_policy(problem, rounds=300)
    minimax.save_policy(found.policy, tmp_path / "policy.json")
    regrets = exact_regrets(minimax.load_policy(tmp_path / "policy.json"))
    assert (abs(regrets - found.regrets) < 4 * found.errors).all()
    assert 0 < found.lower_bound < truth <= regrets.max() < 1.1 * truth
    assert (found.summary()["estimated"], found.summary()["uniform_regret"]) == (True, None)


@pytest.fixture(scope="module")
def task():
    """Being in the second state pays 1, and the policy must find which action leads there."""
    return UnknownTransitions([[0, 0], [1, 1]], horizon=20)


def test_the_beta_prior_gets_harder_and_the_policy_learns_to_count(task, tmp_path):
    found, untrained = task.solve(rounds=300), task.best_response(rounds=1)
    assert found.regret.interval.low > task.regret(found.policy, 1).interval.high
    assert found.regret.value < 0.6 * task.regret(untrained, found.concentration).value
    assert found.gap >= 0

    minimax.save_policy(found.policy, tmp_path / "policy.json")
    policy = minimax.load_policy(tmp_path / "policy.json")
    for good in "01":
        episode, state, earned = policy.begin(0, seed=0), 0, 0
        while (action := episode.act()) is not None:
            episode.observe(state, int(action == good))
            earned, state = earned + state, int(action == good)
        assert earned >= 13


def test_the_estimate_covers_the_regret_of_random_actions(task):
    # Action 1 always leads to the state that pays, and action 0 never, so each of 19 choices
    # loses 1 half of the time.
    policy, sure = task.best_response(rounds=1), np.array([[1e6, 1e-6], [1e-6, 1e6]])
    policy.weights["output"] = 0 * policy.weights["output"]
    assert task.regret(policy, sure, models=32).value == pytest.approx(9.5, abs=0.02)
    # Under uniform priors one step before the end, it loses half of E|p - q|, which is 1/3.
    short = UnknownTransitions([[0, 0], [1, 1]], horizon=20, discount=1e-3)
    low, high = short.regret(policy, 1, models=2000).interval
    assert low < 1e-3 / 6 < high


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda task: UnknownTransitions([1, 2], 5), r"axes \(state, action\)"),
        (lambda task: UnknownTransitions([[1, 2], [3]], 5), "rewards must be"),
        (lambda task: UnknownTransitions([[np.nan]], 5), "finite"),
        (lambda task: UnknownTransitions(np.ones((99, 9)), 999), "Shorten the horizon"),
        (lambda task: task.solve(np.ones(3)), r"shape \(2, 2, 2\)"),
        (lambda task: task.solve(0), "above 0"),
        (lambda task: task.regret("policy"), "made for other"),
    ],
)
def test_bad_input_is_refused_by_name(task, call, message):
    with pytest.raises(InputError, match=message):
        call(task)
