import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import tailwise
from tailwise import InputError
from tailwise.api.gathering import gather
from tailwise.api.pretrained import path_of
from tailwise.api.reporting import _drop_outdated_stress
from tailwise.api.stressing import Stress
from tailwise.cli import app
from tailwise.files import write_json
from tailwise.runs.stress import Effect

HOSTILE = """<img src=x onerror="document.title='$x$'"><script>{{7*7}}&amp;日本"""
QUICK_STRESS = {"box": {"g": (8, 12)}, "episodes": 4, "env_settings": {"max_episode_steps": 1}}
CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --window-size=800,600 --dump-dom"""
INSPECTOR = """<script>onload = () => document.body.textContent = JSON.stringify({
    title: document.title, scripts: document.scripts.length, text: document.body.innerText,
    images: [...document.images].map(image => image.naturalWidth),
    requests: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - innerWidth})</script>"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two seeds of two attitudes to a safe arm and a better but wilder one."""
    top, arms = tmp_path_factory.mktemp("sweep"), {"means": [0, 1], "spreads": [0.1, 2]}
    for risk, folder in (("cvar:0.1", HOSTILE), ("mean", "mean")):
        for seed in (4, 5):
            options = {"env_settings": arms, "agent_settings": {"risk": risk}, "episodes": 256}
            out = top / folder / str(seed)
            tailwise.train("bandit", "thompson", steps=500, seed=seed, out=out, **options)
    return top


@pytest.fixture(scope="module")
def page(sweep, tmp_path_factory):
    """The sweep, and a driver with a stress test."""
    top = tmp_path_factory.mktemp("page")
    run = shutil.copytree(path_of("pretrained:highway-fast"), top / "driver")
    nominal, worst = (
        tailwise.evaluate(name, "highway-fast", episodes=300) for name in (run, "idle")
    )
    effect = Effect([3, 2], [(2.5, 3.5), (1.5, 2.5)], [0.1, 0.5], [(0, 0.2), (0.4, 0.6)])
    found = {"density": 1.5}, "failure_rate", {"density": effect}, {}, 1000
    write_json(run / "stress.json", Stress({"density": (1, 2)}, nominal, worst, *found).summary())
    out = top / "page.html"
    return tailwise.report([top / "driver", sweep], out, title=HOSTILE, episodes=512, replays=1)


def test_a_stress_test_of_an_earlier_checkpoint_is_not_shown(tmp_path):
    run = shutil.copytree(path_of("pretrained:highway-fast"), tmp_path / "driver")
    stored = tailwise.stress("random", "Pendulum-v1", **QUICK_STRESS).summary()
    last = json.loads((run / "evaluation.json").read_text())["steps"]
    for steps, is_shown in ((last, True), (1024, False)):
        write_json(run / "stress.json", stored | {"steps": steps})
        (found,), _ = gather([run])
        _drop_outdated_stress(found)
        assert bool(found.stress) == is_shown
    assert "at step 1,024" in found.notes[0]


def text_of(path):
    source = re.sub(r"<style>.*</style>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def copied(sweep, tmp_path, **changes):
    """One run, with another name for its `env` or `agent`."""
    run = shutil.copytree(sweep / "mean" / "4", tmp_path / "runs" / "a")
    record = json.loads((run / "run.json").read_text())
    for part, name in changes.items():
        record[part]["name"] = name
    (run / "run.json").write_text(json.dumps(record))
    return run


def test_the_conclusions_are_those_of_evaluate_on_each_seeds_own_episodes(page, sweep):
    assert list(page.findings) == ["highway-fast", "bandit"]
    runs = enumerate(sorted((sweep / "mean").iterdir()))
    means = [tailwise.evaluate(run, episodes=512, seed=seed).mean_return for seed, run in runs]
    leader, comparison, _ = page.findings["bandit"]
    assert leader.startswith("A (risk=mean) had the highest mean return.")
    assert float(re.search(r"Mean return (\S+)", leader)[1]) == pytest.approx(
        np.mean(means), abs=5e-3
    )
    assert "B (risk=cvar:0.1) has a lower mean return and a higher worst quarter" in comparison


def test_each_section_has_what_applies_to_it_and_nothing_else(page):
    _, road, bandit = text_of(page.path).split("Results on")
    only_road = "Safety against speed", "Predicted against", "Under stress", "The worst episodes"
    assert all(heading in road and heading not in bandit for heading in only_road)
    assert all(h in road and h in bandit for h in ("Paired", "The tail of the returns", "Learning"))
    assert "failure rate" not in bandit
    assert any("matters most is density" in finding for finding in page.findings["highway-fast"])


def test_the_page_is_one_modest_file_with_no_address_or_absolute_path(page, tmp_path_factory):
    source = page.path.read_text(encoding="utf-8")
    assert len(source) < 2e6
    assert not re.findall(r"""(?:src|href)="(?!data:|#)|url\(|@import|https?:""", source)
    plots = [base64.b64decode(text) for text in re.findall(r'svg\+xml;base64,([^"]+)', source)]
    words = " ".join(word for plot in plots for word in ElementTree.fromstring(plot).itertext())
    assert "Crash rate against speed" in words
    assert str(tmp_path_factory.getbasetemp()) not in source + words


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_in_a_browser_every_image_loads_and_names_stay_text(page, tmp_path):
    # Without its security policy, so that the escaping alone must hold.
    source = re.sub(r"<meta http-equiv.*>", "", page.path.read_text(encoding="utf-8"))
    (tmp_path / "a.html").write_text(source + INSPECTOR, encoding="utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags = [*CHROMIUM_FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    command = ["chromium", *flags, (tmp_path / "a.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=180, check=True).stdout.decode()
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["scripts"], seen["requests"]) == (HOSTILE, 1, 0)
    assert f"{HOSTILE}/4" in seen["text"]
    assert len(seen["images"]) == 11
    assert min(seen["images"]) > 0
    assert seen["overflow"] <= 0


