"""A Ray cluster of two nodes on this machine, which listens and connects on loopback only.

Run as a script, this is the `ray` command, kept from looking for an outward-facing address.
"""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or the head reports that reporting is off
    # Despite its name, this also stops Ray on Linux from looking for an outward-facing address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
NODE = [
    *(sys.executable, __file__, "start", "--block", "--num-cpus=1"),
    *("--node-ip-address=127.0.0.1", "--disable-usage-stats", "--include-log-monitor=false"),
    *("--object-store-memory=500000000", "--min-worker-port=0", "--max-worker-port=0"),
]


class Cluster(NamedTuple):
    address: str
    environment: dict[str, str]
    """For a process that connects."""
    second_node: subprocess.Popen


def kill_tree(process):
    """A process that was started here, and all that it started, with no warning."""
    if process.poll() is None:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def two_nodes():
    variables = LOOPBACK_ONLY | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with contextlib.ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        # Without this file, the head asks cloud metadata servers, even with usage reporting off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        own = {"HOME": str(home), "TMPDIR": str(home), "PYTHONUNBUFFERED": "1"}

        def start(name, *options):
            log = home / f"{name}.log"
            with log.open("w") as file:
                node = subprocess.Popen(
                    [*NODE, *options],
                    stdout=file,
                    stderr=file,
                    cwd=home,  # a relative path would not lead to the sweep's folder
                    env=os.environ | variables | own,
                )
            cleanup.callback(kill_tree, node)
            while "Ray runtime started" not in log.read_text():
                if node.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.1)
            return node

        start("head", "--head", f"--port={port}", "--include-dashboard=false", "--no-monitor")
        address = f"127.0.0.1:{port}"
        yield Cluster(address, os.environ | variables, start("second", f"--address={address}"))


if __name__ == "__main__":
    os.environ.update(LOOPBACK_ONLY)

    from ray._private import ray_constants, services
    from ray.scripts.scripts import main

    # Ray has one switch for second nodes and for that search. This process needs only the first.
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
    main()
