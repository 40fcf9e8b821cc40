"""`tailwise list`."""

from tailwise.api import catalogue
from tailwise.cli import common


def list_names(json: common.Json = False) -> None:
    """List the built-in agents, environments and reference policies."""
    names = {
        "agents": [*catalogue.AGENTS, *catalogue.PRESETS],
        "environments": list(catalogue.ENVIRONMENTS),
        "policies": list(catalogue.REFERENCE_POLICIES),
        "studies": list(catalogue.STUDIES),
    }
    if json:
        common.show_json(names)
        return
    for kind, members in names.items():
        if members:
            print(f"{kind}: {', '.join(members)}")
