"""From what users give (names, ids, objects, settings) to environments and agents."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium

from tailwise.agents.protocol import Agent
from tailwise.api.catalogue import AGENTS, ENVIRONMENTS, PRESETS
from tailwise.envs.checks import check_environment
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, suggestion
from tailwise.runs.folder import Named
from tailwise.settings import SettingError, Settings, nest


@contextlib.contextmanager
def section(name: str) -> Iterator[None]:
    """Name the settings in errors as users write them, such as `env.lanes`."""
    try:
        yield
    except SettingError as error:
        raise error.inside(name) from None


def native_source(env: Any) -> Environment[Any] | type[Environment[Any]] | None:
    """The native environment, or class of one, that `env` is or names; `None` if it is foreign."""
    if isinstance(env, str):
        name = env.removeprefix("tailwise/").removesuffix("-v0") if "/" in env else env
        module, _, attribute = env.rpartition(":")
        if name in ENVIRONMENTS:
            env = pkgutil.resolve_name(ENVIRONMENTS[name])
        elif module:
            env = _from_module(module, attribute)
    is_class = isinstance(env, type) and issubclass(env, Environment)
    return env if is_class or isinstance(env, Environment) else None


def native_environment(
    env: Any, settings: Mapping[str, Any] | None = None
) -> Environment[Any] | None:
    """The same, made with these settings. A user's own is checked."""
    source = native_source(env)
    if source is None:
        return None
    with section("env"):
        made = (
            source(**nest(settings or {})) if isinstance(source, type) else source.replace(settings)
        )
    if _name_of(type(made)) not in ENVIRONMENTS:
        check_environment(made)
    return made


def foreign_environment(env: Any, settings: Mapping[str, Any]) -> Any:
    """Make a Gymnasium environment from its id or a factory, which get `settings` as keywords."""
    if not isinstance(env, str) and not callable(env):
        raise InputError(f"{env!r:.80} is not an environment, or the name or factory of one.")
    try:
        return gymnasium.make(env, **settings) if isinstance(env, str) else env(**settings)
    except gymnasium.error.UnregisteredEnv:
        known = [*ENVIRONMENTS, *(name for name in gymnasium.registry if "tailwise/" not in name)]
        mend = suggestion(env, known, otherwise=ENVIRONMENTS)
        raise InputError(
            f"there is no environment {env!r}. {mend} For one that a package registers, name "
            "the package too, as in highway_env:highway-fast-v0."
        ) from None
    except Exception as error:  # an environment may refuse its settings with any error
        raise InputError(f"cannot make the environment {env}: {error!r}") from error


def agent_of(agent: Any) -> Agent[Any, Any, Any]:
    """The agent that `agent` is, names, or is the class of."""
    made = agent() if isinstance(agent, type) else agent
    if isinstance(made, Agent):
        return made
    name = str(agent)
    makers = AGENTS | PRESETS
    if name not in makers:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, makers)}")
    return pkgutil.resolve_name(makers[name])()


def described(part: Settings) -> Named:
    """How a run stores an environment or an agent."""
    return Named(name=_name_of(type(part)), settings=part.model_dump(mode="json"))


def rebuilt(stored: Named, given: Any, option: str) -> Any:
    """A stored environment or agent. A user's own class is never imported on a file's word."""
    if given is not None:
        kind = given if isinstance(given, type) else type(given)
        if _name_of(kind).rpartition(":")[2] != stored.name.rpartition(":")[2]:
            raise InputError(f"this run was trained with {stored.name}, not {_name_of(kind)}.")
        return kind(**stored.settings)
    built_in = ENVIRONMENTS | AGENTS
    if stored.name not in built_in:
        raise InputError(
            f"this run was trained with {stored.name}, which is not built in. Tailwise imports no "
            f"code because a file names it: if you trust that code, name it with {option}."
        )
    return pkgutil.resolve_name(built_in[stored.name])(**stored.settings)


def _name_of(kind: type) -> str:
    path = f"{kind.__module__}:{kind.__qualname__}"
    return next((name for name, place in (ENVIRONMENTS | AGENTS).items() if place == path), path)


def _from_module(module: str, name: str) -> Any:
    """Look in a module that the user named, which may be a file in the working folder."""
    sys.path.append("")
    try:
        members = vars(pkgutil.resolve_name(f"{module}:"))
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot import {module}: {error}.") from None
    finally:
        sys.path.pop()
    classes = [
        key for key, value in members.items() if isinstance(value, type) and native_source(value)
    ]
    if classes and name not in members and name.isidentifier() and name not in gymnasium.registry:
        raise InputError(f"{module} has no environment {name!r}. {suggestion(name, classes)}")
    return members.get(name)
