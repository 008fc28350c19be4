"""`simulate`: the caller's pictures in, and frames of the same kind out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, starmap
from typing import Any, Literal, overload

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media.formats import MAX_FRAMES
from turbulence.pixels import Kind, Pictures, as_float, as_tensor, choose_device, is_one_picture, require_bit_depth
from turbulence.simulation.codecs import compress_stream
from turbulence.simulation.distortion import Distortions
from turbulence.simulation.settings import SimulationSettings, require_seed, require_whole

Source = Pictures | Iterable[Pictures]


@dataclass(frozen=True)
class Simulation:
    """Frames and their truth, all NumPy or all torch. Of one frame in a stream, they lack the first axis."""

    frames: Pictures
    tilt: Pictures
    """dx and dy in pixels, NumPy (T, H, W, 2) or torch (T, 2, H, W): a frame shows at p the scene's p + tilt(p)."""
    zernike: Pictures
    """Radians at every `spacing`-th pixel, NumPy (T, h, w, modes) or torch (T, modes, h, w)."""
    modes: range
    """Noll's indices."""
    spacing: int


@overload
def simulate(pictures: Source, *, truth: Literal[False] = False, **options: Any) -> Pictures: ...
@overload
def simulate(pictures: Source, *, truth: Literal[True], **options: Any) -> Simulation: ...
def simulate(pictures: Source, *, truth: bool = False, **options: Any) -> Pictures | Simulation:
    """A still or a video, as seen through uniform turbulent air.

    A still is NumPy (H, W[, C]) or torch (C, H, W). A video is NumPy (T, H, W[, C]), torch (T, C, H, W), or any
    iterable of stills. NumPy with three axes is a still if the last is at most 4 long, and otherwise grey video.
    The frames are of the same kind, along a first axis. Gradients flow back to a tensor.

    Args:
        truth: return a `Simulation`, which also has the tilts and the Zernike coefficients.
        count: the frames to make of a still; 1 if not given.
        seed, device, bit_depth: 0, a GPU if there is one, and the pictures' own, if not given.
        d_over_r0, sampling, footprint: the optics, or else
        aperture, focal_length, pixel_pitch, wavelength, range, cn2: the same in SI units.
        wind, wind_speed, frame_rate, boiling: how frames follow each other; independently, if not given.
        exposure, exposure_time: how long the shutter is open, in frames or in seconds; an instant, if not given.
        camera: a `Camera`: lens, sensor, tone curve, processing and codec.
        tilt, blur, scatter, psf, noise: the parts of the model. `SimulationSettings` describes each of these.

    >>> simulate(torch.rand(3, 32, 48), d_over_r0=2, count=4).shape
    torch.Size([4, 3, 32, 48])
    >>> simulate(np.zeros((5, 32, 48), np.uint8), d_over_r0=2, wind=(0.2, 0), truth=True).tilt.shape
    (5, 32, 48, 2)
    """
    batches = list(_batches(pictures, truth, **options))
    frames = _join([frames for frames, _ in batches])
    truths = [each for _, each in batches if each is not None]
    if not truths:
        return frames
    tilt, zernike = _join([each.tilt for each in truths]), _join([each.zernike for each in truths])
    return replace(truths[0], frames=frames, tilt=tilt, zernike=zernike)


@overload
def simulate_stream(pictures: Source, *, truth: Literal[False] = False, **options: Any) -> Iterator[Pictures]: ...
@overload
def simulate_stream(pictures: Source, *, truth: Literal[True], **options: Any) -> Iterator[Simulation]: ...
def simulate_stream(pictures: Source, *, truth: bool = False, **options: Any) -> Iterator[Pictures | Simulation]:
    """The frames of `simulate`, one at a time and in bounded memory. It reads a few frames ahead.

    >>> [frame.shape for frame in simulate_stream((np.ones((4, 6)) for _ in range(2)), d_over_r0=1)]
    [(4, 6), (4, 6)]
    """
    return (
        frame if found is None else replace(found, frames=frame, tilt=found.tilt[index], zernike=found.zernike[index])
        for frames, found in _batches(pictures, truth, **options)
        for index, frame in enumerate(frames)
    )


