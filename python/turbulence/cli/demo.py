"""`turbulence demo`."""

from pathlib import Path

import numpy as np

import turbulence
from turbulence import media
from turbulence.cli.info import say_backends
from turbulence.cli.options import Device
from turbulence.cli.progress import show_progress
from turbulence.cli.results import summary
from turbulence.cli.text import say, say_table

PICTURE = Path(__file__).with_name("astronaut.png")  # Eileen Collins, by NASA; public domain
OUTPUT = Path("demo-before-after.png")
FRAMES = 20
D_OVER_R0 = 2.0
SAMPLING = 2.0
NOISE = 0.005  # rms, as a share of white

LABEL_HEIGHT = 28  # pixels
MARGIN = 4


def demo(device: Device = None) -> None:
    """Degrade a built-in picture, restore it, and write demo-before-after.png."""
    media.check_outputs([OUTPUT], [PICTURE], overwrite=True)
    truth = media.read_still(PICTURE)
    say(f"Simulating {FRAMES} frames of {media.describe(truth)} at D/r0 {D_OVER_R0:g} and sampling {SAMPLING:g}.")
    frames = np.asarray(
        turbulence.simulate(truth, d_over_r0=D_OVER_R0, sampling=SAMPLING, count=FRAMES, noise=NOISE, device=device)
    )
    say("Restoring them with the default preset, which is told neither number.")
    with show_progress() as progress:
        result = turbulence.restore_image(frames, device=device, progress=progress)
    say(summary(result))

    pictures = {
        "one frame": frames[0],
        "mean of frames": frames.mean(0).round().astype(truth.dtype),
        "restored": np.asarray(result.image),
    }
    say("Scores against the original; aligned ones forgive the mean warp, which no method can see:")
    header = ["", "PSNR", "SSIM", "aligned PSNR", "aligned SSIM"]
    say_table([header, *([label, *_scores(picture, truth)] for label, picture in pictures.items())])
    say("Back ends:")
    say_backends(result.device)
    media.write_still(OUTPUT, np.hstack([_labelled(*panel) for panel in (pictures | {"original": truth}).items()]))
    say(f"Wrote {OUTPUT}.")


def _scores(picture: np.ndarray, truth: np.ndarray) -> list[str]:
    from turbulence.evaluation import align, psnr, ssim

    cells = []
    for candidate in (picture, align(picture, truth)):
        cells += [f"{psnr(candidate, truth):.2f} dB", f"{ssim(candidate, truth):.3f}"]
    return cells


def _labelled(label: str, picture: np.ndarray) -> np.ndarray:
    import cv2

    panel = np.pad(picture, [(LABEL_HEIGHT, MARGIN), (MARGIN, MARGIN), (0, 0)], constant_values=255)
    cv2.putText(panel, label, (MARGIN, LABEL_HEIGHT - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return panel
