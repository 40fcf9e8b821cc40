import copy
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tailwise import InputError, bandits
from tailwise.bandits import LiveBandit

RULES = [
    "epsilon-greedy",
    "ucb",
    "thompson",
    bandits.ThompsonSampling(risk="cvar:0.5"),
    bandits.Gittins(discount=0.5),
]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def play(bandit, pulls):
    chances, random, arms = {"a": 0.3, "é": 0.9, 7: 0.5}, np.random.default_rng(0), []
    for _ in range(pulls):
        arms.append(bandit.select())
        bandit.update(arms[-1], np.bool_(random.random() < chances[arms[-1]]))
    return arms


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("before", [0, 20])
def test_a_restored_bandit_goes_on_alike_and_finds_the_best_arm(rule, before, tmp_path):
    bandit = LiveBandit(["a", "é", 7], rule, seed=0)
    play(bandit, before)
    bandit.save(tmp_path / "bandit.json")
    twins = LiveBandit.load(tmp_path / "bandit.json"), copy.deepcopy(bandit)
    assert play(bandit, 150) == play(twins[0], 150) == play(twins[1], 150)
    assert bandit.best() == "é"
    assert {bandit.select(among=["a", 7]) for _ in range(20)} <= {"a", 7}


def test_the_report_is_of_the_rewards_given():
    bandit = LiveBandit(3, bandits.UCB(risk="cvar:0.5"))
    for arm, reward in [(0, -1), (0, np.float32(-7)), (np.int64(1), -6)]:
        bandit.update(arm, reward)
    nan = np.nan
    expected = [(2, -4, 3, -7), (1, -6, nan, -6), (0, nan, nan, nan)]
    np.testing.assert_allclose(list(bandit.explain().values()), expected)
    assert (bandit.best(), bandit.best(among=[0, 2]), bandit.select()) == (1, 0, 2)


def test_threads_lose_no_update():
    bandit = LiveBandit(1000)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: [bandit.update(0, 1.0) for _ in range(1000)], range(4)))
    assert bandit.explain()[0].pulls == 4000


@pytest.mark.parametrize(
    ("arm", "reward", "message"),
    [
        *[("red", bad, "finite number") for bad in (np.nan, -np.inf, 10**400, "1", None, [1], 1j)],
        ("red", 0.5, "0 or 1"),
        ("rad", 1, "Did you mean 'red'"),
        ("2", 1, "Choose from: 'red', 2"),
        (["red"], 1, "no arm"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(arm, reward, message):
    bandit = LiveBandit(["red", 2], "gittins")
    before = bandit.state()
    with pytest.raises(InputError, match=message):
        bandit.update(arm, reward)
    assert bandit.state() == before


@pytest.mark.parametrize("arms", [0, [], "ab", ["a", "a"], [0.5], None, 10**9, range(10**12)])
def test_bad_arms_are_refused(arms):
    with pytest.raises(InputError, match="arm"):
        LiveBandit(arms)


@pytest.mark.parametrize("among", [[], "a", 0, ["c"]])
def test_a_bad_shortlist_is_refused(among):
    with pytest.raises(InputError, match="arm"):
        LiveBandit(["a", 0]).select(among)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "later version"),
        ('"pulls": [1, 0]', '"pulls": [-1, 0]', "'pulls'"),
        ('"pulls": [1, 0]', '"pulls": [1.5, 0]', "'pulls'"),
        ('"arms": [0, 1]', '"arms": [0, 1, 2]', "'pulls'"),
        ('"mean": [3.0', '"mean": [NaN', "'mean'"),
        ('"mean": [3.0', '"mean": [9.0', "outside the rewards"),
        ('"thompson"', '"os:system"', "no bandit rule"),
        ('"scatter"', '"spread"', "has no key 'scatter'"),
        ('"random": {', '"random": [1], "was": {', "damaged"),
        ("}}", "", "damaged"),
        pytest.param('{"format"', "[" * 100_000, "damaged", id="deeply nested"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    bandit, path = LiveBandit(2), tmp_path / "bandit.json"
    bandit.update(0, 3)
    path.write_text(json.dumps(bandit.state()).replace(old, new))
    with pytest.raises(InputError, match=f"bandit.json.*{message}"):
        LiveBandit.load(path)


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 2}, "later version"), ({"settings": [1]}, "damaged")]
)
def test_a_damaged_state_is_refused(changes, message):
    with pytest.raises(InputError, match=f"the state.*{message}"):
        LiveBandit.restore(LiveBandit(2).state() | changes)
