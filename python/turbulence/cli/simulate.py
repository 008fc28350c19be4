"""`turbulence simulate`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

import turbulence
from turbulence import media
from turbulence.cli.options import Axes, Bayer, BitDepth, Channel, Device, Frames, Overwrite, parse_frames
from turbulence.cli.progress import show_progress
from turbulence.cli.text import say, say_wrote
from turbulence.errors import InputError
from turbulence.media.archive_writer import open_archive
from turbulence.preprocess.remarks import counted


def _number(panel: str, metavar: str, text: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


_AIR, _PHYSICAL, _TIME, _MODEL = "The air", "Or the air from physical values, in SI units", "Time", "The model"
_CAMERA = "The camera"


def simulate(
    inputs: Annotated[list[str], Argument(metavar="INPUT", help="A picture, a folder of pictures or a video.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUTPUT", help="A video, a folder ending in /, or one picture.")
    ],
    d_over_r0: Annotated[float | None, _number(_AIR, "X", "The turbulence's strength, D/r0: 0 to 8.")] = None,
    sampling: Annotated[float | None, _number(_AIR, "Q", "Pixels per lambda/D: 0.25 to 8.", "2")] = None,
    footprint: Annotated[float | None, _number(_AIR, "PIXELS", "The aperture's width in the scene.", "50")] = None,
    map_file: Annotated[
        str | None,
        Option("--map", metavar="FILE", help="A grey picture: white gets --d-over-r0, black 0.", rich_help_panel=_AIR),
    ] = None,
    aperture: Annotated[float | None, _number(_PHYSICAL, "M", "The lens's diameter.")] = None,
    focal_length: Annotated[float | None, _number(_PHYSICAL, "M", "The lens's focal length.")] = None,
    pixel_pitch: Annotated[float | None, _number(_PHYSICAL, "M", "From one pixel to the next.")] = None,
    wavelength: Annotated[float | None, _number(_PHYSICAL, "M", "The light's wavelength.", "525e-9")] = None,
    distance: Annotated[
        float | None, Option("--range", metavar="M", help="From the camera to the scene.", rich_help_panel=_PHYSICAL)
    ] = None,
    cn2: Annotated[float | None, _number(_PHYSICAL, "C", "Cn2 in m^(-2/3), such as 1e-14.")] = None,
    wind: Annotated[str | None, _number(_TIME, "X,Y", "Apertures a frame, rightwards and downwards.")] = None,
    wind_speed: Annotated[str | None, _number(_TIME, "X,Y", "The same in m/s, with the physical values.")] = None,
    boiling: Annotated[
        float | None, _number(_TIME, "B", "The correlation lost each frame, 0 to 1.", "0 with wind, or else 1")
    ] = None,
    exposure: Annotated[
        float | None, _number(_TIME, "SHARE", "Of the time between frames, with wind or boiling.", "an instant")
    ] = None,
    exposure_time: Annotated[float | None, _number(_TIME, "S", "The same in seconds.")] = None,
    tilt: Annotated[bool, Option(help="Move the picture.", rich_help_panel=_MODEL)] = True,
    blur: Annotated[bool, Option(help="Blur the picture.", rich_help_panel=_MODEL)] = True,
    scatter: Annotated[
        bool, Option("--scatter/--gather", help="A PSF for each source or each output pixel.", rich_help_panel=_MODEL)
    ] = True,
    psf: Annotated[Literal["p2s", "exact"], Option(help="exact is slower.", rich_help_panel=_MODEL)] = "p2s",
    noise: Annotated[float, _number(_MODEL, "SIGMA", "The sensor's noise, as a share of white.", True)] = 0.0,
    lens: Annotated[float | None, _number(_CAMERA, "PIXELS", "The standard deviation of the lens's blur.")] = None,
    shot_noise: Annotated[float | None, _number(_CAMERA, "SIGMA", "The light's own noise, at white.")] = None,
    mosaic: Annotated[
        Literal["RGGB", "GRBG", "GBRG", "BGGR"] | None,
        Option(help="Sample colour through this Bayer mosaic.", rich_help_panel=_CAMERA),
    ] = None,
    gamma: Annotated[
        float | None, _number(_CAMERA, "G", "The tone curve of input and output; 2.4 is sRGB.", "1")
    ] = None,
    denoise: Annotated[float | None, _number(_CAMERA, "SIGMA", "Smooth away fine detail fainter than this.")] = None,
    sharpen: Annotated[float | None, _number(_CAMERA, "S", "The amount of an unsharp mask.")] = None,
    sharpen_radius: Annotated[float | None, _number(_CAMERA, "PIXELS", "Its radius.", "1")] = None,
    resize: Annotated[float | None, _number(_CAMERA, "S", "The frames' size, relative to the input's.", "1")] = None,
    compress: Annotated[
        Literal["h264", "hevc", "jpeg"] | None,
        Option(help="Pass the frames through this codec, whatever the output is.", rich_help_panel=_CAMERA),
    ] = None,
    quality: Annotated[float | None, _number(_CAMERA, "N", "Its CRF, or JPEG's quality.", "23, or 85")] = None,
    count: Annotated[int | None, Option(metavar="N", help="The frames to make of a still.", show_default="1")] = None,
    frames: Frames = ":",
    bayer: Bayer = None,
    axes: Axes = None,
    channel: Channel = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same air.")] = 0,
    truth: Annotated[
        str | None, Option(metavar="FILE", help="Write the tilts and Zernike coefficients to this .npz.")
    ] = None,
    bit_depth: BitDepth = None,
    rate: Annotated[
        float | None, Option(metavar="FPS", help="Frames a second.", show_default="the input's, or 25")
    ] = None,
    codec: Annotated[str | None, Option(metavar="NAME", help="The video's encoder.")] = None,
    crf: Annotated[float | None, Option(metavar="N", help="The video's loss; less is better.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Show a picture or a video as if through turbulent air."""
    if d_over_r0 is None and cn2 is None:
        raise InputError("Give the turbulence's strength: --d-over-r0, such as 2, or --cn2 with the physical values.")
    selection, clip = parse_frames(frames), media.open_clip(*inputs, bayer=bayer, axes=axes, channel=channel)
    if media.depth_to_write(output, np.dtype(np.float32), bit_depth, codec):
        clip = clip.unsigned(selection)
    first = next(clip.select(selection))
    available = len(range(len(clip))[selection])
    total = available if count is None else count
    depth = media.depth_to_write(output, first.dtype, bit_depth, codec)

    if depth is not None:
        media.check_levels(output, media.typical_frame(clip, selection), depth)

    def checked(frame: np.ndarray) -> np.ndarray:
        if depth is not None:
            media.check_fits_integers(frame)
            media.check_highlights(frame)
        return frame

    if not media.wants_video(output):
        _check_one_picture(output, total, rate=rate, codec=codec, crf=crf)
    if truth is not None and not truth.lower().endswith(".npz"):
        raise InputError(f"--truth must end in .npz, got {truth}.")
    outputs = [output] if truth is None else [output, truth]
    read = [*clip.paths, *([] if map_file is None else [Path(map_file)])]
    strength = d_over_r0 if map_file is None else _read_map(Path(map_file), d_over_r0)
    media.check_outputs(outputs, read, overwrite)

    settings: dict[str, Any] = {"d_over_r0": strength, "sampling": sampling, "footprint": footprint}
    settings |= {"aperture": aperture, "focal_length": focal_length, "pixel_pitch": pixel_pitch}
    settings |= {"wavelength": wavelength, "range": distance, "cn2": cn2}
    settings |= {"wind": _parse_pair("--wind", wind), "wind_speed": _parse_pair("--wind-speed", wind_speed)}
    settings |= {"boiling": boiling, "tilt": tilt, "blur": blur, "scatter": scatter, "psf": psf, "noise": noise}
    settings |= {"exposure": exposure, "exposure_time": exposure_time}
    steps: dict[str, Any] = {
        "lens": lens,
        "shot_noise": shot_noise,
        "bayer": mosaic,
        "gamma": gamma,
        "denoise": denoise,
    }
    steps |= {"sharpen": sharpen, "sharpen_radius": sharpen_radius, "resize": resize}
    steps |= {"codec": compress, "quality": quality}
    camera = turbulence.Camera(**{name: value for name, value in steps.items() if value is not None})
    settings["camera"] = None if camera == turbulence.Camera() else camera
    if wind_speed is not None or exposure_time is not None:
        settings["frame_rate"] = float(clip.playback(selection).rate) if rate is None else rate
    air = _describe(turbulence.SimulationSettings(**settings))
    source = checked(first) if available == 1 else map(checked, clip.select(selection))
    settings |= {"count": count, "seed": seed, "device": device, "bit_depth": depth, "truth": truth is not None}
    made: Iterator[Any] = turbulence.simulate_stream(source, **settings)

    like = np.zeros(camera.recorded_size(first.shape) + first.shape[2:], f"uint{depth}" if depth else first.dtype)
    timing: dict[str, Any] = {"source": clip, "frames": selection} if count is None else {}
    with ExitStack() as stack:
        record = None if truth is None else stack.enter_context(open_archive(Path(truth)))
        write = stack.enter_context(_open_output(output, like, rate=rate, codec=codec, crf=crf, **timing))
        say(f"Simulating {counted(total, 'frame')} of {media.describe(like)} {air}.")
        progress = stack.enter_context(show_progress())
        for done, each in enumerate(made, 1):
            write(each if record is None else each.frames)
            if record is not None:
                record.append(tilt=each.tilt, zernike=each.zernike)
                record.fixed = {"modes": np.array(each.modes), "spacing": np.array(each.spacing)}
            progress("simulating", done / total)
    for remark in clip.remarks:
        say(remark)
    say_wrote(outputs)


