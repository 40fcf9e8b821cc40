import itertools

import numpy as np
import pytest
from model_sets import doors, least_regret, played, ragged

from tailwise import InputError, minimax, planning
from tailwise.minimax import Problem, histories
from tailwise.minimax.exact import double_oracle, narrow
from tailwise.studies.instances import random_models

EXACT = ["double-oracle", "cutting-planes"]


@pytest.mark.parametrize("method", EXACT)
def test_the_papers_figure_4(method):
    problem = Problem.of(random_models(567, 2), horizon=5)
    found = minimax.minimax_policy(problem, method)
    assert problem.optimal == pytest.approx([1.514483, 0.893769], abs=1e-6)
    assert found.regrets == pytest.approx([0.12309] * 2, abs=5e-6)
    assert found.prior[0] == pytest.approx(0.2944, abs=5e-5)
    assert found.gap < 1e-6
    # The best response to the worst prior is not the minimax policy.
    assert minimax.bayes_optimal(problem, found.prior)[1].max() > found.regret + 1e-4


@pytest.mark.parametrize("method", EXACT)
def test_sixteen_models_close_their_gap(method):
    found = minimax.minimax_policy(Problem.of(random_models(0, 16), 4, 0.9), method)
    assert found.gap < 1e-6
    assert found.regret < 0.9 * found.uniform_regrets.max()


@pytest.mark.parametrize("seed", range(8))
def test_both_bounds_match_one_program_over_every_history(seed):
    mdp, prior = ragged(seed), np.random.default_rng(seed).dirichlet(np.ones(3))
    problem = Problem.of(mdp, 4, 0.8)
    found = minimax.minimax_policy(problem, EXACT[seed % 2])
    truth = pytest.approx(least_regret(mdp, 4, 0.8), rel=2e-6, abs=1e-7)
    assert found.regret == truth
    assert found.lower_bound == truth
    least = prior @ minimax.bayes_optimal(problem, prior)[1]
    assert least == pytest.approx(least_regret(mdp, 4, 0.8, prior), abs=1e-7)


def test_with_one_step_the_mixture_is_a_matrix_games():
    # The left door loses 100 if wrong, and the right one 40.
    mdp = planning.from_arrays(np.ones((2, 1, 2, 1)), [[[10, -30]], [[-90, 10]]])
    found = minimax.minimax_policy(Problem.of(mdp, 1))
    assert found.regret == pytest.approx(100 * 40 / 140)
    assert found.prior == pytest.approx([100 / 140, 40 / 140], abs=1e-5)
    assert sorted(found.policy.weights) == pytest.approx([40 / 140, 100 / 140])


def test_rewards_are_part_of_the_history(tmp_path):
    problem = Problem.of(doors(tmp_path), 2)

    def heed(history, state):
        return {(): "listen", (("hall", "listen", -1.0),): "left"}.get(history, "right")

    by_hand = [1.0015 + 0.15 * 40, 1.0085 + 0.15 * 100]
    assert problem.regrets(heed) == pytest.approx(by_hand)
    assert problem.bayesian_regret(heed, {"left": 3, "right": 1}) == pytest.approx(
        0.75 * by_hand[0] + 0.25 * by_hand[1]
    )
    assert minimax.bayes_optimal(problem, [0.6, 0.4])[1] == pytest.approx(by_hand)


@pytest.mark.parametrize(
    ("one", "other", "regret"), [(0.3, 0.1 + 0.2, 5), (0, 0.1 + 0.2 - 0.3, 5), (0, 1e-6, 0)]
)
def test_rounding_noise_in_a_reward_does_not_reveal_the_model(one, other, regret):
    # Wait, or leave by one of two doors. Only the reward of waiting can tell which door pays.
    transitions = [[[[1, 0], [0, 1], [0, 1]], np.zeros((3, 2))]] * 2
    rewards = [[[one, 10, 0], [0] * 3], [[other, 0, 10], [0] * 3]]
    found = minimax.minimax_policy(Problem.of(planning.from_arrays(transitions, rewards), 2))
    assert found.regret == pytest.approx(regret)


def test_a_rule_that_ignores_the_history_agrees_with_policy_evaluation():
    mdp, shares = ragged(1), np.array([[0.3, 0.7, 0], [0, 0.5, 0.5], [0, 0, 0]])
    problem = Problem.of(mdp, 3, 0.9)
    regrets = problem.regrets(lambda _, state: dict(enumerate(shares[int(state)])))
    values = planning.evaluate_policy(mdp, shares, 0.9, 3)[:, 0]
    assert regrets == pytest.approx(problem.optimal - values)
    with pytest.raises(InputError, match=r"in state '0'.*It gave 2"):
        problem.regrets(lambda *_: 2)


def test_histories_with_the_same_evidence_merge(tmp_path):
    tree = histories.Tree.of(Problem.of(doors(tmp_path), 200))
    assert tree.whole
    assert [len(layer.state) for layer in tree.layers] == list(range(1, 201))


