"""The drivers that come with the package, and the script that packs them."""

import functools
import runpy
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tailwise
from tailwise import InputError
from tailwise.api import pretrained
from tailwise.api.loading import folder_of
from tailwise.api.matches import Match, Played
from tailwise.runs.checkpoints import load_tree
from tailwise.runs.evaluation import Episodes

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "scripts" / "pretrain.py")
pack = SCRIPT["pack"]


@pytest.fixture
def slim(packed, tmp_path, monkeypatch):
    """A copy of the packed run, which stands in for the shipped drivers."""
    monkeypatch.setattr(pretrained, "FOLDER", shutil.copytree(packed, tmp_path / "pretrained"))
    return pretrained.FOLDER / "highway-fast"


@pytest.fixture(scope="module")
def packed(driver, tmp_path_factory):
    pack(driver.path, into := tmp_path_factory.mktemp("packed"))
    return into


def test_a_slim_run_decides_explains_and_explores_as_the_whole_one_does(driver, slim):
    policy = tailwise.load("pretrained:highway-fast")
    assert policy.threshold == driver.policy.threshold > 0
    seen = np.random.default_rng(0).uniform(size=(8, 5, 5))
    np.testing.assert_equal(policy.assess(seen), driver.policy.assess(seen))
    np.testing.assert_equal(policy.explain(seen), driver.policy.explain(seen))
    assert set(policy.predict(seen, deterministic=False)[0]) <= set(range(5))


def test_a_slim_run_has_one_copy_of_the_weights_and_no_path(driver, slim):
    files = {file.name: file.read_bytes() for file in slim.iterdir()}
    whole = {"run.json", "evaluation.json", "metrics.csv", "fallback.json"}
    assert files.keys() - {"stress.json"} == whole | {"checkpoint.safetensors"}
    weights = sum(x.nbytes for x in jax.tree.leaves(driver.policy.model.critic.weights))
    assert weights < len(files["checkpoint.safetensors"]) < weights + 5000
    assert not any(str(driver.path.parent).encode() in content for content in files.values())


def test_the_script_keeps_what_it_trains_and_ships_no_stale_evaluation(tmp_path, monkeypatch):
    briefly = functools.partial(tailwise.train, agent="ucb", steps=400, episodes=64)
    monkeypatch.setattr(tailwise, "train", briefly)
    monkeypatch.setattr("sys.argv", ["pretrain.py", "bandit", "--into", "drivers"])
    monkeypatch.chdir(tmp_path)
    SCRIPT["main"]()
    assert tailwise.load("drivers/bandit").predict(0) == tailwise.load("runs/bandit-1").predict(0)
    Path("runs/bandit-1/evaluation.json").write_text('{"steps": 200}')
    with pytest.raises(InputError, match="has not finished"):
        pack("runs/bandit-1", Path("drivers"))
    assert Path("drivers/bandit/checkpoint.safetensors").exists()


def test_a_slim_checkpoint_that_lacks_an_array_is_refused(slim):
    arrays = load_file(slim / "checkpoint.safetensors")
    _, metadata = load_tree(slim / "checkpoint.safetensors", {})
    del arrays["model.critic.weights.output.bias"]
    save_file(arrays, slim / "checkpoint.safetensors", metadata)
    with pytest.raises(InputError, match=r"damaged.*output\.bias"):
        tailwise.load(slim)


def test_resuming_is_refused_by_name_or_by_path_and_writes_nothing(slim):
    before = sorted(slim.iterdir())
    for run in ("pretrained:highway-fast", Path("pretrained:highway-fast"), slim):
        with pytest.raises(InputError, match=r"cannot be resumed.*tailwise train highway-fast"):
            tailwise.resume(run)
    assert sorted(slim.iterdir()) == before


def test_a_stress_test_is_not_saved_in_the_package(tmp_path, monkeypatch):
    def play(_, count, *__, **___):  # real episodes would take long, and change nothing here
        return Played(Episodes(*np.ones((4, count))), None, None)

    monkeypatch.setattr(Match, "play", play)
    monkeypatch.setattr(pretrained, "FOLDER", shutil.copytree(pretrained.FOLDER, tmp_path / "copy"))
    slim = pretrained.FOLDER / "highway-fast"
    (slim / "stress.json").unlink(missing_ok=True)
    found = tailwise.stress("pretrained:highway-fast", search_episodes=512, episodes=256)
    assert found.path is None
    assert not (slim / "stress.json").exists()


@pytest.mark.parametrize("name", ["highway-slow", "", "../pretrained/highway-fast"])
def test_an_unknown_name_lists_the_drivers(name, slim):
    with pytest.raises(InputError, match=r"Choose from: pretrained:highway-fast\.$"):
        tailwise.evaluate(f"pretrained:{name}")


@pytest.mark.parametrize("name", pretrained.names())
def test_a_shipped_driver_rarely_crashes(name):
    assert name == f"pretrained:{folder_of(name).record().env.name}"
    assert tailwise.evaluate(name, episodes=256, seed=11).failure_rate < 0.05


def test_the_shipped_drivers_are_small():
    assert "pretrained:highway-fast" in pretrained.names()
    assert sum(file.stat().st_size for file in pretrained.FOLDER.glob("*/*")) < 3_000_000
