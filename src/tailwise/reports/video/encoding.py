"""Writing frames as they come, so that a long video takes no more memory than a short one."""

import contextlib
import itertools
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from tailwise.errors import extra

H264 = "-c:v libx264 -preset veryfast -crf 20 -pix_fmt yuv420p -movflags +faststart"
CLEAR = 255
"""The index of a GIF's pixel that keeps the colour of the frame before."""
WRONG_COLOUR, WRONG_SHARE, WRONG_MEAN = 40, 0.0005, 4
"""A palette is replaced when a frame's colours are this far off in this share, or on average."""


def write_mp4(path: Path, frames: Iterable[Image.Image], rate: float) -> None:
    """H.264, as every browser and player takes it. The frames' sides must be even."""
    frames = iter(frames)
    first = next(frames)
    program = extra("imageio_ffmpeg", "video").get_ffmpeg_exe()
    given = f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -r {rate} -i -"
    # Not by imageio's own writer, which forks beside JAX's threads, and ignores a failure.
    command = [program, *f"-v error -y {given} {H264}".split(), f"file:{path}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        with contextlib.suppress(BrokenPipeError):
            ffmpeg.stdin.writelines(frame.tobytes() for frame in itertools.chain([first], frames))
        complaint = ffmpeg.communicate()[1].decode(errors="replace").strip()
    if ffmpeg.returncode:
        raise OSError(f"ffmpeg failed: {complaint:.300}")


def write_gif(path: Path, frames: Iterable[Image.Image], rate: float) -> None:
    with path.open("wb") as file:
        file.writelines(gif_pieces(frames, rate))


def gif_pieces(frames: Iterable[Image.Image], rate: float) -> Iterator[bytes]:
    """A looping GIF, each frame of which holds only what has changed.

    Pillow's `save` would keep every frame until the end.
    """
    first_palette = palette = before = None
    for number, frame in enumerate(frames):
        indexed = palette and frame.quantize(palette=palette, dither=Image.Dither.NONE)
        if indexed is None or _is_off_colour(indexed, frame):
            palette, before = frame.quantize(CLEAR, Image.Quantize.FASTOCTREE), None
            indexed = frame.quantize(palette=palette, dither=Image.Dither.NONE)
        now = np.asarray(indexed)
        changes, box = now, (0, 0, *frame.size)
        if before is not None:
            changed = now != before
            changes = np.where(changed, now, np.uint8(CLEAR))
            box = Image.fromarray(changed).getbbox() or (0, 0, 1, 1)
        patch, before = Image.fromarray(changes).crop(box), now
        patch.putpalette(bytes(indexed.getpalette() or ()).ljust(3 * 256, b"\0"))
        if first_palette is None:
            first_palette = palette
            yield from GifImagePlugin.getheader(patch.copy(), info={"loop": 0})[0]
        # A GIF counts in hundredths of a second. Rounding each frame's end keeps the true speed.
        start, end = (round(100 * at / rate) for at in (number, number + 1))
        pieces = GifImagePlugin.getdata(
            patch,
            box[:2],
            duration=10 * (end - start),
            transparency=CLEAR,
            disposal=1,
            include_color_table=palette is not first_palette,
        )
        yield b"".join(pieces)
        pieces.clear()  # Pillow keeps the list in a class, until a full garbage collection
    yield b";"


def _is_off_colour(indexed: Image.Image, frame: Image.Image) -> bool:
    size = max(frame.width // 4, 1), max(frame.height // 4, 1)
    got, wanted = (
        np.asarray(image.resize(size, Image.Resampling.NEAREST).convert("RGB"), np.int16)
        for image in (indexed, frame)
    )
    errors = np.abs(got - wanted)
    return bool((errors > WRONG_COLOUR).mean() > WRONG_SHARE or errors.mean() > WRONG_MEAN)
