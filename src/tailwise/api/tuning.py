"""The tuned settings for known tasks, which the package carries as TOML files."""

import importlib.resources
import json
import tomllib
from collections.abc import Iterable
from typing import Any

from tailwise.settings import nest


def tuned_settings(environments: Iterable[str | None], agent: str) -> dict[str, Any]:
    """Those of every table that lists the agent, in a file that lists one of the environments.

    A table's `only` narrows the file's environments, and a later table wins.

    >>> tuned_settings(["highway-fast"], "sentinel")["discount"]
    0.92
    >>> tuned_settings(["Unheard-v0"], "sentinel")
    {}
    """
    wanted, tables = set(environments), []
    for file in (importlib.resources.files("tailwise") / "tuned").iterdir():
        if file.name.endswith(".toml"):
            content = tomllib.loads(file.read_text(encoding="utf-8"))
            listed = content["environments"]
            tables += [t for t in content["tuned"] if not wanted.isdisjoint(t.pop("only", listed))]
    return nest(*(table for table in tables if agent in table.pop("agents")))


def tuned_notice(tuned: dict[str, Any]) -> str:
    """
    >>> tuned_notice({"discount": 0.98, "network.dueling": False})
    'Tuned for this task: discount=0.98, network.dueling=false'
    """
    settings = (f"{key}={json.dumps(value)}" for key, value in tuned.items())
    return f"Tuned for this task: {', '.join(settings)}"
