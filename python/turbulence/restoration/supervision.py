"""Another restorer's frames, to take the place of the raw ones."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace

import numpy as np
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media.clip import Region
from turbulence.pixels import Kind, Pictures, as_float
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.remarks import counted

Supervision = Pictures | Iterable[Pictures] | Callable[[Pictures], Pictures]


def supervising_footage(
    supervision: Supervision, source: Pictures | Iterable[Pictures], frames: slice, roi: Region | None
) -> tuple[Footage, Footage, Kind]:
    """The supervision of the chosen frames and region, those frames themselves, and the kind of picture to give back.

    Its length and its size may each be that of the whole source, or of the choice.
    """
    raw = Footage(source, frames, roi)
    chosen = _shape(raw)
    if not chosen[3]:
        raise InputError(f"there is nothing to supervise: none of the input's {len(raw)} chosen frames can be read")
    if callable(supervision):
        supervision = _called(supervision, raw, chosen)
    footage = _open(supervision, raw.kind)
    found = _shape(footage)
    if found[:3] != chosen[:3]:
        whole = chosen
        if isinstance(source, Sized):
            whole = (len(source), *_shape(Footage(source, frames, None))[1:])
        if found[0] not in (chosen[0], whole[0]) or found[1:3] not in (chosen[1:3], whole[1:3]):
            part = f", of which {_describe(chosen)} are chosen" if chosen != whole else ""
            raise InputError(f"the supervision is {_describe(found)}, but the input is {_describe(whole)}{part}")
        footage = Footage(
            supervision if isinstance(supervision, Sized) else footage.read(range(len(footage))),
            slice(None) if found[0] == chosen[0] else frames,
            None if found[1:3] == chosen[1:3] else roi,
        )
    return footage, raw, raw.kind if found[3] == chosen[3] else replace(raw.kind, channel_axis=found[3] == 3)


def _called(restorer: Callable[[Pictures], Pictures], raw: Footage, shape: tuple[int, ...]) -> Iterator[Pictures]:
    """A restorer may be slow, so a wrong size or scale is refused at its first frame."""
    for index, frame in enumerate(raw.read(range(len(raw)))):
        restored = restorer(raw.kind.export(as_float(frame)))
        if index == 0 and (found := _shape(_open([restored], raw.kind)))[1:3] != shape[1:3]:
            raise InputError(
                f"the supervision gives frames of {found[2]} x {found[1]}, but the input is {_describe(shape)}"
            )
        yield restored


def _open(supervision: Pictures | Iterable[Pictures], output: Kind) -> Footage:
    """Many filters turn bytes into floats of 0 to 255, which would come out as white."""
    footage = Footage(supervision, slice(None), None)
    if not output.dtype.is_floating_point and (frame := _first_intact(footage)) is not None:
        low, high = np.percentile(as_float(frame).numpy(), [1, 99])
        if low < -0.5 or high > 1.5:  # a restorer that does not clip may overshoot
            raise InputError(
                f"the supervision runs from about {low:.4g} to {high:.4g}, but floats need 0 as black and 1 as white"
            )
    return footage


def _first_intact(footage: Footage) -> Tensor | None:
    return next((frame for frame in footage.salvage(range(len(footage))) if frame is not None), None)


def _shape(footage: Footage) -> tuple[int, ...]:
    """Frames, height, width and channels."""
    channels, height, width = getattr(_first_intact(footage), "shape", (0, 0, 0))
    return len(footage), height, width, channels


def _describe(shape: tuple[int, ...]) -> str:
    return f"{counted(shape[0], 'frame')} of {shape[2]} x {shape[1]}"
