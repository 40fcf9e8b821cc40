import jax
import numpy as np
import pytest

from tailwise import InputError
from tailwise.files import replacing
from tailwise.runs.checkpoints import load_tree, save_tree


def test_awkward_arrays_come_back_equal(tmp_path):
    tree = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.int32(3)}
    save_tree(tmp_path / "a", [tree, jax.random.key(7)], {"steps": "1"})
    (loaded, key), metadata = load_tree(tmp_path / "a", [tree, jax.random.key(0)])
    np.testing.assert_equal(jax.device_get(loaded), tree)
    assert key == jax.random.key(7)
    assert metadata == {"steps": "1"}
    (tmp_path / "b").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode


def test_a_truncated_or_foreign_file_is_refused(tmp_path):
    path = tmp_path / "a"
    save_tree(path, {"x": np.zeros(100)}, {})
    for like in ({"x": np.zeros(99)}, {"y": np.zeros(100)}):
        with pytest.raises(InputError, match="does not belong"):
            load_tree(path, like)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        load_tree(path, {"x": np.zeros(100)})


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_the_disk():
        with replacing(path) as partial:
            partial.write_text("half")
            raise OSError(28, "No space left on device")

    path = tmp_path / "a"
    path.write_text("good")
    with pytest.raises(InputError, match="No space left"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]
