import json

import pytest
from model_sets import DOORS, least_regret
from typer.testing import CliRunner

from tailwise import InputError, minimax, planning, solve_minimax
from tailwise.cli import app

ODD = "[/b] $\\x$"
"""A label that Rich would take for markup, and Matplotlib for maths."""
MODELS = DOORS.replace("\nleft,", f"\n{ODD},")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doors.csv").write_text(MODELS)
    command = ["minimax", "doors.csv", "--horizon", "4"]
    return lambda line: (
        CliRunner().invoke(app, command + line.split(), catch_exceptions=False).stdout
    )


def test_it_answers_in_the_files_own_labels_and_saves_the_policy(run):
    answer = json.loads(run("--discount 0.9 --start hall --json --out a/policy.json"))
    truth = least_regret(planning.read_mdp("doors.csv"), 4, 0.9)
    assert answer["regrets"] == pytest.approx({ODD: truth, "right": truth})
    assert (answer["regret"], answer["gap"]) == pytest.approx((truth, 0), abs=1e-5)
    assert answer["prior"][ODD] + answer["prior"]["right"] == pytest.approx(1)
    assert not answer["estimated"]
    assert minimax.load_policy("a/policy.json").begin(seed=0).act() == "listen"


def test_labels_stay_text_in_the_table_and_the_plot(run, tmp_path):
    assert ODD in run("--plot plot.svg")
    assert ODD in (tmp_path / "plot.svg").read_text()


def test_the_input_is_never_written_over(run, tmp_path):
    with pytest.raises(InputError, match="is the input"):
        run("--out doors.csv")
    assert (tmp_path / "doors.csv").read_text() == MODELS


def test_weights_are_said_to_have_no_effect(run):
    mdp = planning.read_mdp("doors.csv")
    with pytest.warns(UserWarning, match="weights have no effect"):
        found = solve_minimax(planning.weighted(mdp, [1, 0]), 4)
    assert found.summary() == solve_minimax(mdp, 4).summary()


def test_a_hundred_public_models(public_data):
    file = public_data / "riverswim-models" / "riverswim.csv"
    found = solve_minimax(file, horizon=10, start=15)
    assert not found.estimated
    assert found.gap < 1e-4 < found.regret < found.uniform_regrets.max()
