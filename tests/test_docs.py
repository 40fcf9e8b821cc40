"""The manual's examples run, page by page, in order.

A `bash` or `python` block is run, and one with a `title` is saved as that file. Blocks marked `sh`
install things or take minutes, and are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tailwise
from tailwise import Highway, Reinforce, SampledQ, Sentinel, SentinelAC
from tailwise.settings import Settings

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
RUNNERS = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
METHODS = (
    "bandits",
    "bayesian-agents",
    "deep-agents",
    "games",
    "minimax-bayes",
    "planning",
    "risk-measures",
    "safety",
    "transfer",
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https:)([^#)]+)", text):
        assert (page.parent / link).exists(), link
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, title, code in BLOCK.findall(text):
        if title:
            (tmp_path / title).write_text(code, encoding="utf-8")
        elif language in RUNNERS:
            command = [*RUNNERS[language], code]
            ran = subprocess.run(command, cwd=tmp_path, env=os.environ | path, capture_output=True)
            assert ran.returncode == 0, f"{code}\n{ran.stderr.decode()}"


@pytest.mark.parametrize(
    ("settings", "page"),
    [
        (Highway(), "simulator"),
        *((kind(), "deep-agents") for kind in (Sentinel, SentinelAC, SampledQ, Reinforce)),
    ],
)
def test_every_setting_is_documented(settings, page):
    words = set(re.findall(r"\w+", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")))
    parts = [settings, *(value for _, value in settings if isinstance(value, Settings))]
    assert {name for part in parts for name, _ in part} - {"kind"} <= words


@pytest.mark.parametrize("page", METHODS)
def test_a_methods_page_has_the_common_pattern(page):
    text = BLOCK.sub("", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"))
    headings = re.findall(r"^## (.+)", text, re.MULTILINE)
    assert [*headings[:2], *headings[-2:]] == ["When to use it", "Example", "Limits", "Results"]


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert set(re.findall(r"^::: tailwise\.(\w+)$", text, re.MULTILINE)) >= set(tailwise.__all__)


def test_the_manual_names_only_benchmarks_that_exist():
    named = {name for page in PAGES for name in re.findall(r"benchmarks/\w+\.py", page.read_text())}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]
