import itertools
import json
import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence
from probes import SafeOrGamble
from typer.testing import CliRunner

import tailwise
from tailwise import InputError
from tailwise.api.matches import Match
from tailwise.api.replaying import Studio
from tailwise.cli import app
from tailwise.reports.video import canvas
from tailwise.runs.taping import Worst, play_taped

DRIVER = "pretrained:highway-fast"


class Lottery(gymnasium.Env):
    """Lasts 1 to 12 steps, and fails if that is 7 or 9. Its picture brightens with each step."""

    observation_space, action_space = gymnasium.spaces.Box(0, 99), gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, rate=4):
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": rate}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, self.draw()
        return [self.length], {}

    def draw(self):
        return self.np_random.integers(1, 13)

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.length
        failed = ended and self.length in (7, 9)
        return [self.length], 1.0, failed, ended and not failed, {"failure": failed}

    def render(self):
        return np.full((10, 40, 3), 20 * self.steps, np.uint8)


class Unseeded(Lottery):
    lengths = itertools.cycle(range(1, 12))

    def draw(self):
        return next(self.lengths)


def frames_of(path, look=lambda frame: None):
    with Image.open(path) as gif:
        return [(frame.info["duration"], look(frame)) for frame in ImageSequence.Iterator(gif)]


def test_a_30_second_episode_gives_30_seconds_of_smooth_video(tmp_path):
    out = tmp_path / "new folder" / "idm.gif"
    line = [
        "replay",
        "idm",
        "--env",
        "highway-fast",
        "--episodes",
        "512",
        "--seed",
        "1",
        "--out",
        str(out),
    ]
    printed = json.loads(CliRunner().invoke(app, [*line, "--json"], catch_exceptions=False).stdout)
    assert (printed["path"], printed["seconds"]) == (str(out), 30)
    paint = frames_of(
        out, lambda frame: np.array(frame.crop((0, 95, 960, 96)).convert("L"))[0] > 200
    )
    assert [duration for duration, _ in paint] == [40] * 750
    # The lane markings slide back by the car's own 20 to 25 m/s, at 8 pixels to the metre.
    slides = [
        max(range(30), key=lambda by: np.sum(np.roll(before, -by) & after))
        for (_, before), (_, after) in itertools.pairwise(paint)
    ]
    assert 5 <= min(slides) <= max(slides) <= 9


def test_the_crashes_that_are_shown_are_those_that_evaluate_counts(tmp_path):
    scored = tailwise.evaluate(DRIVER)
    video = tailwise.replay(DRIVER, tmp_path / "a.gif", worst=2, seconds=1)
    assert (video.episodes, video.failures) == (2000, scored.failures)
    assert [shown.failed for shown in video.shown] == [scored.failures > at for at in (0, 1)]
    assert all(np.abs(scored.returns - shown.total_return).min() < 1e-9 for shown in video.shown)
    assert video.seconds == len(frames_of(tmp_path / "a.gif")) / 25 == 2 + min(video.failures, 2)


def test_a_hand_over_is_replayed_and_marked():
    policy = tailwise.load(DRIVER)
    policy.threshold = 0.0
    match, found = Match(policy, tailwise.HighwayFast(), fallback=True), Worst(1)
    with match.ready(512, 0) as ready:
        play_taped(*ready, 512, 0, [found])
    with Studio.opened(match, 512, 0) as studio:
        scene = studio.scene(found.tapes[0], 1, "a")
    autopilot = tailwise.evaluate("idm", "highway-fast", episodes=512)
    assert scene.film.total == pytest.approx(autopilot.returns.min())
    assert all(decision.handed_over for decision in scene.film.decisions)
    assert next(iter(scene)).getpixel((668, 8)) == ImageColor.getrgb(canvas.AMBER)


def test_a_hand_over_to_a_policy_of_ones_own_is_marked_on_a_road():
    policy = tailwise.load(DRIVER)
    policy.threshold = 0.0
    match, found = Match(policy, tailwise.HighwayFast(), fallback=tailwise.load(DRIVER)), Worst(1)
    with match.ready(512, 0) as ready:
        play_taped(*ready, 512, 0, [found])
    with Studio.opened(match, 512, 0) as studio:
        decisions = studio.scene(found.tapes[0], 1, "a").film.decisions
    assert all(decision.handed_over for decision in decisions)


def test_failures_come_first_and_then_the_lowest_returns_across_waves(tmp_path):
    returns = tailwise.evaluate("random", Lottery, episodes=45, seed=3).returns.tolist()
    wanted = sorted(returns, key=lambda total: (total not in (7, 9), total))[:12]
    assert {7, 9, 1} <= set(wanted)
    video = tailwise.replay("random", tmp_path / "a.gif", Lottery, episodes=45, seed=3, worst=12)
    assert [shown.total_return for shown in video.shown] == wanted


@pytest.mark.parametrize(("rate", "steps"), [(4, range(7)), (50, range(0, 7, 2))])
def test_a_gymnasium_environment_plays_at_its_own_rate(rate, steps, tmp_path):
    tailwise.replay("random", tmp_path / "a.gif", Lottery, env_settings={"rate": rate})
    frames = frames_of(tmp_path / "a.gif", lambda frame: frame.convert("L").getpixel((480, 99)))
    held = [7] * (rate // steps.step)  # the failure stays for a second
    assert [round(grey / 20) for _, grey in frames] == [*steps, *held]
    assert {duration for duration, _ in frames} == {1000 * steps.step / rate}


def test_highway_env_plays_at_true_speed_with_its_physics_steps(tmp_path, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    settings = {"config": {"duration": 2, "vehicles_count": 2}}
    env = "highway_env:highway-fast-v0"
    tailwise.replay("brake", tmp_path / "a.gif", env, episodes=2, env_settings=settings)
    frames = frames_of(
        tmp_path / "a.gif", lambda f: f.convert("L").crop((0, 32, 960, 270)).tobytes()
    )
    assert [duration for duration, _ in frames] == [200] * 10
    assert len({picture for _, picture in frames}) == 10


def test_an_environment_that_ignores_its_seed_is_filmed_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="did not repeat itself"):
        video = tailwise.replay("random", tmp_path / "a.gif", Unseeded, episodes=1)
    assert len(frames_of(tmp_path / "a.gif")) == video.shown[0].length + 4 * video.failures


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("a.avi", Lottery, {}, "must end in .gif or .mp4"),
        ("a.gif", Lottery, {"worst": 0}, "worst must be a whole number"),
        ("a.gif", Lottery, {"seconds": 601}, "seconds must be a whole number"),
        ("a.gif", Lottery(), {}, "render_mode='rgb_array'"),
        ("a.gif", SafeOrGamble, {"episodes": 10**7}, "has no `render` method"),
        ("a.mp4", Lottery, {}, r"pip install .*\[video\]"),
    ],
)
def test_what_cannot_be_filmed_is_refused_and_an_earlier_file_stays(
    name, env, options, message, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=message):
        tailwise.replay("random", tmp_path / name, env, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
