"""From what users give (names, ids, objects, settings) to environments and agents."""

import pkgutil
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

import gymnasium

from tailwise.agents.protocol import Agent
from tailwise.api.catalogue import AGENTS, ENVIRONMENTS, PRESETS
from tailwise.envs.protocol import Environment
from tailwise.errors import InputError, suggestion
from tailwise.runs.folder import Named
from tailwise.settings import SettingError, Settings

Part = TypeVar("Part", bound=Settings)


def changed(part: Part, changes: Mapping[str, Any] | None, section: str) -> Part:
    """A copy with other settings. Errors name them as users write them, such as `env.lanes`."""
    try:
        return part.replace(changes) if changes else part
    except SettingError as error:
        raise error.inside(section) from None


def native_environment(env: Any) -> Environment[Any] | None:
    """The native environment that `env` is or names, or `None` if it is foreign."""
    if isinstance(env, str):
        name = env.removeprefix("tailwise/").removesuffix("-v0") if "/" in env else env
        if name in ENVIRONMENTS:
            env = pkgutil.resolve_name(ENVIRONMENTS[name])
        elif ":" in env:
            env = getattr(_import(env.partition(":")[0]), env.partition(":")[2], None)
    if isinstance(env, type) and issubclass(env, Environment):
        env = env()
    return env if isinstance(env, Environment) else None


def foreign_environment(env: Any, settings: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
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
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"cannot make the environment {env}: {error}") from None


def agent_named(name: str) -> Agent[Any, Any, Any]:
    makers = AGENTS | PRESETS
    if name not in makers:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, makers)}")
    agent: Agent[Any, Any, Any] = pkgutil.resolve_name(makers[name])()
    return agent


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


def _import(module: str) -> Any:
    """Import a module that the user named, which may be a file in the working folder."""
    sys.path.append("")
    try:
        return pkgutil.resolve_name(f"{module}:")
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot import {module}: {error}.") from None
    finally:
        sys.path.pop()
