"""Games from arrays and files, and what is refused."""

import json
import re

import numpy as np
import pytest

from tailwise import solve_game
from tailwise.errors import InputError
from tailwise.games import Game, assess, merging, read_game, solve_games
from tailwise.planning import from_arrays
from tailwise.studies.instances import random_game


def content(**changes):
    game = random_game(0, (1, 3), (2, 2), states=2)
    arrays = {key: getattr(game, key).tolist() for key in ("prior", "rewards", "transitions")}
    whole = arrays | {"start": 1, "discount": 0.5} | changes
    return {key: value for key, value in whole.items() if value is not None}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_and_rounded_thirds_total_one(tmp_path, encoding):
    path = tmp_path / "game.json"
    path.write_text(json.dumps(content(prior=[[0.3333] * 3])), encoding=encoding)
    game = read_game(path)
    assert (game.start, game.discount, game.rewards.tolist()) == (1, 0.5, content()["rewards"])
    np.testing.assert_allclose(game.prior, 1 / 3, rtol=1e-12)


@pytest.mark.parametrize("prior", [{}, {"prior": [[[1]]]}])
@pytest.mark.parametrize("states", [None, 2])
def test_a_game_with_no_hidden_types_needs_no_axes_for_them(tmp_path, prior, states):
    full = random_game(0, (1, 1, 1), (2, 3, 4), states=states)
    plain = prior | {"rewards": full.rewards[:, 0, 0, 0].tolist()}
    if full.transitions is not None:
        plain |= {"transitions": full.transitions.tolist(), "start": 0, "discount": 0.5}
    (tmp_path / "game.json").write_text(json.dumps(plain))
    game = read_game(tmp_path / "game.json")
    assert (game.prior.tolist(), game.rewards.tolist()) == ([[[1]]], full.rewards.tolist())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior": [[0.3, 0.3, 0.3]]}, "prior totals 0.9"),
        ({"prior": [[1.2, -0.2, 0]]}, "prior[0][1] is -0.2"),
        ({"prior": [[0.5, None, 0.5]]}, "prior[0][1] is missing"),
        ({"prior": [[0.5, "half", 0]]}, "prior[0][1] is 'half'"),
        ({"prior": [[0.5, 0.25], [0.25]]}, "prior[1] is a list of 1, but prior[0] is a list of 2"),
        ({"prior": [[0.5, 0.5]]}, "rewards has (1, 3) types, but prior has (1, 2)"),
        ({"prior": []}, "prior must be a list of numbers"),
        ({"prior": None}, "If players have hidden types, add a prior"),
        ({"prior": [0.5, 0.25, 0.25]}, "Give it the shape (1, 3), as in [[0.5, 0.25, 0.25]]"),
        ({"rewards": None}, "'rewards' is missing"),
        ({"rewards": content()["rewards"][:1]}, "rewards has tables for 1 players"),
        ({"transitions": None}, "If one is the state, add transitions"),
        ({"transitions": np.full((2, 2, 2, 2), 0.45).tolist()}, "transitions[0][0][0] totals 0.9"),
        ({"transitions": np.eye(2).tolist()}, "transitions has shape (2, 2)"),
        ({"start": 2}, "start, the index of the first state, must be a whole number from 0 to 1"),
        ({"discount": 1}, "discount must be at least 0 and below 1"),
        ({"discount": None}, "discount must be"),
        ({"discont": 0.9}, "Did you mean 'discount'?"),
        ({"names": {"types": [["a"], ["b"]]}}, "names.types[1] must be a list of 3"),
    ],
)
def test_a_malformed_game_is_refused_by_name(tmp_path, changes, message):
    (tmp_path / "game.json").write_text(json.dumps(content(**changes)))
    with pytest.raises(InputError, match=rf"game\.json: .*{re.escape(message)}"):
        read_game(tmp_path / "game.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "not valid JSON"), ("[1]", "is an object"), ('{"prior": 1, "prior": 2}', "2 times")],
)
def test_a_file_that_is_no_game_is_refused(tmp_path, text, message):
    (tmp_path / "game.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_game(tmp_path / "game.json")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve_game("mergin"), "Did you mean 'merging'"),
        (lambda: solve_game("absent.json"), "cannot read absent.json"),
        (lambda: solve_game("merging", method="fictitious"), "Did you mean 'fictitious-play'"),
        (lambda: solve_game("merging", ["mean"] * 3), "3 risk measures for 2 players"),
        (lambda: solve_game("merging", iterations=0), "iterations must be"),
        (lambda: solve_game("merging", tolerance=0), "tolerance must be"),
        (lambda: solve_game(Game([1], np.zeros((1, 1, 601)))), "takes at most 600"),
        (lambda: solve_games([merging(), random_game(0)]), "different shapes"),
        (lambda: assess(merging(), [[[1, 0]], [[1, 0]]]), r"policies\[1\] has shape"),
    ],
)
def test_a_bad_call_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_probabilities_may_be_rounded_as_far_as_in_an_mdp():
    sixths = [0.167] * 5 + [0.1669]
    assert from_arrays([[sixths]] * 6, np.zeros((6, 1))).states == 6
    assert Game(sixths, np.zeros((1, 6, 2))).prior.sum() == pytest.approx(1)
