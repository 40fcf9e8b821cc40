"""`tailwise game`, in a process of its own."""

import json
import subprocess
import sys

import numpy as np

PENNIES = {"prior": [[1]], "rewards": [[[[[1, -1], [-1, 1]]]], [[[[-1, 1], [1, -1]]]]]}


def run(*arguments):
    command = [sys.executable, "-m", "tailwise", "game", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_json_holds_the_policies_values_and_exploitability():
    found = json.loads(run("merging", "--risk", "cvar:0.1", "--risk", "mean", "--json").stdout)
    np.testing.assert_allclose(found["policies"][1], [[0, 1], [1, 0], [1, 0]], atol=1e-4)
    np.testing.assert_allclose(found["values"], [-4, -0.6], atol=1e-4)
    assert found["exploitability"] < 1e-4
    assert (found["status"], found["exact"]) == ("converged", True)


def test_the_report_tells_of_a_cycle_and_keeps_names_as_text(tmp_path):
    names = {"players": ["[bold]even", "[/odd]"]}
    (tmp_path / "pennies.json").write_text(json.dumps(PENNIES | {"names": names}))
    shown = run(tmp_path / "pennies.json", "--method", "best-response").stdout
    assert "best-response cycled" in shown
    assert "[bold]even's utility" in shown


def test_small_utilities_are_shown_beside_a_large_penalty(tmp_path):
    (tmp_path / "game.json").write_text('{"prior": [1], "rewards": [[[0.25, 0, -1e6]]]}')
    assert ["0", "1", "0.25"] in map(str.split, run(tmp_path / "game.json").stdout.splitlines())


def test_bad_input_exits_with_a_message(tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps(PENNIES | {"prior": [[0.9]]}))
    finished = run(tmp_path / "bad.json")
    assert finished.returncode == 2
    assert finished.stderr.endswith("prior totals 0.9. Make its probabilities total 1.\n")
