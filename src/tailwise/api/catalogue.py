"""The names of built-in things. It holds strings only, so that listing them imports nothing."""

ENVIRONMENTS = {
    "highway": "tailwise.driving.highway:Highway",
    "highway-fast": "tailwise.driving.highway:HighwayFast",
}
AGENTS = {
    "sentinel": "tailwise.agents.deep.sentinel:Sentinel",
}
PRESETS = {
    "sentinel-paper": "tailwise.agents.deep.sentinel:Sentinel.paper",
}
"""Further names for `--agent`: an agent with other settings than its defaults."""
REFERENCE_POLICIES = ("random", "idle", "brake", "idm")
STUDIES: dict[str, str] = {}
DEFAULT_AGENT = "sentinel"
