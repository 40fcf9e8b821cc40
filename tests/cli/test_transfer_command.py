import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from tailwise import InputError, planning
from tailwise.cli import app
from tailwise.transfer import read_steps

ODD = "[b]$x^$.csv"
"""A name that Rich would take for markup, and Matplotlib for maths."""
LOG = "state,action,reward,next_state\n"
TRACKS = "a.csv --source a.csv --source b.csv --state x --action u --episode lap"


def model(crash):
    rows = f"in,go,out,{1 - crash},10\nin,go,crash,{crash},-20\nin,wait,in,1,0\n"
    return "state,action,next_state,probability,reward\n" + rows


def log(crashes, rows=100):
    return LOG + "in,go,-20,crash\n" * crashes + "in,go,10,out\n" * (rows - crashes)


def track(gain):
    random, x, rows = np.random.default_rng(0), 0, "lap,x,u,reward\n"
    for step, u in enumerate(random.normal(size=80)):
        x = x if step % 20 else 5 * u
        rows += f"{step // 20},{x},{u},{-(x**2) - u**2}\n"
        x += gain * u
    return rows


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ended = "in,go,10,,1\n" * 80 + "in,wait,0,in,0\n"
    files = {
        "dry.csv": model(0.1),
        "dry.json": model(0.1),
        "safe.csv": model(0),
        ODD: model(0.5),
        "log.csv": log(20),
        "icy.csv": log(90),
        "odd.csv": log(20) + "in,wait,10,out\n",
        "ended.csv": LOG.replace("\n", ",terminated\n") + ended,
        "typo.csv": log(20).replace("crash", "crsh"),
        "other.csv": model(0.5).replace("wait", "hold"),
        "more.csv": model(0.5) + "out,go,out,1,0\n",
        "a.csv": track(1),
        "b.csv": track(3),
        "c.csv": track(1).replace("x,u", "y,u"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def run(line):
        shown = CliRunner().invoke(app, ["transfer", *line.split()], catch_exceptions=False).stdout
        return json.loads(shown) if "--json" in line else shown

    return run


def test_weights_come_in_the_order_given_and_the_policy_fits_the_sources(run):
    answer = run(f"log.csv --source {ODD} --source dry.csv --json --out p.json --plot w.png")
    assert answer["weights"] == pytest.approx([0.25, 0.75], abs=1e-5)
    assert (answer["realisable"], answer["policy"]) == (True, {"in": "go"})
    solved = planning.attained(planning.read_mdp("dry.csv"), planning.load_policy("p.json"))
    assert solved.value == pytest.approx(7)


def test_a_log_outside_the_hull_gets_its_own_policy_unless_told_otherwise(run):
    answer = run("icy.csv --source dry.csv --source log.csv --json")
    assert (answer["realisable"], answer["policy"]) == (False, {"in": "wait"})
    answer = run("icy.csv --source dry.csv --source log.csv --assume source --json")
    assert (answer["weights"], answer["policy"]) == ([0, 1], {"in": "go"})


def test_an_impossible_transition_is_reported_and_left_out(run):
    answer = run(f"odd.csv --source dry.csv --source {ODD} --json")
    assert answer["weights"] == pytest.approx([0.75, 0.25], abs=1e-5)
    assert answer["impossible"] == [
        {"state": "in", "action": "wait", "next_state": "out", "times": 1}
    ]
    assert not answer["realisable"]
    shown = run(f"odd.csv --source dry.csv --source {ODD}")
    assert ODD in shown
    assert "in, wait to out" in shown


def test_a_terminated_step_may_be_any_of_the_terminal_states(run):
    answer = run("ended.csv --source dry.csv --json")
    assert (answer["realisable"], answer["impossible"]) == (True, [])


def test_trajectories_give_gains_by_column(run):
    answer = run(f"{TRACKS} --discount 0.999999 --json")
    assert answer["weights"] == pytest.approx([1, 0], abs=1e-6)
    assert (answer["realisable"], answer["transitions"]) == (True, 76)
    assert answer["policy"]["u"]["gains"]["x"] == pytest.approx((1 - 5**0.5) / 2, abs=1e-4)
    assert "× x" in run(TRACKS)


def test_interleaved_episodes_are_kept_apart(tmp_path):
    (tmp_path / "two.csv").write_text("car,x\na,1\nb,10\na,2\nb,20\n")
    steps = read_steps(tmp_path / "two.csv", ["x"], episode="car")
    assert np.hstack([steps.state, steps.reached]).tolist() == [[1, 2], [10, 20]]


def test_a_column_called_episode_need_not_be_named(tmp_path):
    (tmp_path / "two.csv").write_text("Episode,x\n1,1\n1,2\n2,10\n2,20\n")
    assert read_steps(tmp_path / "two.csv", ["x"]).reached.tolist() == [[2], [20]]


def test_an_outcome_listed_with_probability_0_is_impossible(run):
    answer = run("log.csv --source safe.csv --json")
    assert [each["times"] for each in answer["impossible"]] == [20]


def test_states_in_which_no_log_acts_are_listed(run):
    assert sorted(run("log.csv --source icy.csv --json")["no_action"]) == ["crash", "out"]
    assert "No action logged" in run("log.csv --source icy.csv")
    assert run("log.csv --source dry.csv --json")["no_action"] == []


def test_a_bound_that_says_nothing_is_left_to_the_json(run):
    assert run("log.csv --source dry.csv --json")["bound"] > 1000
    assert "loses at most" not in " ".join(run("log.csv --source dry.csv").split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("typo.csv --source dry.csv", "typo.csv has the state 'crsh'.* Did you mean 'crash'"),
        ("log.csv --source dry.csv --source other.csv", "other.csv has the action 'hold'"),
        ("log.csv --source dry.csv --source more.csv", "more.csv has action 'go' in state 'out'"),
        ("dry.csv --source log.csv", "dry.csv is a model"),
        ("log.csv --source dry.csv --out log.csv", "is the input"),
        ("log.csv --source dry.json --out dry.json", "is the input"),
        ("a.csv --source b.csv", "For a trajectory log, name its columns with --state"),
        ("log.csv --source dry.csv --assume hul", "Did you mean 'hull'"),
        (f"{TRACKS} --source c.csv", "c.csv has no column 'x'"),
        (f"{TRACKS} --state u", "'u' is named twice"),
        ("a.csv --source b.csv --action u", "give --state"),
        ("a.csv --source b.csv --state x --episode u", "has no transition"),
        ("a.csv --source b.csv --state x --out p.json", "no policy to save"),
    ],
)
def test_what_does_not_match_is_refused_by_name(run, line, message):
    with pytest.raises(InputError, match=message):
        run(line)


def test_the_command_does_not_import_jax():
    code = "import sys, tailwise.api.transferring, tailwise.reports.transfer_tables"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'jax' not in sys.modules"], check=True)
