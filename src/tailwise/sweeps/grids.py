"""A sweep file: the settings that all its runs share, the seeds, and a grid of the others."""

import contextlib
import dataclasses
import difflib
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pydantic import StrictBool

from tailwise.api.requests import TrainRequest
from tailwise.errors import InputError, check_whole, suggestion
from tailwise.settings import SettingError, Settings, dotted, nest, read_toml

MOST_RUNS, LAST_SEED = 100_000, 2**32 - 1
Source = str | Path | Mapping[str, Any]


class Options(Settings):
    """The keys that a sweep file has beyond those of a settings file."""

    seeds: Any = 5
    """How many, counting from `seed`, or a list of them."""
    batch_seeds: StrictBool | None = None
    """Whether a variant's seeds train in one compiled program. By default, only on a GPU."""


Own = TypeVar("Own", bound=Options)


class Range(Settings):
    """The numbers that tuning may choose from: whole ones, if both ends are written so."""

    low: int | float
    high: int | float
    log: StrictBool = False


class Choice(NamedTuple):
    value: Any
    """As the grid gives it; for a table of several settings, its name."""
    changes: Mapping[str, Any]

    @property
    def label(self) -> str:
        plain = isinstance(self.value, bool | list | tuple | dict)
        return json.dumps(self.value, default=str) if plain else str(self.value)


Point = dict[str, Choice]
"""A choice on each axis."""


@dataclasses.dataclass(frozen=True)
class Grid(Generic[Own]):
    shared: Mapping[str, Any]
    axes: dict[str, list[Choice] | Range]
    options: Own
    seeds: list[int]
    out: Path

    @classmethod
    def read(cls, source: Source, kind: type[Own], out: str | Path | None) -> Self:
        shared = dict(source) if isinstance(source, Mapping) else read_toml(Path(source))
        with naming(source):
            grid = shared.pop("grid", {})
            options = kind(**{key: shared.pop(key) for key in kind.model_fields if key in shared})
            request = _request([shared], ["grid", *kind.model_fields])
            if not isinstance(grid, Mapping):
                raise SettingError("grid", "it must be a table, with a list for each setting.")
            default = Path("runs", "sweep" if isinstance(source, Mapping) else Path(source).stem)
            return cls(
                shared=shared,
                axes=dict(_axes(grid, "", ["seed", "out", *kind.model_fields])),
                options=options,
                seeds=_seeds(options.seeds, request.seed),
                out=Path(out or request.out or default).expanduser(),
            )

    @property
    def size(self) -> float:
        """The number of points, which a range makes infinite."""
        return math.prod(math.inf if isinstance(a, Range) else len(a) for a in self.axes.values())

    def points(self) -> list[Point]:
        lists = []
        for key, axis in self.axes.items():
            if isinstance(axis, Range):
                raise SettingError(f"grid.{key}", "a range is for tuning. List the values to try.")
            lists.append(axis)
        if (runs := self.size * len(self.seeds)) > MOST_RUNS:
            raise InputError(f"that is {runs:,} runs, and a sweep takes up to {MOST_RUNS:,}.")
        return [dict(zip(self.axes, point, strict=True)) for point in itertools.product(*lists)]

    def request(self, point: Point) -> TrainRequest:
        """A later axis wins over an earlier one, and any over the shared settings."""
        layers = [choice.changes for choice in point.values()]
        # An axis of the adversary's settings must not switch it on where another says it is off.
        switches = [{"robust": x["robust"]} for x in layers if isinstance(x.get("robust"), bool)]
        return _request([self.shared, *layers, *switches], [])


def values_of(point: Point) -> dict[str, Any]:
    return {key: choice.value for key, choice in point.items()}


def name_of(point: Point) -> str:
    return ", ".join(f"{key}={choice.label}" for key, choice in point.items()) or "settings"


@contextlib.contextmanager
def naming(source: Source) -> Iterator[None]:
    """Say in which file, or which variant, a mistake is."""
    try:
        yield
    except InputError as error:
        if isinstance(source, Mapping):
            raise
        raise InputError(f"{source}: {error}") from None


def _known() -> list[str]:
    return [*TrainRequest.model_fields, "risk", "epistemic_risk"]


