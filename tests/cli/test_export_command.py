"""`tailwise export`, and the pretrained drivers on the command line."""

import json
import os
import sys

import onnxruntime
import pytest

from tailwise import cli


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs it in this process, which has already imported JAX."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["tailwise", *arguments.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_a_listed_driver_is_exported_into_a_new_folder(command):
    assert "pretrained:highway-fast" in json.loads(command("list --json")[1])["pretrained"]
    status, out, _ = command("export pretrained:highway-fast --out models/driver.onnx --json")
    assert (status, json.loads(out)) == (0, {"path": "models/driver.onnx"})
    session = onnxruntime.InferenceSession("models/driver.onnx")
    assert [x.name for x in session.get_outputs()] == ["action", "disagreement"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export pretrained:autobahn --out a.onnx", "Choose from: pretrained:"),
        ("export pretrained:highway-fast --out a.json", "must end in .onnx"),
        ("export missing --out new/a.onnx", "not a run folder"),
        ("train --resume pretrained:highway-fast", "cannot be resumed"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, command, tmp_path):
    status, out, error = command(arguments)
    assert (status, out) == (2, "")
    assert message in error
    assert not list(tmp_path.iterdir())