def test_a_cut_tree_gives_lower_bounds_that_rise_to_the_truth(monkeypatch):
    problem, lower = Problem.of(random_models(567, 2), 5), []
    for cells in (1, 600, 10_000, 10**7):
        monkeypatch.setattr(histories, "MOST_CELLS", cells)
        lower.append(
            narrow(histories.Tree.of(problem), double_oracle, problem.prior(), 1e-9, 99).lower
        )
    assert all(before < after for before, after in itertools.pairwise(lower))
    assert lower[-1] == pytest.approx(minimax.minimax_policy(problem).regret)


@pytest.mark.parametrize("scale", [1e-30, 1e90])
def test_the_units_of_reward_do_not_matter(scale):
    mdp = random_models(3, 3)
    plain, scaled = (
        minimax.minimax_policy(Problem.of(planning.from_arrays(mdp.transitions, rewards), 3))
        for rewards in (mdp.rewards, scale * mdp.rewards)
    )
    assert scaled.regret / scale == pytest.approx(plain.regret, rel=1e-5)


@pytest.mark.parametrize("method", EXACT)
def test_sets_with_nothing_to_learn_have_no_regret(method):
    one = random_models(0, 1)
    twins = planning.stack([one[0], one[0]])
    idle = planning.from_arrays(random_models(0, 2).transitions, np.zeros((5, 3)))
    for problem in [*(Problem.of(x, 50) for x in (one, twins)), Problem.of(idle, 3)]:
        found = minimax.minimax_policy(problem, method)
        assert (found.regret, found.gap) == (0, 0)
    ended = minimax.minimax_policy(Problem.of(ragged(0), 3, start=2), method)
    assert (ended.regret, ended.policy.begin().act()) == (0, None)


def test_stopping_short_is_said_and_the_bounds_still_hold():
    problem = Problem.of(random_models(0, 8), 4)
    with pytest.warns(UserWarning, match="stopped after 3 rounds"):
        short = minimax.minimax_policy(problem, rounds=3)
    assert short.lower_bound < minimax.minimax_policy(problem).regret < short.regret


def test_the_saved_mixture_earns_what_was_promised(tmp_path):
    mdp, rng = ragged(5), np.random.default_rng(0)
    problem = Problem.of(mdp, 4, 0.8)
    found = minimax.minimax_policy(problem)
    assert len(found.policy.weights) > 1
    minimax.save_policy(found.policy, tmp_path / "policy.json")
    policy = minimax.load_policy(tmp_path / "policy.json")
    returns = [played(mdp, 0, policy.begin(seed=rng), rng, 0.8) for _ in range(1500)]
    error = np.std(returns) / len(returns) ** 0.5
    assert abs(np.mean(returns) - (problem.optimal - found.regrets)[0]) < 3 * error

    def regrets_from(root):
        def rule(history, state):
            memory, states = (root, np.zeros(3)), [int(step[0]) for step in history] + [int(state)]
            for (before, action, reward), to in zip(history, states[1:], strict=True):
                memory = policy.remember(memory, int(before), int(action), reward, to)
            return policy.probabilities(memory, len(history), int(state)).argmax()

        return problem.regrets(rule)

    assert policy.weights @ list(map(regrets_from, policy.roots)) == pytest.approx(found.regrets)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mdp: Problem.of(mdp[0], 3), "needs a set of models"),
        (lambda mdp: Problem.of(mdp, None), "horizon must be"),
        (lambda mdp: Problem.of(mdp, 2.5), "horizon must be"),
        (lambda mdp: Problem.of(mdp, 3, 1.5), "discount must be"),
        (lambda mdp: Problem.of(mdp, 3, start="moon"), "no state 'moon'"),
        (lambda mdp: Problem.of(random_models(0, 1001), 3), "number of models is 1,001"),
        (lambda mdp: Problem.of(random_models(0, 100), 99_999), "Shorten the horizon"),
        (lambda mdp: minimax.bayes_optimal(Problem.of(mdp, 3), [1, -1]), "must be 2 numbers"),
        (lambda mdp: minimax.bayes_optimal(Problem.of(mdp, 3), [1, np.nan]), "must be 2 numbers"),
        (lambda mdp: minimax.bayes_optimal(Problem.of(mdp, 9)), "of its 9 steps fit"),
        (lambda mdp: minimax.minimax_policy(Problem.of(mdp, 9), EXACT[0]), "use the method"),
        (lambda mdp: minimax.minimax_policy(Problem.of(mdp, 9999)), "for descent-ascent, steps"),
        (lambda _: minimax.minimax_policy(Problem.of(random_models(0, 33), 1), EXACT[1]), "is 33"),
        (lambda mdp: minimax.minimax_policy(Problem.of(mdp, 3), "oracle"), "'double-oracle'"),
        (lambda mdp: minimax.minimax_policy(Problem.of(mdp, 3), rounds=0), "rounds must be"),
        (lambda mdp: minimax.minimax_policy(Problem.of(mdp, 3), seed=-1), "seed must be"),
    ],
)
def test_bad_input_is_refused_by_name(call, message, monkeypatch):
    monkeypatch.setattr(histories, "MOST_CELLS", 100_000)
    with pytest.raises(InputError, match=message):
        call(random_models(0, 2))
