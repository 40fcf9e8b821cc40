"""Options that the commands on tabular models and logs share."""

from pathlib import Path
from typing import Annotated

import typer

Discount = Annotated[
    float, typer.Option(metavar="G", help="The weight of the next step's return, from 0 to 1.")
]
Horizon = Annotated[int | None, typer.Option(metavar="H", help="Steps; by default, no end.")]
Start = Annotated[
    str | None, typer.Option(metavar="STATE", help="A state's label; by default, the first state.")
]
Encoding = Annotated[str | None, typer.Option(help="The file's, if not UTF-8.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE.json", help="Save the whole policy.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Save a plot; or .svg, .pdf.")]
