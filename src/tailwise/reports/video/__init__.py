"""Replays: frames drawn with Pillow, and written as GIF or MP4 one at a time."""
