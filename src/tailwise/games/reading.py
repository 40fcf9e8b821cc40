"""Games from JSON files."""

import collections
import json
from pathlib import Path
from typing import Any

from tailwise.errors import InputError, suggestion
from tailwise.games.game import Game

KEYS = ("prior", "rewards", "transitions", "start", "discount", "names")


def read_game(path: str | Path) -> Game:
    """A game from a JSON object whose keys are the arguments of `Game`."""
    try:
        return _game(json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as JSON in UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON. {error}.") from None


def _game(content: Any) -> Game:
    if not isinstance(content, dict):
        raise InputError('a game is an object, as in {"rewards": [...]}.')
    for key in content:
        if key not in KEYS:
            raise InputError(f"a game has no key {key!r}. {suggestion(key, KEYS)}")
    if "rewards" not in content:
        raise InputError("the key 'rewards' is missing. Give a table for each player.")
    return Game(**{"prior": None} | content)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the key {key!r} appears {count} times. Keep one.")
    return dict(pairs)
