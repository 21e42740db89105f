"""A recorded game as an animated GIF."""

import os
import struct

from PIL import Image

from ten_chinese_env.display.pictures.scene import HEIGHT, WIDTH, draw
from ten_chinese_env.display.transcript import captions_of
from ten_chinese_env.records.record import Record
from ten_chinese_env.support.files import StrPath, atomic_file

_LAST_FRAME_SECONDS = 3
_HEADER = b"GIF89a" + struct.pack("<HH", WIDTH, HEIGHT)  # how each of our animations starts


def save_gif(record: Record, path: StrPath, viewer: int | None, seconds_per_play: float) -> None:
    """Write a frame for the deal and one for each play. It replaces only an earlier animation."""
    if os.path.isfile(path):
        with open(path, "rb") as existing:
            if existing.read(len(_HEADER)) not in (b"", _HEADER):
                raise ValueError(f"{path} exists and is no animation of a game; give another name")
    positions, captions = record.positions(), captions_of(record)

    def picture(index: int) -> Image.Image:
        return Image.fromarray(draw(positions[index], viewer, captions))

    # With one palette and no dithering, only what a play changes is stored again.
    samples = (0, len(positions) // 2, -1)
    sheet = Image.new("RGB", (WIDTH, HEIGHT * len(samples)))
    for row, index in enumerate(samples):
        sheet.paste(picture(index), (0, row * HEIGHT))
    palette = sheet.quantize(255, Image.Quantize.FASTOCTREE)
    frames = [
        picture(index).quantize(palette=palette, dither=Image.Dither.NONE)
        for index in range(len(positions))
    ]
    seconds = [seconds_per_play] * (len(frames) - 1) + [_LAST_FRAME_SECONDS]
    with atomic_file(path) as file:
        frames[0].save(
            file,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=[round(1000 * time) for time in seconds],
            loop=0,
        )
