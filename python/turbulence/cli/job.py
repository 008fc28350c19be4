"""One clip's restoration, from its files to the outputs."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import turbulence
from turbulence import media
from turbulence.cli.options import parse_frames, parse_roi
from turbulence.cli.progress import show_progress
from turbulence.cli.report import write_report
from turbulence.cli.results import record, summary
from turbulence.cli.text import say, say_wrote
from turbulence.media.clip import Region
from turbulence.preprocess.remarks import counted

if TYPE_CHECKING:
    from turbulence.progress import Progress
    from turbulence.restoration import Restoration, VideoRestoration
    from turbulence.settings import Settings

_COMMON = ("preset", "sharpen", "d_over_r0", "sampling", "seed", "tile")
_PRIORS = ("lpips", "clip", "depth", "enhancer")
_FIT = ("weights", "positive", "negative")
FIT_OPTIONS = ("steps", *_PRIORS, *_FIT)


@dataclass(frozen=True)
class Chosen:
    """The frames and the region of a clip that are restored."""

    clip: media.Clip
    frames: slice
    roi: Region | None

    def __len__(self) -> int:
        return len(range(len(self.clip))[self.frames])

    @cached_property
    def first(self) -> np.ndarray:
        return self.clip.first(self.frames, self.roi)


class Job:
    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are the command's. No file is opened yet."""
        self.options, self.output = options, options["output"]
        self.outputs: list[str] = [options[name] for name in ("output", "json", "report") if options[name] is not None]
        self.sources = [
            Path(path) for path in (*options["inputs"], options["supervision"], options["mask"]) if path is not None
        ]
        self._is_video = media.wants_video(self.output)

    def settings(self) -> "Settings":
        """What the options come to, once they are checked. This loads torch."""
        from turbulence.settings import choose_convrt, choose_settings, for_still, for_video

        options = self.options
        settings = choose_settings(**self._named(*_COMMON))
        if not self._is_video:
            return for_still(settings, options["keep"])
        convrt = choose_convrt(settings.convrt, options["steps"], self._named(*_PRIORS), **self._named(*_FIT))
        return for_video(settings, convrt, options["supervision"] is not None)

    def check_options(self) -> None:
        """Refuse what no input could make right."""
        from turbulence.pixels import choose_device
        from turbulence.priors import check_priors

        settings = self.settings()
        media.depth_to_write(self.output, np.dtype(np.uint8), self.options["bit_depth"], self.options["codec"])
        choose_device(self.options["device"])
        if settings.convrt:
            check_priors(settings.convrt.priors)

    def run(self, work: Path, overwrite: bool, before_writing: Callable[[], object]) -> None:
        options, chosen, supervision = self.options, *self._open()
        depth = self._depth(chosen)
        first = chosen.first if supervision is None else supervision.first()
        if options["mask"] is not None:  # before the plan is told
            from turbulence.preprocess.mask import read_mask

            read_mask(options["mask"], chosen.clip.first(chosen.frames).shape[:2], chosen.roi)
        if depth is not None:
            values = chosen if supervision is None else Chosen(supervision, slice(None), None)
            typical = media.typical_frame(values.clip, values.frames, values.roi)
            media.check_fits_integers(typical)
            media.check_levels(self.output, typical, depth)
            for frame in values.clip.salvage(values.frames, values.roi) if typical.dtype.kind == "f" else ():
                if frame is not None:
                    media.check_highlights(frame)
        files = [*self.sources, *chosen.clip.paths, *(supervision.paths if supervision else [])]
        media.check_outputs(self.outputs, files, overwrite)
        for output in self.outputs:
            media.remove_drafts(output)
        with ExitStack() as stack:
            write, remarks = None, []
            if self._is_video:
                like = np.zeros(
                    chosen.first.shape[:2] + first.shape[2:], f"uint{depth}" if depth else chosen.first.dtype
                )
                encoding = self._named("rate", "codec", "crf")
                opening = media.open_writer(self.output, like, source=chosen.clip, frames=chosen.frames, **encoding)
                writer = stack.enter_context(opening)
                write, remarks = writer.write, writer.remarks
            with show_progress(self._plan(chosen, depth)) as progress:
                result = self._restore(chosen, supervision, work, progress, write)
            media.check_outputs(self.outputs, files, overwrite)  # hours may have passed
            before_writing()
        result = replace(result, remarks=[*chosen.clip.remarks, *result.remarks, *remarks])
        still = None if self._is_video else np.asarray(result.image)  # type: ignore[union-attr]
        if still is not None:
            media.write_still(self.output, still, source=chosen.clip, frames=chosen.frames)
        if options["json"] is not None:
            text = json.dumps(record(result, chosen.clip, dict(options)), indent=2)
            media.write_whole(Path(options["json"]), f"{text}\n".encode())
        if options["report"] is not None:
            after = media.open_clip(self.output) if still is None else [still]
            title = Path(self.output).name
            write_report(Path(options["report"]), result, chosen.clip, after, title, chosen.frames, chosen.roi)
        for line in (*result.remarks, summary(result)):
            say(line)
        say_wrote(self.outputs)

    def assist(self, work: Path, progress: "Progress") -> None:
        """Do the same work as the process that runs this job, and so take pieces off it, but write nothing."""
        self._restore(*self._open(), work, progress, lambda _: None)

    def _named(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names}

    def _open(self) -> tuple[Chosen, media.Clip | None]:
        options, clip = (
            self.options,
            media.open_clip(*self.options["inputs"], **self._named("bayer", "axes", "channel")),
        )
        indices = range(len(clip))[parse_frames(options["frames"])]
        roi = None if options["roi"] is None else parse_roi(options["roi"])
        supervision = None if options["supervision"] is None else media.open_clip(options["supervision"])
        frames = slice(indices.start, indices.stop, indices.step)
        if media.depth_to_write(self.output, np.dtype(np.float32), options["bit_depth"], options["codec"]):
            clip, supervision = clip.unsigned(frames, roi), supervision and supervision.unsigned()
        return Chosen(clip, frames, roi), supervision

    def _depth(self, chosen: Chosen) -> int | None:
        return media.depth_to_write(self.output, chosen.first.dtype, self.options["bit_depth"], self.options["codec"])

    def _plan(self, chosen: Chosen, depth: int | None) -> str:
        import torch

        from turbulence.pixels import choose_device
        from turbulence.restoration import still, video

        settings, shape = self.settings(), np.atleast_3d(chosen.first).transpose(2, 0, 1).shape
        seconds = (video if self._is_video else still).expected_seconds(settings, len(chosen), shape)
        if choose_device(self.options["device"]).type == "cpu":
            time = f"about {_duration(seconds * (2 / min(torch.get_num_threads(), 16)) ** 0.75)}"
        else:  # no GPU has been measured
            time = f"less than {_duration(seconds)}"
        footage = f"{counted(len(chosen), 'frame')} of {media.describe(chosen.first)}"
        part = f", the region {self.options['roi']}," if chosen.roi else ""
        bits = f"{depth}-bit " if depth else ""
        goal = f"{bits}video" if self._is_video else f"one {bits}still"
        return f"Restoring {footage}{part} to {goal}, {self.output}, with the {settings.preset} preset, in {time}."

    def _restore(
        self,
        chosen: Chosen,
        supervision: media.Clip | None,
        work: Path,
        progress: "Progress",
        write: Callable[[Any], object] | None,
    ) -> "Restoration | VideoRestoration":
        common: dict[str, Any] = self._named(*_COMMON, "device", "mask") | {
            "frames": chosen.frames,
            "roi": chosen.roi,
            "bit_depth": self._depth(chosen),
            "work": work,
            "progress": progress,
        }
        if not self._is_video:
            return turbulence.restore_image(chosen.clip, keep=self.options["keep"], **common)
        fit = self._named(*FIT_OPTIONS)
        return turbulence.restore_video(chosen.clip, supervision=supervision, write=write, **fit, **common)


def _duration(seconds: float) -> str:
    """
    >>> [_duration(seconds) for seconds in (0.2, 44, 600, 20_000)]
    ['1 s', '44 s', '10 min', '6 h']
    """
    length, unit = (1, "s") if seconds < 100 else (60, "min") if seconds < 7200 else (3600, "h")
    return f"{math.ceil(seconds / length)} {unit}"
