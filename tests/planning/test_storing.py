import errno
import pathlib

import numpy as np
import pytest
from small_mdps import as_sparse, from_rows, random_arrays

from tailwise import InputError, planning

MDP = as_sparse(*random_arrays(2))


@pytest.mark.parametrize("risk", ["mean", "entropic:1", "cvar:0.2"])
@pytest.mark.parametrize("horizon", [None, 5])
def test_a_loaded_policy_plays_the_same_episodes(tmp_path, risk, horizon):
    policy = planning.best_policy(MDP, 0.7, horizon, start=1, risk=risk).policy
    planning.save_policy(policy, tmp_path / "policy.json")
    loaded = planning.load_policy(tmp_path / "policy.json")
    np.testing.assert_array_equal(*(planning.simulate(MDP, each, 500) for each in (policy, loaded)))
    with pytest.raises(InputError, match="other states or actions"):
        planning.simulate(from_rows((0, 0, 0, 1, 0)), loaded, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "later version"),
        ('"lengths": [', '"lengths": [99, ', "does not add up"),
        ('"policy": {"0": "', '"policy": {"0": "x', "edited"),
        ("}\n}", "", "damaged"),
    ],
)
def test_a_damaged_policy_is_refused(tmp_path, old, new, message):
    path = tmp_path / "policy.json"
    planning.save_policy(planning.best_policy(MDP, 0.7).policy, path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        planning.load_policy(path)


def test_a_full_disk_leaves_the_earlier_policy(tmp_path, monkeypatch):
    def fills_up(path, text, **_):
        path.write_bytes(text[:10].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "policy.json"
    planning.save_policy(planning.best_policy(MDP, 0.7).policy, path)
    monkeypatch.setattr(pathlib.Path, "write_text", fills_up)
    with pytest.raises(InputError, match="No space"):
        planning.save_policy(planning.best_policy(MDP, 0.5).policy, path)
    assert (planning.load_policy(path).discount, list(tmp_path.iterdir())) == (0.7, [path])
