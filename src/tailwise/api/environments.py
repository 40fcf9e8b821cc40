"""From what users give (names, ids, classes, factories, objects) to environments."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from tailwise.api.catalogue import ENVIRONMENTS
from tailwise.api.resolving import (
    built_in,
    described,
    from_module,
    module_name,
    name_of,
    rebuilt,
    section,
)
from tailwise.driving.road import Driving
from tailwise.envs.checks import check_environment
from tailwise.envs.failures import Failure, FailureTest
from tailwise.envs.foreign import ForeignBatch
from tailwise.envs.lending import TESTED, Lent
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, suggestion
from tailwise.runs.folder import NamedEnvironment
from tailwise.settings import class_path, nest, read_toml

FUNCTION = "function"
"""How a run stores a failure rule that is the user's own code."""
MAKE_KEYS = {"config", "render_mode", "max_episode_steps"}
NAMESAKES = ("highway", "highway-fast", "merge", "intersection")
"""Our roads whose names highway-env has too."""
Made = gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]


@dataclasses.dataclass(frozen=True)
class Foreign:
    """A Gymnasium environment, as its id, a factory, an instance or a vector environment."""

    given: Any
    settings: Mapping[str, Any]
    failure: str | FailureTest | None

    def __post_init__(self) -> None:
        if self._is_made and self.settings:
            raise InputError("settings cannot be applied to an environment that is already made.")
        if not (self._is_made or isinstance(self.given, str) or callable(self.given)):
            raise InputError(
                f"{self.given!r:.80} is not a Gymnasium environment, or the id or factory of one."
            )
        if not callable(self.failure):
            Failure(self.failure)

    @contextlib.contextmanager
    def opened(self) -> Iterator["Opened"]:
        """Only what is made here is closed afterwards."""
        with contextlib.ExitStack() as cleanup:
            first = self.given if self._is_made else self.make(cleanup)
            yield Opened(self, first, cleanup)

    def make(self, cleanup: contextlib.ExitStack) -> Made:
        name = self.given
        maker = from_module(name) if isinstance(name, str) else name
        try:
            made = maker(**self.settings) if maker else gymnasium.make(name, **self.settings)
        except gymnasium.error.UnregisteredEnv:
            raise InputError(f"there is no environment {name!r}. {_other_names(name)}") from None
        except Exception as error:  # an environment may refuse its settings with any error
            hint = ""
            if str(name).startswith("highway_env:") and (loose := self.settings.keys() - MAKE_KEYS):
                hint = f" highway-env takes its settings in config: env.config.{min(loose)}."
            raise InputError(f"cannot make the environment {name}: {error!r}{hint}") from error
        if not isinstance(made, gymnasium.Env | VectorEnv):
            raise InputError(f"{name} gave {made!r:.80}, which is not a Gymnasium environment.")
        cleanup.callback(made.close)
        return made

    @property
    def _is_made(self) -> bool:
        return isinstance(self.given, gymnasium.Env | VectorEnv)


@dataclasses.dataclass(frozen=True)
class Opened:
    """A foreign environment of which the first has been made."""

    source: Foreign
    first: Made
    cleanup: contextlib.ExitStack

    @property
    def fixed_count(self) -> int | None:
        """The size of the batch, where more cannot be made."""
        if isinstance(self.first, VectorEnv):
            return self.first.num_envs
        return 1 if self.first is self.source.given else None

    @property
    def action_space(self) -> Any:
        return getattr(self.first, "single_action_space", self.first.action_space)

    @property
    def id(self) -> str | None:
        call = isinstance(self.first, VectorEnv) and getattr(self.first.unwrapped, "call", None)
        return getattr(call("spec")[0] if call else self.first.spec, "id", None)

    def batch(self, count: int) -> ForeignBatch:
        """With `count` environments, unless the count is fixed."""
        rule = self.source.failure
        test, failure = (
            (rule, Failure(f"info:{TESTED}")) if callable(rule) else (None, Failure(rule))
        )
        if isinstance(self.first, VectorEnv):
            if test:
                raise InputError(
                    "a failure function needs single environments. Pass an id or a factory, or "
                    "have each environment set info['failure']."
                )
            return ForeignBatch(self.first, failure)
        others = (self.source.make(self.cleanup) for _ in range((self.fixed_count or count) - 1))
        copies: list[Any] = [self.first, *others]
        if len({id(env.unwrapped) for env in copies}) < len(copies):
            raise InputError(
                "the factory gave the same environment twice. Have it make a new one at each "
                "call, or pass the environment itself."
            )
        makers = [lambda env=env: Lent(env, failure.keys, test) for env in copies]
        return ForeignBatch(SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED), failure)

    def described(self) -> NamedEnvironment:
        given, settings, rule = self.source.given, dict(self.source.settings), self.source.failure
        stored = json.loads(json.dumps(settings, default=repr, skipkeys=True), parse_constant=str)
        maker = _name(given) if isinstance(given, str) or settings else None
        return NamedEnvironment(
            name=maker or self.id or class_path(type(self.first.unwrapped)),
            settings=stored,
            origin="name" if isinstance(given, str) else "object",
            inexact=tuple(key for key in settings if repr(stored[key]) != repr(settings[key])),
            failure=FUNCTION if callable(rule) else rule,
        )


Source = Environment[Any] | Foreign


def source_of(
    env: Any, settings: Mapping[str, Any] | None = None, failure: str | FailureTest | None = None
) -> Source:
    native = native_environment(env, settings)
    if native is None:
        return Foreign(env, _keywords({}, settings), failure)
    if failure is not None:
        raise InputError(
            "a native environment says itself what counts as a failure. Leave out failure."
        )
    return native


