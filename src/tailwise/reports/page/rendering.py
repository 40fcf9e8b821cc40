"""The page itself: one file, which asks nothing of the network and runs no script."""

import base64
import importlib.metadata
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from tailwise.reports.page import figures, grouping
from tailwise.reports.page.findings import Finding, written
from tailwise.reports.page.results import Section
from tailwise.reports.stress import plot_stress
from tailwise.reports.tabulating import counted

STYLE: Any = {
    "svg.fonttype": "none",  # the browser sets the words, so any alphabet shows
    "svg.hashsalt": "tailwise",
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],
    "font.size": 9.5,
    "axes.edgecolor": figures.REFERENCE,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": "#56616c",
    "ytick.color": "#56616c",
}


def render_page(
    title: str,
    sections: Sequence[Section],
    findings: Mapping[str, Sequence[Finding]],
    left_out: Sequence[str],
) -> str:
    """`findings` are by the title of their section."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tailwise.reports.page", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= {"spelled": grouping.spelled, "plain": grouping.plain, "data": _data}
    return templates.get_template("page.html").render(
        title=title,
        sections=sections,
        findings=findings,
        left_out=left_out,
        version=importlib.metadata.version("tailwise"),
        figures=figures,
        grouping=grouping,
        plot_stress=plot_stress,
        drawn=_drawn,
        written=written,
        counted=counted,
    )


def _drawn(plot: Callable[..., Figure | None], *arguments: object) -> str | None:
    """As an image, and not inline, so that nothing in one figure can reach the page."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = plot(*arguments), io.BytesIO()
        if figure is None:
            return None
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return _data(file.getvalue(), "image/svg+xml")


def _data(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
