"""Pictures to a GIF or MP4 file."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import imageio_ffmpeg
from PIL import Image

from dmfg_rllib.errors import InputError


def write_video(frames: Iterator[Image.Image], out: Path, per_second: int) -> None:
    """`frames` is first asked for a picture once `out` is known to be usable."""
    writer = {".gif": write_gif, ".mp4": _write_mp4}.get(out.suffix.lower())
    if writer is None:
        raise InputError(f"A replay is written as .gif or .mp4, not as '{out.name}'.")
    if out.exists():
        raise InputError(f"{out} already exists. Choose another --out, or remove it.")
    partial = out.with_name(f".partial-{out.name}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        try:
            writer(next(frames), frames, partial, per_second)
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror or error}.") from None


def write_gif(
    first: Image.Image, rest: Iterator[Image.Image], out: Path | BinaryIO, per_second: int
) -> None:
    quantised = (
        each.quantize(method=Image.Quantize.FASTOCTREE) for each in itertools.chain([first], rest)
    )
    next(quantised).save(
        out, "GIF", save_all=True, append_images=quantised, duration=1000 // per_second, loop=0
    )


def _write_mp4(first: Image.Image, rest: Iterator[Image.Image], out: Path, per_second: int) -> None:
    encoder = imageio_ffmpeg.write_frames(
        str(out.absolute()),
        first.size,
        fps=per_second,
        macro_block_size=2,
        ffmpeg_log_level="error",
    )
    encoder.send(None)
    try:
        for frame in itertools.chain([first], rest):
            encoder.send(frame.convert("RGB").tobytes())
    finally:
        encoder.close()
