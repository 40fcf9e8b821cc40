"""`tailwise export`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwise.cli import common
from tailwise.process import start_with


def export(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder, or pretrained:NAME.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    encoder: common.Encoder = None,
    json: common.Json = False,
) -> None:
    """Write a policy as an ONNX model, which runs without JAX."""
    start_with("tailwise.api.exporting")
    from tailwise.api import exporting

    path = exporting.export(run, out, encoder=encoder)
    if json:
        common.show_json({"path": str(path)})
        return
    print(f"Wrote {path} ({path.stat().st_size / 1000:,.0f} kB).")
