"""The commands, each in a process of its own, as users run them."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

COMMAND = [sys.executable, "-m", "tailwise"]
SETTINGS = """
steps = 400_000
risk = "mean"
seed = 7

[env]
name = "highway-fast"
cars = 4

[agent]
members = 2
updates = 1
replay_size = 20_000
"""


def run(*arguments, cwd=None):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)


def answer(*arguments, cwd=None):
    finished = run(*arguments, "--json", cwd=cwd)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def test_a_killed_run_resumes_to_the_same_checkpoint(tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    options = ["train", "--config", "settings.toml", "--set", "agent.discount=0.8", "--seed", "3"]
    whole = answer(*options, cwd=tmp_path)
    record = json.loads((tmp_path / whole["path"] / "run.json").read_text())
    assert (record["seed"], record["env"]["settings"]["cars"]) == (3, 4)
    assert {"risk": "mean", "discount": 0.8}.items() <= record["agent"]["settings"].items()

    saving_often = (
        "from tailwise.runs import training; training.CHECKPOINT_SECONDS = 0.2\n"
        "from tailwise.cli import main; main()"
    )
    broken = tmp_path / "runs" / "highway-fast-2"
    with subprocess.Popen([sys.executable, "-c", saving_often, *options], cwd=tmp_path) as process:
        while process.poll() is None and not (broken / "checkpoint.safetensors").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        process.kill()
    resumed = answer("train", "--resume", broken)
    assert 0 == whole["resumed_from"] < resumed["resumed_from"] < resumed["steps"]
    for key in ("steps", "training_failures", "mean_reward", "evaluation"):
        assert resumed[key] == whole[key]
    checkpoints = (run / "checkpoint.safetensors" for run in (broken, tmp_path / whole["path"]))
    np.testing.assert_equal(*map(load_file, checkpoints))


def test_evaluate_in_a_new_process_repeats_the_closing_evaluation(driver):
    assert answer("evaluate", driver.path) == driver.evaluation.summary()
    denser = answer("evaluate", driver.path, "--set", "env.density=2")
    assert denser["failure_rate"] > 2 * driver.evaluation.failure_rate
    assert f"{driver.evaluation.mean_return:.1f} [" in run("evaluate", driver.path).stdout


def test_risk_of_a_column(tmp_path):
    (table := tmp_path / "returns.csv").write_text("Seed;Return;n\n1;-10;1\n2;0;9\n")
    found = answer("risk", table, "--column", "return", "--risk", "cvar:0.2", "--weights", "n")
    assert (found["value"], found["count"]) == (pytest.approx(-5), 2)
    assert answer("risk", table, "--column", "return", "--risk", "worst")["interval"] == [None, -10]
    assert (
        "mean of return: -5\n" in run("risk", table, "--column", "return", "--risk", "mean").stdout
    )


def test_list():
    assert {"highway", "highway-fast"} <= set(answer("list")["environments"])


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "train" in shown.stdout
    assert "typer" in imported
    assert not imported & {"jax", "scipy", "matplotlib", "pydantic", "duckdb", "numpy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "name an environment"),
        ("train highway-fast --risk cvar:25", "For the worst 5%, pass 0.05"),
        ("train highway-fast --set env.lanse=2", "env.lanse: there is no such setting"),
        ("train highway-fast --set lanes=2", "env.lanes"),
        ("train highway-fast --set env.lanes", "Write KEY=VALUE"),
        ("train highway-fast --config missing.toml", "cannot read missing.toml"),
        ("train --resume . --steps 5", "the run's own settings"),
        ("train --resume .", "not a run folder"),
        ("evaluate idle --env highway --episodes 0", "episodes must be"),
        ("risk missing.csv --column r", "cannot read missing.csv"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(arguments, message, tmp_path):
    finished = run(*arguments.split(), cwd=tmp_path)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr
    assert "Traceback" not in finished.stderr
    assert not list(tmp_path.iterdir())
