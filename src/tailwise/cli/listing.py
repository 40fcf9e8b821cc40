"""`tailwise list`."""

from tailwise.api import catalogue, pretrained
from tailwise.cli import common


def list_names(json: common.Json = False) -> None:
    """List the built-in agents, environments, reference policies, drivers and studies."""
    names = {
        "agents": [*catalogue.AGENTS, *catalogue.PRESETS],
        "environments": list(catalogue.ENVIRONMENTS),
        "policies": list(catalogue.REFERENCE_POLICIES),
        "pretrained": pretrained.names(),
        "studies": list(catalogue.STUDIES),
    }
    if json:
        common.show_json(names)
        return
    for kind, members in names.items():
        print(f"{kind}: {', '.join(members)}")
