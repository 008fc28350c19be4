"""What a restoration found, for people and for programs."""

import dataclasses
from typing import TYPE_CHECKING, Any

import turbulence

if TYPE_CHECKING:
    from turbulence.media import Clip
    from turbulence.restoration import Restoration, VideoRestoration


def summary(result: "Restoration | VideoRestoration") -> str:
    tilt = f"{result.tilt_rms:.2f} pixels rms"
    found = f"Tilt {tilt}"
    if result.d_over_r0 is not None:
        found = f"D/r0 {result.d_over_r0:.2f}, sampling {result.sampling:.2f} pixels per lambda/D, tilt {tilt}"
    return (
        f"{found}. Used {len(result.frames_used)} of {result.frames_read} frames, "
        f"in {sum(result.seconds.values()):.1f} s on {result.device}."
    )


def record(result: "Restoration | VideoRestoration", clip: "Clip", options: dict[str, Any]) -> dict[str, Any]:
    """The content of `--json`."""
    particular = {"cuts": result.cuts} if hasattr(result, "cuts") else {"fitted": result.frames_fitted}
    return {
        "version": turbulence.__version__,
        "options": options,
        "device": result.device,
        "estimates": {name: getattr(result, name) for name in ("d_over_r0", "sampling", "tilt_rms", "noise")},
        "tilt_correlation": dataclasses.asdict(result.tilt_correlation),
        "frames": {
            "read": result.frames_read,
            "used": result.frames_used,
            "files": clip.file_names(result.frames_used),
            "left_out": result.left_out,
            **particular,
        },
        "remarks": result.remarks,
        "seconds": result.seconds,
        "settings": dataclasses.asdict(result.settings),
    }