def _request(layers: list[Mapping[str, Any]], also_known: list[str]) -> TrainRequest:
    settings: dict[str, Any] = {}
    for layer in layers:
        empty = {key: x for key, x in layer.items() if isinstance(x, Mapping) and not x}
        for key, value in (empty | dotted(layer)).items():
            settings.pop(key, None)  # they are applied in order
            settings[key] = value
    # `read` takes `None` for an option that was left out, but within a section it is a value.
    nones = {key: None for key, value in settings.items() if value is None and "." in key}
    try:
        return TrainRequest(**nest(dict(TrainRequest.read(None, None, **settings)), nones))
    except SettingError as error:
        head = error.path.partition(".")[0]
        if head in _known():
            raise
        raise SettingError(
            head,
            f"there is no such setting here. {suggestion(head, [*_known(), *also_known])} "
            f"Others belong to a section, as in env.{head} or agent.{head}"
            f"{', and those that vary go under [grid]' * bool(also_known)}.",
        ) from None


def _seeds(given: Any, first: int) -> list[int]:
    given = _as_list(given)
    if not isinstance(given, list):
        check_whole("seeds", given, 1, MOST_RUNS)
        given = range(first, first + int(given))
    check_whole("the number of seeds", len(given), 1, MOST_RUNS)
    for seed in given:
        check_whole("a seed", seed, 0, LAST_SEED)
    if len(set(given)) < len(given):
        raise SettingError("seeds", "one is listed twice.")
    return list(map(int, given))


def _axes(
    table: Mapping[str, Any], prefix: str, fixed: list[str]
) -> Iterator[tuple[str, list[Choice] | Range]]:
    """TOML reads an unquoted `env.density` as a table within a table."""
    for name, values in table.items():
        key = f"{prefix}{name}"
        if isinstance(values, Mapping) and not _is_range(values):
            yield from _axes(values, f"{key}.", fixed)
            continue
        with naming(f"grid.{key}"):
            axis = _range(values) if isinstance(values, Mapping) else _choices(key, values)
            changed = [key] if isinstance(axis, Range) else [k for c in axis for k in c.changes]
            if found := [setting for setting in fixed if setting in changed]:
                mend = "seeds = [1, 2]" if found[0] == "seed" else found[0]
                raise InputError(f"{found[0]} cannot vary. Set {mend} above the grid.")
        yield key, axis


def _is_range(table: Mapping[str, Any]) -> bool:
    return any(isinstance(table.get(end), int | float) for end in ("low", "high"))


def _range(table: Mapping[str, Any]) -> Range:
    span = Range(**table)
    if span.low >= span.high or (span.log and span.low <= 0):
        raise InputError("low must be below high and, with log, above 0.")
    return span


def _choices(key: str, values: Any) -> list[Choice]:
    values = _as_list(values)
    if not isinstance(values, list) or not values:
        raise InputError(
            "list its values in brackets, as in [1, 2], or for tuning, give a range, as in "
            f"{{ low = 1, high = 2 }}. What does not vary goes above [grid]. Got {values!r:.80}."
        )
    if len(values) > MOST_RUNS:
        raise InputError(f"it has more than {MOST_RUNS:,} values.")
    # One that is nearly a setting's name is taken for a misspelling, and is refused later.
    is_setting = "." in key or difflib.get_close_matches(key, _known(), cutoff=0.8)
    if is_setting or not all(isinstance(value, Mapping) for value in values):
        choices = [Choice(_shortened(value), {key: value}) for value in values]
    elif all("name" in table for table in values):
        choices = [Choice(t["name"], {k: t[k] for k in t if k != "name"}) for t in values]
    else:
        raise InputError('give each of its tables a name, as in { name = "cautious", ... }.')
    if len({choice.label for choice in choices}) < len(choices):
        raise InputError("a value or a name is listed twice.")
    return choices


def _as_list(given: Any) -> Any:
    """From Python, a list may come as a tuple, a range or an array."""
    if isinstance(given, list | tuple | range):
        return list(given[: MOST_RUNS + 1])  # enough to be refused
    return given.tolist() if hasattr(given, "tolist") else given


def _shortened(value: Any) -> Any:
    """
    >>> _shortened({"name": "dqn"}), _shortened({"name": "sentinel", "head": {"atoms": 8}})
    ('dqn', 'sentinel head.atoms=8')
    """
    if not isinstance(value, Mapping):
        return value
    cells = dotted(value).items()
    return " ".join(f"{v}" if key in ("name", "kind") else f"{key}={v}" for key, v in cells)
