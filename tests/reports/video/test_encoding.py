import subprocess
import weakref

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from tailwise.reports.video.encoding import write_gif, write_mp4


def moving_square(count):
    """Halfway, it takes a colour that no earlier frame had. Every position is held for two."""
    for at in range(count):
        pixels = np.full((24, 64, 3), (69, 74, 82), np.uint8)
        left = at // 2 % 56
        pixels[8:16, left : left + 8] = (62, 207, 142) if at < count / 2 else (240, 82, 79)
        yield Image.fromarray(pixels)


@pytest.mark.parametrize("rate", [1, 7.5, 15, 25, 26, 30])
def test_a_gif_keeps_true_time_at_rates_that_are_no_whole_number_of_hundredths(rate, tmp_path):
    write_gif(tmp_path / "a.gif", moving_square(90), rate)
    with Image.open(tmp_path / "a.gif") as gif:
        ends = np.cumsum([frame.info["duration"] for frame in ImageSequence.Iterator(gif)])
    np.testing.assert_allclose(ends, 1000 * np.arange(1, 91) / rate, atol=5.001)
    assert np.diff(ends).min() >= 20, "browsers slow down any shorter frame"


def test_a_gif_gives_back_its_frames_with_no_trails_and_with_late_colours(tmp_path):
    write_gif(tmp_path / "a.gif", moving_square(20), 25)
    with Image.open(tmp_path / "a.gif") as gif:
        for got, wanted in zip(ImageSequence.Iterator(gif), moving_square(20), strict=True):
            np.testing.assert_allclose(np.array(got.convert("RGB"), int), np.array(wanted), atol=4)


@pytest.mark.parametrize(("write", "name"), [(write_gif, "a.gif"), (write_mp4, "a.mp4")])
def test_frames_are_not_kept(write, name, tmp_path):
    given, alive = [], []

    def watched():
        for frame in moving_square(40):
            given.append(weakref.ref(frame))
            alive.append(sum(ref() is not None for ref in given))
            yield frame

    write(tmp_path / name, watched(), 25)
    assert len(alive) == 40
    assert max(alive) <= 3


def test_an_mp4_has_every_frame_at_its_rate_under_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path.relative_to(tmp_path) / "-y cvar:0.1.mp4"
    write_mp4(path, moving_square(45), 15)
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", path.absolute(), "-f", "rawvideo"]
    read = subprocess.run([*command, "-pix_fmt", "gray", "-"], capture_output=True, check=True)
    assert len(read.stdout) == 45 * 24 * 64
    assert b"Duration: 00:00:03.00" in read.stderr


def test_a_failure_of_ffmpeg_is_not_silent(tmp_path):
    with pytest.raises(OSError, match="ffmpeg failed"):
        write_mp4(tmp_path / "missing" / "a.mp4", moving_square(2), 25)
