"""The clean scenes of docs/papers.md, from scikit-image's photographs: `python scripts/sample_scenes.py FOLDER`."""

from pathlib import Path

import cv2
import numpy as np
import skimage.data
from reproduction import run, square

from turbulence import media

SIDE, FRAMES = 288, 16


def film(photo: np.ndarray, pan: float, passer: np.ndarray | None = None) -> list[np.ndarray]:
    """The view moves `pan` pixels a frame, and a disc of `passer` rolls by."""
    frames = []
    for time in range(FRAMES):
        frame = cv2.getRectSubPix(photo, (SIDE, SIDE), (photo.shape[1] / 2 + pan * time, photo.shape[0] / 2))
        if passer is not None:
            y, x = np.ogrid[:SIDE, :SIDE]
            inside = np.hypot(x - 110 - 2 * time, y - 170) < 45
            frame = np.where(inside[..., None], np.roll(passer[:SIDE, :SIDE], 2 * time, 1), frame)
        frames.append(frame)
    return frames


def main(folder: Path) -> None:
    """Write three images to FOLDER/images, and two clips to FOLDER/clips."""
    photos = {name: getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee")}
    for part in ("images", "clips"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name, photo in photos.items():
        path = folder / f"images/{name}.png"
        media.write_still(path, square(photo, SIDE, path))
    clips = {"pan": film(photos["coffee"], 1.5), "passer": film(photos["astronaut"], 0, photos["chelsea"][:, 90:])}
    for name, frames in clips.items():
        with media.open_writer(f"{folder}/clips/{name}/", frames[0]) as writer:
            for frame in frames:
                writer.write(frame)


if __name__ == "__main__":
    run(main)
