"""`turbulence restore`: its options."""

from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from turbulence import media
from turbulence.cli.allocator import keep_freed_memory
from turbulence.cli.data_set import STEM, restore_data_set
from turbulence.cli.job import FIT_OPTIONS, Job
from turbulence.cli.options import Axes, Bayer, BitDepth, Channel, Device, Frames, Overwrite, parse_frames, parse_roi
from turbulence.cli.sharing import share_out, take_own_gpu
from turbulence.errors import InputError
from turbulence.media.reading import Choices

FOR_STILLS = ("keep",)
FOR_VIDEO = ("supervision", "codec", "crf", "rate", *FIT_OPTIONS)


def _video(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="Video", **more)


def _fit(text: str, **more: Any) -> Any:
    return Option(help=text, rich_help_panel="ConVRT's fit, for video", **more)


def _prior(text: str) -> Any:
    return _fit(text, show_default="on in paper")


def restore(
    context: Context,
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT", help="A video, a folder of images, image files, or a TIFF, SER, FITS or NumPy stack."
        ),
    ],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="OUTPUT",
            help="A still (.png, .tif, .jpg, .bmp) or video (.mp4, .mov, .mkv, or folder/). "
            "With {stem} in it, each INPUT gets its own.",
        ),
    ],
    preset: Annotated[
        Literal["fast", "default", "paper"],
        Option(help="fast takes the least time; default scores best; paper is TMFS or ConVRT as published."),
    ] = "default",
    frames: Frames = ":",
    roi: Annotated[str | None, Option(metavar="X,Y,W,H", help="Restore only this rectangle, in pixels.")] = None,
    bayer: Bayer = None,
    axes: Axes = None,
    channel: Channel = None,
    mask: Annotated[
        str | None, Option(metavar="FILE", help="A picture that is white over more overlays to pass through.")
    ] = None,
    keep: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of the frames that a still uses.", show_default="the sharper half"),
    ] = None,
    sharpen: Annotated[float, Option(metavar="S", help="Scale the sharpening; 0 only steadies.")] = 1.0,
    d_over_r0: Annotated[
        float | None, Option(metavar="X", help="The turbulence's strength, D/r0.", show_default="estimated")
    ] = None,
    sampling: Annotated[
        float | None, Option(metavar="Q", help="Pixels per lambda/D; 2 is Nyquist.", show_default="estimated")
    ] = None,
    bit_depth: BitDepth = None,
    tile: Annotated[
        int | None, Option(metavar="PIXELS", help="The longest side of a piece. Smaller needs less memory.")
    ] = None,
    work: Annotated[
        str | None, Option(metavar="FOLDER", help="Where finished pieces wait.", show_default="beside the output")
    ] = None,
    device: Device = None,
    seed: Annotated[int, Option(metavar="N", help="Seed of a network's random start.")] = 0,
    json: Annotated[
        str | None, Option(metavar="FILE", help="Record the estimates, settings, frames used and times.")
    ] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Write an HTML page that shows the result.")] = None,
    overwrite: Overwrite = False,
    supervision: Annotated[str | None, _video("Follow these frames of a per-frame restorer.", metavar="PATH")] = None,
    codec: Annotated[str | None, _video("An FFmpeg encoder.", metavar="NAME", show_default="by the suffix")] = None,
    crf: Annotated[float | None, _video("The encoder's rate factor; less is better.", metavar="N")] = None,
    rate: Annotated[float | None, _video("Frames a second.", metavar="FPS", show_default="the input's timing")] = None,
    steps: Annotated[
        int | None, _fit("Steps for each piece. It adds the fit to any preset.", metavar="N", show_default="6000")
    ] = None,
    lpips: Annotated[bool | None, _prior("The LPIPS loss.")] = None,
    clip: Annotated[bool | None, _prior("The CLIP text loss.")] = None,
    depth: Annotated[bool | None, _prior("Weight the warp's penalty by MiDaS disparity.")] = None,
    enhancer: Annotated[bool | None, _prior("The Real-ESRGAN enhancer.")] = None,
    positive: Annotated[str | None, _fit("What CLIP draws the frames towards.", metavar="TEXT")] = None,
    negative: Annotated[str | None, _fit("What CLIP draws them away from.", metavar="TEXT")] = None,
    weights: Annotated[str | None, _fit("The priors' weights, for offline use.", metavar="FOLDER")] = None,
) -> int:
    """Make one sharp picture of a still scene, or steady, sharp video."""
    options, is_video = context.params, media.wants_video(output)
    for name in FOR_STILLS if is_video else FOR_VIDEO:
        if options[name] is not None:
            flag = f"--{'no-' * (options[name] is False)}{name}"
            meant, asked = ("a still", "video") if is_video else ("video", "a still")
            raise InputError(f"{flag} is for {meant}, but {output} is {asked}.")
    Choices.of(bayer, axes, channel)
    parse_frames(frames)
    if roi is not None:
        parse_roi(roi)
    keep_freed_memory()
    take_own_gpu()
    if STEM in output:
        return restore_data_set(options)
    ((_, outcome),) = share_out([Job(options)], in_data_set=False)
    if isinstance(outcome, Exception):
        raise outcome
    return 0
