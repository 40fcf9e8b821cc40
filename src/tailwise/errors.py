"""The error that users see."""

import difflib
import importlib
import numbers
from collections.abc import Iterable
from types import ModuleType
from typing import Any

OTHER_NAMES = {
    "buffer_size": "replay_size",
    "gamma": "discount",
    "gradient_steps": "updates",
    "learning_starts": "warm_up",
    "n_envs": "environments",
    "policy_kwargs": "network",
    "total_timesteps": "steps",
    "train_freq": "round_length",
    "lanes_count": "lanes",
    "vehicles_count": "cars",
    "vehicles_density": "density",
}
"""Ours for those of Stable-Baselines3 and highway-env."""


class InputError(ValueError):
    """Something the user gave is wrong. The message names it and says how to mend it."""


def extra(module: str, name: str) -> ModuleType:
    """Import a module that the optional extra `name` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module}. In a clone of Tailwise, run: pip install ".[{name}]"'
        ) from None


def suggestion(word: str, known: Iterable[str], otherwise: Iterable[str] = ()) -> str:
    """A sentence that offers the nearest known name, or else `otherwise`, or else them all.

    >>> suggestion("lanse", ["lanes", "cars"])
    "Did you mean 'lanes'?"
    >>> suggestion("gamma", ["members", "discount"]), suggestion("DQN", ["c51", "dqn"])
    ("Did you mean 'discount'?", "Did you mean 'dqn'?")
    >>> suggestion("wheels", ["lanes", "cars"])
    'Choose from: lanes, cars.'
    """
    names = list(known)
    meant = [name for name in names if name.lower() == OTHER_NAMES.get(word, word.lower())]
    nearest = meant or difflib.get_close_matches(word, names, n=1)
    choices = ", ".join(otherwise or names)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {choices}."


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most or value % 1:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}.")


def checked_seed(seed: Any) -> int:
    check_whole("seed", seed, 0, 2**32 - 1)
    return int(seed)