def native_environment(
    env: Any, settings: Mapping[str, Any] | None = None
) -> Environment[Any] | None:
    """The native environment that `env` is, names or is the class of; `None` if it is foreign."""
    source = _native_source(env)
    if source is None:
        return None
    with section("env"):
        made: Environment[Any] = (
            _made(source, settings or {}) if isinstance(source, type) else source.replace(settings)
        )
    if name_of(type(made)) not in ENVIRONMENTS:
        check_environment(made)
    return made


def with_changes(source: Source, changes: Mapping[str, Any]) -> Source:
    if isinstance(source, Foreign):
        return dataclasses.replace(source, settings=_keywords(source.settings, changes))
    return source.replace(changes)


def described_native(env: Environment[Any]) -> NamedEnvironment:
    return NamedEnvironment(**dict(described(env)))


def source_of_run(
    stored: NamedEnvironment,
    env: Any,
    settings: Mapping[str, Any] | None = None,
    failure: str | FailureTest | None = None,
) -> Source:
    """What a run was trained on. `env` supplies what Tailwise will not make on a file's word."""
    if stored.origin == "native":
        source = _native_source(env)
        if env is not None and source is None:
            raise InputError(f"this run was trained with {stored.name}, not {env!r:.80}.")
        return source_of(rebuilt(stored, source, "--env"), settings, failure)
    if env is None and (stored.origin == "object" or ":" in stored.name):
        raise InputError(
            f"this run was trained on {stored.name}, and Tailwise runs no code because a file "
            f"names it. If you trust that code, add --env {stored.name}, or pass it as env=."
        )
    if isinstance(env, str) and stored.origin == "name" and env != stored.name:
        raise InputError(f"this run was trained with {stored.name}, not {env}.")
    rule = failure_of_run(stored, failure)
    if isinstance(env, gymnasium.Env | VectorEnv):
        return Foreign(env, settings or {}, rule)
    if missing := set(stored.inexact) - set(settings or {}):
        raise InputError(
            f"the run could not store the environment's {', '.join(sorted(missing))}. "
            "Pass it again, in env_settings=."
        )
    kept = {key: value for key, value in stored.settings.items() if key not in stored.inexact}
    return Foreign(env or stored.name, _keywords(kept, settings), rule)


def failure_of_run(stored: NamedEnvironment, given: str | FailureTest | None) -> Any:
    if given is None and stored.failure == FUNCTION:
        raise InputError("this run counted failures by a function. Pass it again, as failure=.")
    return given or stored.failure


def is_same(stored: NamedEnvironment, env: Any) -> bool:
    """Whether `env` is the id, or the user's own class or factory, that a run was trained on."""
    if stored.origin == "native":
        return isinstance(env, str) and ":" in env and env == stored.name
    return (_name(env) or "").rpartition(":")[2] == stored.name.rpartition(":")[2]


def _other_names(name: str) -> str:
    road, _, version = name.rpartition("-v")
    if name.endswith(".py"):
        return f"Name a class or a factory in that file, as in {module_name(name)}:MyEnv."
    if version.isdigit() and road in NAMESAKES:
        return f"highway-env's is highway_env:{name}, and Tailwise's own is {road}."
    known = [*ENVIRONMENTS, *(id_ for id_ in gymnasium.registry if "tailwise/" not in id_)]
    return (
        f"{suggestion(name, known, ENVIRONMENTS)} "
        "If a package registers it, name that too, as in highway_env:highway-fast-v0."
    )


def _name(maker: Any) -> str | None:
    if isinstance(maker, str):
        return maker
    return class_path(maker) if hasattr(maker, "__qualname__") else None


def _keywords(stored: Mapping[str, Any], changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """As `nest`, but the values are the environment's own business, and keep their keys.

    >>> _keywords({"config": {"lanes": 2}}, {"config.prices": {"a.b": 1}})
    {'config': {'lanes': 2, 'prices': {'a.b': 1}}}
    """

    def merged(old: Any, new: Any) -> Any:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return new
        return old | {key: merged(old.get(key), value) for key, value in new.items()}

    keywords = dict(stored)
    for path, value in (changes or {}).items():
        nested = functools.reduce(lambda inner, key: {key: inner}, path.split(".")[::-1], value)
        keywords = merged(keywords, nested)
    return keywords


def _made(kind: type[Environment[Any]], settings: Mapping[str, Any]) -> Environment[Any]:
    """A change such as `scenario.ego_lane` keeps the rest of the scenario that a road ships."""
    if issubclass(kind, Driving):
        return kind.model_construct().replace(settings)
    return kind(**nest(settings))


def _read_road(file: Path) -> Environment[Any]:
    """A scenario file: the name of a `road`, and any of that road's settings."""
    settings = read_toml(file)
    if not settings:
        raise InputError(f'{file} is empty. Name a road in it, as in road = "highway-fast".')
    if settings.keys() & {"env", "agent"}:
        raise InputError(
            f"{file} holds a command's settings, and is not a scenario file. Pass it with --config."
        )
    road = str(settings.pop("road", "highway-fast"))
    if road not in ENVIRONMENTS:
        raise InputError(f"{file}: there is no road {road!r}. {suggestion(road, ENVIRONMENTS)}")
    try:
        return _made(built_in(road), settings)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _native_source(env: Any) -> Any:
    if isinstance(env, Path) or (isinstance(env, str) and env.lower().endswith(".toml")):
        return _read_road(Path(env))
    if isinstance(env, str):
        name = env.removeprefix("tailwise/").removesuffix("-v0") if "/" in env else env
        env = built_in(name) if name in ENVIRONMENTS else from_module(env)
    is_class = isinstance(env, type) and issubclass(env, Environment)
    return env if is_class or isinstance(env, Environment) else None
