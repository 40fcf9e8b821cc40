import json

import pytest
from model_sets import doors

from tailwise import InputError, minimax, planning


@pytest.fixture
def policy(tmp_path):
    return minimax.bayes_optimal(minimax.Problem.of(doors(tmp_path), 6), [0.7, 0.3])[0]


@pytest.mark.parametrize(("heard", "door"), [(-1, "left"), (-1.01, "right")])
def test_an_episode_listens_and_then_opens_the_door_it_heard(policy, heard, door):
    episode = policy.begin()
    while episode.act() == "listen":
        episode.observe(heard, "hall")
    assert episode.act() == door
    episode.observe(10, "out")
    assert episode.act() is None


def test_a_step_that_no_model_allows_is_said_and_the_episode_goes_on(policy):
    episode = policy.begin()
    episode.act()
    with pytest.warns(UserWarning, match="pays 7 and leads to 'hall' after 'listen'"):
        episode.observe(7, "hall")
    while episode.act() == "listen":
        episode.observe(-1.01, "hall")
    assert episode.act() == "right"


def test_misuse_of_an_episode_is_refused_and_leaves_it_intact(policy):
    with pytest.raises(InputError, match="made to start in state 'hall'"):
        policy.begin("out")
    episode = policy.begin("hall")
    with pytest.raises(InputError, match="Call act first"):
        episode.observe(-1, "hall")
    episode.act()
    for reward, state in [("hall", -1), (float("nan"), "hall"), (-1, "hal")]:
        with pytest.raises(InputError, match=r"finite reward|Did you mean 'hall'"):
            episode.observe(reward, state)
    episode.observe(-1, "hall")


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("graph", "weights", [0.5]),
        ("graph", "roots", [1_000]),
        ("graph", "roots", [-1]),
        ("graph", "actions", [0]),
        ("graph", "follows", []),
        ("outcomes", "probability", [0.5] * 8),
        ("labels", "states", []),
    ],
)
def test_a_damaged_file_is_refused_on_loading(policy, tmp_path, part, key, value):
    minimax.save_policy(policy, file := tmp_path / "policy.json")
    stored = json.loads(file.read_text())
    stored[part][key] = value
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"policy\.json is damaged"):
        minimax.load_policy(file)


def test_other_files_are_named_for_what_they_are(policy, tmp_path):
    file = tmp_path / "other.json"
    with pytest.raises(InputError, match="cannot read"):
        minimax.load_policy(file)
    planning.save_policy(planning.best_policy(policy.problem.mdp, 0.9).policy, file)
    with pytest.raises(InputError, match=r"Use tailwise\.planning\.load_policy"):
        minimax.load_policy(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "later version"),
        ('{"format": "1"}', "format must be a whole number"),
        ('{"format": 1}', "has no key 'kind'"),
        pytest.param("[" * 100_000, "is damaged", id="deeply nested"),
    ],
)
def test_the_refusal_of_a_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "policy.json").write_text(text)
    with pytest.raises(InputError, match=message):
        minimax.load_policy(tmp_path / "policy.json")