def _check_one_picture(output: str, total: int, **video_options: object) -> None:
    if total > 1:
        raise InputError(f"{output} holds one picture, not {total}. Write a video, or a folder ending in /.")
    for name, value in video_options.items():
        if value is not None:
            raise InputError(f"{output} is a picture; --{name} is for video files.")


@contextmanager
def _open_output(
    output: str, like: np.ndarray, source: media.Clip | None = None, frames: slice = slice(None), **options: Any
) -> Iterator[Callable[[np.ndarray], None]]:
    if media.wants_video(output):
        with media.open_writer(output, like, source=source, frames=frames, **options) as writer:
            yield writer.write
        for remark in writer.remarks:
            say(remark)
    else:
        yield lambda frame: media.write_still(output, frame, source=source, frames=frames)


def _read_map(path: Path, d_over_r0: float | None) -> np.ndarray:
    """Editors often save a grey picture as RGB."""
    if d_over_r0 is None:
        raise InputError("--map needs --d-over-r0, the strength where it is white.")
    clip = media.open_clip(str(path))
    if len(clip) > 1:
        raise InputError(f"--map must be one picture, which all frames share, and {path} has {len(clip)}.")
    picture = np.atleast_3d(clip.first())
    share = picture.mean(2) / (1 if picture.dtype.kind == "f" else np.iinfo(picture.dtype).max)
    if (picture != picture[..., :1]).any() or share.min() < 0 or share.max() > 1:
        raise InputError(f"--map must be grey, from black to white (0 to 1 in floats), and {path} is not.")
    return d_over_r0 * share


def _parse_pair(name: str, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{name} must be X,Y, rightwards and downwards, such as 0.2,0; got '{text}'.") from None
    return x, y


def _describe(settings: "turbulence.SimulationSettings") -> str:
    optics, (wind, boiling) = settings.optics, settings.motion
    strength = f"{'at' if settings.map is None else 'at up to'} D/r0 {optics.d_over_r0:.3g}"
    motion = "" if boiling == 1 else f", wind {wind[0]:.3g},{wind[1]:.3g} apertures a frame, boiling {boiling:g}"
    return f"{strength}, sampling {optics.sampling:.3g}, footprint {optics.footprint:.4g} pixels{motion}"
