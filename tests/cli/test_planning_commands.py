import json
import os

import pytest
from typer.testing import CliRunner

from tailwise import InputError, planning
from tailwise.cli import app

ODD = "[/b] $\\x$"
"""A label that Rich would take for markup, and Matplotlib for maths."""
MDP = f"""state,action,next_state,probability,reward
{ODD},{ODD},home,1,1
{ODD},dash,home,0.9,3
{ODD},dash,home,0.1,-7
"""
MODELS = "model," + "".join(
    f"{name},{row}\n".removeprefix("header,")
    for name, rows in (("header", slice(1)), ("wet", slice(1, 4)), ("dry", slice(1, 4)))
    for row in MDP.splitlines()[rows]
)
LOG = (
    "state,action,reward,next_state,terminated\n" + f"{ODD},go,1,{ODD},0\n{ODD},go,3,home,1\n" * 500
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"mdp.csv": MDP, "models.csv": MODELS, "log.csv": LOG}.items():
        (tmp_path / name).write_text(text)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_solve_answers_in_the_files_own_labels(run):
    answer = json.loads(run("solve mdp.csv --discount 1 --risk cvar:0.2 --json --out a/p.json"))
    assert (answer["value"], answer["mean"], answer["policy"]) == (1, 1, {ODD: ODD})
    assert answer["neutral"] == pytest.approx({"value": -2, "mean": 2})
    policy = planning.load_policy("a/p.json")
    assert (policy.act(ODD), policy.act("home")) == (ODD, None)


def test_plan_answers_with_an_interval(run):
    answer = json.loads(run("plan log.csv --discount 0.5 --json"))
    assert answer["interval"][0] < 2 / 0.75 < answer["interval"][1] < 2.8
    assert (answer["policy"], answer["no_action"]) == ({ODD: "go"}, [])


def test_plan_says_when_its_policy_leads_to_where_the_log_stops(run, tmp_path):
    (tmp_path / "cut.csv").write_text("state,action,reward,next_state\na,go,1,b\nb,go,2,c\n")
    assert "chance of 50%" in " ".join(run("plan cut.csv --discount 0.5").split())
    assert "chance" not in run("plan log.csv --discount 0.5")


@pytest.mark.parametrize(
    "line",
    ["solve mdp.csv --risk cvar:0.2", "solve models.csv --risk worst", "plan log.csv"],
)
def test_labels_stay_text_in_tables_and_plots(run, line, tmp_path):
    assert run(f"{line} --discount 0.5 --plot plot.svg").count(ODD) >= 2
    assert ODD in (tmp_path / "plot.svg").read_text()


def test_a_stationary_policy_is_drawn_without_steps(run, tmp_path):
    run("solve mdp.csv --discount 0.5 --plot plot.svg")
    drawn = (tmp_path / "plot.svg").read_text()
    assert ("the same at every step" in drawn, "<!-- step -->" in drawn) == (True, False)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--out ./mdp.csv", "is the input"),
        ("--out policy.csv", "policy.json"),
        ("--out .", "is a folder"),
        ("--plot plot.xyz", "must end in"),
    ],
)
def test_a_bad_destination_is_refused_and_nothing_is_lost(run, option, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(f"solve mdp.csv --discount 0.9 {option}")
    assert (tmp_path / "mdp.csv").read_text() == MDP


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_by_the_policy(run, tmp_path):
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="device or a pipe"):
        run("solve mdp.csv --discount 0.9 --out pipe")
    assert (tmp_path / "pipe").is_fifo()
