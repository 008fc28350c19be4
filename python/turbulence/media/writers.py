"""Streaming frames out, to a video file or to a folder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

import numpy as np

from turbulence.errors import InputError, require_within
from turbulence.media.clip import Clip, describe
from turbulence.media.formats import MAX_FRAMES, Output, names_folder
from turbulence.media.outputs import check_outputs, draft_of, frames_in, put_in_place, remove_drafts, sync, writing
from turbulence.media.playback import Playback
from turbulence.media.precision import typical_frame
from turbulence.media.sound import sound_remarks
from turbulence.media.still_writer import encode_still
from turbulence.media.video_writer import encode_video

_Add = Callable[[np.ndarray], None]


class Writer:
    def __init__(self, add: _Add, like: np.ndarray, remarks: list[str]) -> None:
        self._add, self._expected = add, describe(like)
        self.remarks = remarks  # what of the source could not be kept
        self.count = 0

    def write(self, frame: np.ndarray) -> None:
        if describe(frame) != self._expected:
            raise InputError(f"Frame {self.count} to write is {describe(frame)}, but the output is {self._expected}.")
        if self.count == MAX_FRAMES:
            raise InputError(f"An output holds at most {MAX_FRAMES:,} frames.")
        self._add(frame)
        self.count += 1


@contextmanager
def open_writer(
    output: Output,
    first_frame: np.ndarray,
    *,
    source: Clip | None = None,
    frames: slice = slice(None),
    rate: float | None = None,
    codec: str | None = None,
    crf: float | None = None,
) -> Iterator[Writer]:
    """Write frames of the size and dtype of `first_frame`, which is not itself written.

    Entering checks the options. The frames go to a hidden draft, which replaces the output only on a clean exit, and
    never replaces any of `source`. The output keeps the timestamps, tags and sound that `source` has for `frames`,
    unless `rate` gives it new timing.
    """
    playback = Playback()
    if source is not None:
        check_outputs([output], source.paths, overwrite=True)
        playback = source.playback(frames)
    if rate is not None:
        require_within("the frame rate", rate, 0.001, 1000)  # Matroska counts milliseconds
        playback = playback.at_rate(Fraction(rate).limit_denominator(1001))
    with ExitStack() as drafting, ExitStack() as encoding:
        with writing(output):
            draft = drafting.enter_context(draft_of(output))
            remove_drafts(output)
            if names_folder(output):
                add, remarks = _add_to_folder(output, draft, first_frame, playback, codec, crf), []
            else:
                footage = first_frame if source is None else typical_frame(source, frames)
                video = encode_video(Path(output), draft, first_frame, footage, playback, codec, crf)
                add, remarks = encoding.enter_context(video), sound_remarks(playback)
        writer = Writer(writing(output)(add), first_frame, remarks)
        yield writer
        if not writer.count:
            raise InputError(f"{output} would hold no frame.")
        with writing(output):
            encoding.close()
            if draft.is_dir() and Path(output).is_dir():
                _replace_frames(Path(output), draft)
            else:
                put_in_place(draft, Path(output))


def _add_to_folder(
    output: Output, draft: Path, like: np.ndarray, playback: Playback, codec: str | None, crf: float | None
) -> _Add:
    if codec is not None or crf is not None:
        raise InputError(f"{output} is a folder of pictures; --codec and --crf are for video files.")
    draft.mkdir()
    suffix = ".tif" if like.dtype.kind == "f" else ".png"
    names = (draft / f"{number:06}{suffix}" for number in count())

    def add(frame: np.ndarray) -> None:
        path = next(names)
        path.write_bytes(encode_still(frame, suffix, playback))
        sync(path)

    return add


def _replace_frames(folder: Path, draft: Path) -> None:
    """The first frame goes first and comes last, so a folder that has it holds one whole clip."""
    for old in frames_in(folder):
        old.unlink()
    for new in reversed(frames_in(draft)):
        new.replace(folder / new.name)
