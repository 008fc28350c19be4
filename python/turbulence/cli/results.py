"""What a restoration found, for people and for programs."""

import dataclasses
from typing import TYPE_CHECKING, Any

import turbulence

if TYPE_CHECKING:
    from turbulence.media import Clip
    from turbulence.restoration import Restoration


def summary(result: "Restoration") -> str:
    return (
        f"D/r0 {result.d_over_r0:.2f}, sampling {result.sampling:.2f} pixels per lambda/D, "
        f"tilt {result.tilt_rms:.2f} pixels rms. Used {len(result.frames_used)} of {result.frames_read} frames, "
        f"in {sum(result.seconds.values()):.1f} s on {result.device}."
    )


def record(result: "Restoration", clip: "Clip", options: dict[str, Any]) -> dict[str, Any]:
    """The content of `--json`."""
    return {
        "version": turbulence.__version__,
        "options": options,
        "device": result.device,
        "estimates": {name: getattr(result, name) for name in ("d_over_r0", "sampling", "tilt_rms", "noise")},
        "frames": {
            "read": result.frames_read,
            "used": result.frames_used,
            "files": clip.file_names(result.frames_used),
        },
        "seconds": result.seconds,
        "settings": dataclasses.asdict(result.settings),
    }