def _batches(
    pictures: Source,
    truth: bool,
    *,
    count: int | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    bit_depth: int | None = None,
    **settings: Any,
) -> Iterator[tuple[Pictures, Simulation | None]]:
    """Checks everything that it can at once, and then works as it is read."""
    checked, seed = SimulationSettings(**settings), require_seed(seed)
    require_bit_depth(bit_depth)
    is_still = _is_still(pictures)
    if count is not None:
        require_whole("count", count, 1, MAX_FRAMES)
        if not is_still:
            raise InputError("count is for a still; a video gets one frame for each of its own")
    frames: Iterator[Any] = iter([pictures] if is_still else pictures)
    first = next(frames, None)
    if first is None:
        raise InputError("the video has no frame")
    kind = Kind.of(first).with_depth(bit_depth)
    stays = device is None and isinstance(first, Tensor) and first.is_cuda  # on its own GPU, of several
    chosen = first.device if stays else choose_device(device)
    scene = _finite(_as_scene(first, first, 0, chosen), 0)
    distortions = Distortions(checked, (scene.shape[2], scene.shape[3]), seed, chosen)
    step = min(max((2**18 if chosen.type == "cpu" else 2**23) // scene[0, 0].numel(), 1), 32)

    def scenes() -> Iterator[tuple[Tensor, int]]:
        if is_still:
            total = count or 1
            yield from ((scene, min(step, total - done)) for done in range(0, total, step))
            return
        rest = (_as_scene(frame, first, index, chosen) for index, frame in enumerate(frames, 1))
        every, done = chain([scene], rest), 0
        while batch := list(islice(every, step)):
            yield _finite(_join(batch), done), len(batch)
            done += len(batch)

    def run(scenes: Tensor, length: int) -> tuple[Tensor, Simulation | None]:
        distortion = distortions.next(length)
        if not truth:
            return distortion.uncompressed(scenes), None
        tilt, zernike = map(Kind(torch.float32, kind.device, True).export, (distortion.tilt, distortion.zernike))
        return distortion.uncompressed(scenes), Simulation(
            torch.empty(0), tilt, zernike, distortion.modes, distortion.spacing
        )

    def exported(frames: Tensor, found: Simulation | None) -> tuple[Pictures, Simulation | None]:
        made = kind.export(frames)
        return made, found and replace(found, frames=made)

    made: Iterator[tuple[Tensor, Simulation | None]] = starmap(run, scenes())
    if camera := checked.camera:
        camera.check_light(scene)
        made = _compressed(made, camera.codec, camera.quality) if camera.codec else made
    return starmap(exported, made)


def _compressed(
    batches: Iterator[tuple[Tensor, Simulation | None]], codec: str, quality: float | None
) -> Iterator[tuple[Tensor, Simulation | None]]:
    """The same batches, through one encoder. Their truths wait while it holds frames back."""
    waiting: deque[tuple[int, Simulation | None]] = deque()

    def frames() -> Iterator[Tensor]:
        for batch, found in batches:
            waiting.append((len(batch), found))
            yield from batch

    decoded = compress_stream(frames(), codec, quality)
    for first in decoded:
        length, found = waiting.popleft()
        yield as_float(torch.stack([first, *islice(decoded, length - 1)])), found


def _is_still(pictures: Source) -> bool:
    if isinstance(pictures, str | bytes) or not isinstance(pictures, Iterable):
        raise InputError(f"pictures must be an array, a tensor or an iterable of those, got {type(pictures).__name__}")
    if isinstance(pictures, np.ndarray | Tensor) and pictures.ndim > 4:
        raise InputError(f"pictures must be one still or one video, of at most 4 axes; got {tuple(pictures.shape)}")
    return is_one_picture(pictures)


def _as_scene(frame: Pictures, first: Pictures, index: int, device: torch.device) -> Tensor:
    """(1, C, H, W) floats. It is a copy, since a source may reuse its buffer."""
    tensor = frame if isinstance(frame, Tensor) and frame.ndim == 3 else as_tensor(frame)
    if (frame.shape, frame.dtype) != (first.shape, first.dtype):
        found, expected = (f"{each.dtype} {tuple(each.shape)}" for each in (frame, first))
        raise InputError(f"frame {index} is {found}, but the frames before it are {expected}")
    if tensor.numel() == 0:
        raise InputError(f"the picture is empty: its shape is {tuple(frame.shape)}")
    return as_float(tensor.to(device))[None]


def _finite(scenes: Tensor, first_index: int) -> Tensor:
    """The blur would spread one NaN over whole rows."""
    sound = scenes.detach().sum((1, 2, 3)).isfinite().tolist()
    if not all(sound):
        raise InputError(f"frame {first_index + sound.index(False)} has pixels that are NaN or infinite")
    return scenes


def _join(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts) if isinstance(parts[0], Tensor) else np.concatenate(parts)
