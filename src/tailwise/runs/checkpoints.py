"""Trees of arrays in safetensors files. Nothing is pickled."""

import shutil
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy

from tailwise.errors import InputError

Tree = TypeVar("Tree")
MEND = "Put the run's own back, or delete it to start again."
SLIM = "slim"
"""The key of the metadata that marks a checkpoint which has only what a policy reads.
Its value names the arrays that are left out."""


def save_tree(path: Path, tree: Any, metadata: dict[str, str]) -> None:
    """Store each array under its path in the tree, such as `model.weights.output.bias`."""
    arrays = {
        # safetensors writes a transposed array's memory as it lies, and takes no typed key.
        _name(place): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf, order="C")
        for place, leaf in jax.tree.leaves_with_path(tree)
    }
    # `save_file` copies no array, but its file is private, and if killed it leaves a stray one.
    scratch = path.with_name(".saving")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        path.touch()
        safetensors.numpy.save_file(arrays, scratch / "arrays", metadata)
        shutil.copymode(path, scratch / "arrays")
        (scratch / "arrays").replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from None
    finally:
        shutil.rmtree(scratch)


def load_tree(path: Path, like: Tree) -> tuple[Tree, dict[str, str]]:
    """Read the arrays that `like` has places for, and no others; also the file's metadata.

    Those that a slim checkpoint leaves out are `None`.
    """

    def read(place: Any, wanted: Any) -> Any:
        if _name(place) in left_out:
            return None
        array = file.get_tensor(_name(place))
        found = jax.random.wrap_key_data(array) if _is_key(wanted) else array
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            raise InputError(
                f"{path} does not belong to this run: {_name(place)} is {found.dtype} of shape "
                f"{found.shape}, where the settings give {wanted.dtype} of shape {wanted.shape}. "
                f"{MEND}"
            )
        return jax.device_put(found, may_alias=False)  # one at a time, so memory peaks low

    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            left_out = metadata.get(SLIM, "").split()
            return jax.tree.map_with_path(read, like), metadata
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is damaged, or does not belong to this run: {error}. {MEND}"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None


def names_in(tree: Any) -> set[str]:
    return {_name(place) for place, _ in jax.tree.leaves_with_path(tree)}


def _name(place: Any) -> str:
    return jax.tree_util.keystr(place, simple=True, separator=".")


def _is_key(leaf: Any) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))