def test_runs_are_named_by_the_least_that_tells_them_apart(sweep):
    def names(*places):
        return [run.name for run in gather(places)[0]]

    assert names(sweep / "mean") == ["4", "5"]
    assert names(sweep / "mean/4", "pretrained:highway-fast") == ["4", "pretrained:highway-fast"]
    assert names(sweep / "mean/4", sweep / HOSTILE / "4") == ["mean/4", f"{HOSTILE}/4"]


@pytest.mark.parametrize("part", ["env", "agent"])
def test_code_that_a_run_names_is_not_imported_and_the_stored_figures_stand_in(
    part, sweep, tmp_path, monkeypatch
):
    (tmp_path / "planted.py").write_text("from tailwise.envs.bandit import Bandit")
    monkeypatch.syspath_prepend(tmp_path)
    run = copied(sweep, tmp_path, **{part: "planted:Bandit"})
    with pytest.warns(UserWarning, match="imports no code"):
        made = tailwise.report(run, tmp_path / "a.html", episodes=512)
    assert "planted" not in sys.modules
    assert "imports no code because a file names it" in text_of(made.path)
    stored = json.loads((run / "evaluation.json").read_text())["evaluation"]["mean_return"]
    (findings,) = made.findings.values()
    assert float(re.search(r"Mean return (\S+)", findings[0])[1]) == pytest.approx(stored, abs=5e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unfinished_and_damaged_runs_are_named_and_the_command_goes_on(sweep, tmp_path):
    run = copied(sweep, tmp_path)
    (run / "metrics.csv").write_text("".join((run / "metrics.csv").open().readlines()[:3]))
    (run / "checkpoint.safetensors").unlink()
    for name in ("evaluation.json", "stress.json", "../b/run.json"):
        (run / name).resolve().parent.mkdir(exist_ok=True)
        (run / name).write_text("[")
    (tmp_path / "runs" / "loop").symlink_to(tmp_path / "runs")
    out = tmp_path / "a.html"
    line = ["report", str(run.parent), str(run), "--out", str(out), "--episodes", "512", "--json"]
    printed = json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)
    assert (printed["path"], printed["runs"]) == (str(out), ["runs/a"])
    text = text_of(out)
    for words in ("b is left out", "(unfinished)", "no checkpoint", "stress.json is damaged"):
        assert words in text
    assert "evaluation.json is damaged" in text
    assert str(tmp_path) not in text


@pytest.mark.parametrize(
    ("place", "name", "options", "message"),
    [
        ("mean", "mean/4/run.json", {}, "must end in .html"),
        ("missing", "a.html", {}, "there is no folder"),
        ("mean/4/tensorboard", "a.html", {}, "has none below it"),
        ("mean", "a.html", {"episodes": 10**6}, "episodes must be a whole number"),
        ("mean", "a.html", {"envs": ["os:system"]}, "no run was trained on os:system"),
    ],
)
def test_bad_requests_are_refused(place, name, options, message, sweep):
    with pytest.raises(InputError, match=message):
        tailwise.report(sweep / place, sweep / name, **options)
