"""`turbulence restore`."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from typer import Argument, Context, Option

import turbulence
from turbulence import media
from turbulence.cli.options import Device, parse_frames, parse_roi
from turbulence.cli.progress import show_progress
from turbulence.cli.results import record, summary
from turbulence.cli.text import say
from turbulence.errors import InputError
from turbulence.media.formats import VIDEO_SUFFIXES


def restore(
    context: Context,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="A folder of images, image files, a multi-page TIFF or a video.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The picture: .png, .tif, .jpg or .bmp.")],
    preset: Annotated[
        Literal["fast", "default", "paper"],
        Option(help="fast stacks and deconvolves; default goes on to fit every frame; paper is TMFS as published."),
    ] = "default",
    frames: Annotated[
        str, Option(metavar="A:B[:STEP]", help="Use frames A to B - 1, counted from 0.", show_default="all")
    ] = ":",
    roi: Annotated[str | None, Option(metavar="X,Y,W,H", help="Restore only this rectangle, in pixels.")] = None,
    sharpen: Annotated[float, Option(metavar="S", help="Scale the sharpening; 0 gives the plain stack.")] = 1.0,
    d_over_r0: Annotated[
        float | None, Option(metavar="X", help="The turbulence's strength, D/r0.", show_default="estimated")
    ] = None,
    sampling: Annotated[
        float | None, Option(metavar="Q", help="Pixels per lambda/D; 2 is Nyquist.", show_default="estimated")
    ] = None,
    bit_depth: Annotated[Literal[8, 16] | None, Option(help="Bits per sample.", show_default="the input's")] = None,
    device: Device = None,
    seed: Annotated[int, Option(metavar="N", help="Seed of the paper preset's random start.")] = 0,
    json_file: Annotated[
        str | None, Option("--json", metavar="FILE", help="Record the estimates, settings, frames used and times.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")] = False,
) -> None:
    """Make one sharp picture from footage of a still scene."""
    selection = parse_frames(frames)
    region = None if roi is None else parse_roi(roi)
    picture = _still_path(output)
    clip = media.open_clip(*inputs)
    first = next(clip.select(selection))
    depth = media.depth_to_write(picture, first.dtype, bit_depth)
    if depth is not None:
        _check_fits_integers(first)
    outputs = [picture] if json_file is None else [picture, Path(json_file)]
    media.check_outputs(outputs, [*map(Path, inputs), *clip.files], overwrite)

    chosen = range(len(clip))[selection]
    footage = f"{len(chosen)} frame{'s' * (len(chosen) > 1)} of {media.describe(first)}"
    part = f"the region {roi} of " if roi else ""
    bits = f"{depth}-bit " if depth else ""
    say(f"Restoring {part}{footage} to one {bits}still, {picture}, with the {preset} preset.")
    with show_progress() as progress:
        result = turbulence.restore_image(
            clip,
            preset=preset,
            frames=slice(chosen.start, chosen.stop, chosen.step),
            roi=region,
            sharpen=sharpen,
            d_over_r0=d_over_r0,
            sampling=sampling,
            bit_depth=depth,
            device=device,
            seed=seed,
            progress=progress,
        )
    media.write_still(picture, np.asarray(result.image))
    if json_file is not None:
        text = json.dumps(record(result, clip, context.params), indent=2)
        media.write_whole(Path(json_file), f"{text}\n".encode())
    say(summary(result))
    say(f"Wrote {' and '.join(map(str, outputs))}.")


def _still_path(output: str) -> Path:
    """Takes the text as typed, since `Path` drops a trailing slash."""
    if output.endswith(("/", os.sep)) or Path(output).suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"{output} asks for video, but only stills can be written. Give a name such as restored.png.")
    return Path(output)


def _check_fits_integers(frame: np.ndarray) -> None:
    """Floats become integers with 1 as white, which would turn counts or temperatures into a blank picture."""
    if frame.dtype.kind != "f":
        return
    low, high = np.percentile(frame, [1, 99])
    if low < -0.1 or high > 1.1:  # noise and highlights may stray a little
        raise InputError(
            f"The input's values run from about {low:.4g} to {high:.4g}, and 8 or 16 bits keep only 0 to 1. "
            "Write a .tif, without --bit-depth."
        )
