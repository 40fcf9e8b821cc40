"""Frozen, validated settings: the base of every environment, agent and part."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tailwise.errors import InputError, suggestion

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Discount = Annotated[float, Field(ge=0, lt=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]


class SettingError(InputError):
    """A setting is unknown or has a bad value. `path` leads to it from the outermost settings."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"setting {self.path}: {self.problem}"

    def inside(self, parent: str) -> "SettingError":
        """The same error, as seen from the settings that hold these under the name `parent`."""
        return SettingError(f"{parent}.{self.path}", self.problem)


class Settings(BaseModel):
    """Keyword-only and hashable, so that a compiled function can take them as a static argument.

    >>> class Road(Settings):
    ...     lanes: int = 3
    >>> Road(lanse=4)
    Traceback (most recent call last):
    tailwise.settings.SettingError: setting lanse: there is no such setting. Did you mean 'lanes'?
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # type checkers keep the signature that pydantic derives

        def __init__(self, **values):
            try:
                super().__init__(**values)
            except ValidationError as error:
                raise _explain(type(self), error) from None

    def replace(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """A validated copy. Nested settings are reached by a dotted key or a dictionary."""
        values = {name: getattr(self, name) for name in self.model_fields_set}
        for key, value in nest(changes or {}, more).items():
            part = vars(self).get(key)
            if isinstance(part, Settings) and isinstance(value, dict) and _same_kind(part, value):
                try:
                    values[key] = part.replace(value)
                except SettingError as error:
                    raise error.inside(key) from None
            else:
                values[key] = value
        return type(self)(**values)


def class_path(kind: Any) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def by_kind(*parts: type[Settings]) -> BeforeValidator:
    """Lets a part be given as its `kind`, or as a dictionary that names it or means the first."""
    kinds = {part.model_fields["kind"].default: part for part in parts}

    def read(given: Any) -> Any:
        if isinstance(given, parts):
            return given
        values = given if isinstance(given, dict) else {"kind": getattr(given, "kind", given)}
        kind = str(values.get("kind", next(iter(kinds))))
        if kind not in kinds:
            raise InputError(f"it cannot be {kind!r} here. {suggestion(kind, kinds)}")
        return kinds[kind](**values)

    return BeforeValidator(read)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"{file} is not UTF-8 text, which TOML must be. Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def nest(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge dictionaries, turning dotted keys into nested ones. A later value wins.

    >>> nest({"head": {"kind": "categorical"}, "head.atoms": 11, "members": 2})
    {'head': {'kind': 'categorical', 'atoms': 11}, 'members': 2}
    """
    tree: dict[str, Any] = {}
    for path, given in (entry for layer in layers for entry in layer.items()):
        key, _, rest = path.partition(".")
        value = {rest: given} if rest else given
        tree[key] = _merge(tree.get(key), nest(value) if isinstance(value, Mapping) else value)
    return tree


def dotted(tree: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `nest`.

    >>> dotted({"head": {"atoms": 11}, "members": 2})
    {'head.atoms': 11, 'members': 2}
    """
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        inner = dotted(value) if isinstance(value, Mapping) else {"": value}
        flat |= {f"{key}.{rest}".removesuffix("."): leaf for rest, leaf in inner.items()}
    return flat


def _merge(old: Any, new: Any) -> Any:
    """A word beside a dictionary is the part's `kind`, as in `head=quantile`, `head.atoms=8`."""
    if {type(old), type(new)} == {str, dict}:
        old, new = ({"kind": side} if isinstance(side, str) else side for side in (old, new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merge(old.get(key), value) for key, value in new.items()}


def _same_kind(part: Settings, changes: dict[str, Any]) -> bool:
    """Naming another `kind` swaps the whole part, in place of changing some of its settings."""
    kind = getattr(part, "kind", None)
    return bool(changes.get("kind", kind) == kind)


def _explain(owner: type[Settings], error: ValidationError) -> InputError:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if not first["loc"]:
        return cause if isinstance(cause, InputError) else InputError(first["msg"])
    name = str(first["loc"][0])
    if isinstance(cause, SettingError):
        return cause.inside(name)
    if cause is not None:
        return SettingError(name, str(cause))
    if first["type"] == "extra_forbidden":
        return SettingError(
            name, f"there is no such setting. {suggestion(name, owner.model_fields)}"
        )
    if first["type"] == "missing":
        return SettingError(name, "it has no default. Give it a value.")
    return SettingError(name, f"{first['msg']}, got {first['input']!r}.")
