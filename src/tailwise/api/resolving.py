"""From names to classes and agents, and back again for a run to store."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from tailwise.agents.deep.networks import Encoder
from tailwise.agents.protocol import Agent
from tailwise.api.catalogue import AGENTS, ENVIRONMENTS, PRESETS
from tailwise.errors import InputError, suggestion
from tailwise.runs.folder import Named
from tailwise.settings import SettingError, Settings, class_path, nest


@contextlib.contextmanager
def section(name: str) -> Iterator[None]:
    """Name the settings in errors as users write them, such as `env.lanes`."""
    try:
        yield
    except SettingError as error:
        raise error.inside(name) from None


def built_in(name: str) -> Any:
    return pkgutil.resolve_name((ENVIRONMENTS | AGENTS | PRESETS)[name])


def name_of(kind: type) -> str:
    path = class_path(kind)
    return next((name for name, place in (ENVIRONMENTS | AGENTS).items() if place == path), path)


def agent_of(agent: Any) -> Agent[Any, Any, Any]:
    """The agent that `agent` is, names, or is the class of."""
    made = agent() if isinstance(agent, type) else agent
    if isinstance(made, Agent):
        return made
    name, names = str(agent), AGENTS | PRESETS
    if name not in names:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, names)}")
    return built_in(name)()


def with_encoder_made(changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """A user's changes to an agent, in which `network.encoder` may be `module:Class`."""
    nested = nest(changes or {})
    network = nested.get("network")
    given = network.get("encoder") if isinstance(network, dict) else None
    if isinstance(given, str | dict):
        settings = {"kind": given} if isinstance(given, str) else dict(given)
        if "kind" in settings:
            with section("network.encoder"):
                nested["network"]["encoder"] = _encoder_class(settings.pop("kind"))(**settings)
    return nested


def described(part: Settings) -> Named:
    """How a run stores an environment or an agent."""
    return Named(name=name_of(type(part)), settings=part.model_dump(mode="json"))


def rebuilt(stored: Named, given: Any, option: str) -> Any:
    """A stored part. A user's own class is never imported on a file's word."""
    if given is not None:
        kind = given if isinstance(given, type) else type(given)
        if name_of(kind).rpartition(":")[2] != stored.name.rpartition(":")[2]:
            raise InputError(f"this run was trained with {stored.name}, not {name_of(kind)}.")
        return kind(**stored.settings)
    if stored.name not in ENVIRONMENTS | AGENTS:
        raise InputError(
            f"this run was trained with {stored.name}, which is not built in. Tailwise imports no "
            f"code because a file names it: if you trust that code, name it with {option}."
        )
    return built_in(stored.name)(**stored.settings)


def rebuilt_agent(stored: Named, agent: Any, encoder: Any) -> Agent[Any, Any, Any]:
    """`agent` and `encoder` supply the classes that are the user's own."""
    network = stored.settings.get("network") or {}
    if network.get("encoder"):
        kind = encoder and _encoder_class(encoder)
        own = rebuilt(Named(**network["encoder"]), kind, "--encoder, or encoder=")
        settings = stored.settings | {"network": network | {"encoder": own}}
        stored = Named(name=stored.name, settings=settings)
    elif encoder is not None:
        raise InputError("this run was trained without an encoder of your own. Leave it out.")
    return rebuilt(stored, agent, "agent=")


def from_module(name: str) -> Any:
    """The class or function `module:name`, which may be in a file in the working folder.

    It is `None` where `name` is a Gymnasium id, which importing the module may register.
    """
    module, _, attribute = name.rpartition(":")
    if not module:
        return None
    if module.endswith(".py"):
        raise InputError(f"name a module, not a file, as in {module_name(module)}:{attribute}.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # it stays, since the module may import its neighbours later
    try:
        members = vars(pkgutil.resolve_name(f"{module}:"))
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot import {module}: {error}.") from None
    if attribute in gymnasium.registry or not attribute.isidentifier():
        return None
    if attribute not in members:
        own = [key for key, value in members.items() if callable(value) and key[0] != "_"]
        raise InputError(f"{module} has no {attribute!r}. {suggestion(attribute, own)}")
    return members[attribute]


def module_name(file: str) -> str:
    """As it is imported from the working folder, or else from its own.

    >>> module_name("./envs/follow.py"), module_name("../follow.py")
    ('envs.follow', 'follow')
    """
    parts = Path(file).with_suffix("").parts
    return ".".join(parts if all(map(str.isidentifier, parts)) else parts[-1:])


def _encoder_class(given: Any) -> type[Encoder]:
    found = from_module(given) if isinstance(given, str) else given
    kind = found if isinstance(found, type) else type(found)
    if not issubclass(kind, Encoder):
        raise InputError(f"{given!r:.80} is not a tailwise.Encoder. Name one as module:Class.")
    return kind
