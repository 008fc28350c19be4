"""ConVRT's table, with each prior on and off, on any clean clips: `python scripts/reproduce_convrt.py FOLDER`."""

import pkgutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from reproduction import (
    Json,
    Method,
    Only,
    Seed,
    Size,
    check_rows,
    entries,
    restore_all,
    run,
    say_means,
    square,
    write_json,
)
from typer import Argument, Option

from turbulence import InputError, media, restore_video, simulate
from turbulence.cli.text import say
from turbulence.convrt.paper import MAX_STEPS, FieldSettings
from turbulence.evaluation import Case, Comparison, compare
from turbulence.media.formats import CLIP_SUFFIXES
from turbulence.optics.parameters import MAX_D_OVER_R0, Optics
from turbulence.optics.psf import radial_frequency, short_exposure_mtf
from turbulence.pixels import Kind, as_float, as_tensor, choose_device
from turbulence.priors import PriorSettings, load_priors
from turbulence.priors.sources import SOURCES

MARGIN = 16  # pixels, mirrored, that keep the Wiener filter from wrapping around
NOISE_TO_SIGNAL = 0.02


def wiener(optics: Optics, frame: np.ndarray) -> np.ndarray:
    """The stand-in for TurbNet. It is told the optics, takes out the mean blur, and leaves the tilt."""
    padded = F.pad(as_float(as_tensor(frame)), (MARGIN,) * 4, "reflect")
    mtf = short_exposure_mtf(radial_frequency(padded.shape[1:]) * optics.sampling, optics.d_over_r0)
    gain = (1 + NOISE_TO_SIGNAL) * mtf / (mtf**2 + NOISE_TO_SIGNAL)
    sharp = torch.fft.irfft2(gain * torch.fft.rfft2(padded), padded.shape[1:])
    return Kind.of(frame).export(sharp[:, MARGIN:-MARGIN, MARGIN:-MARGIN])


def read_clip(path: Path, count: int, size: int) -> np.ndarray:
    clip = media.open_clip(path)
    if len(clip) < 2:
        raise InputError(f"{path} has one frame, but a clip needs at least 2.")
    return np.stack([square(frame, size, path) for frame in clip.select(slice(count))])


def loadable(names: Sequence[str], weights: Path | None, device: str | None) -> list[str]:
    found, where = [], choose_device(device)
    for name in (name for name in SOURCES if name in names):
        try:
            load_priors(PriorSettings(**{each: each == name for each in SOURCES}, weights=weights), where)
        except InputError as error:
            say(f"Going without {name}: {error}")
        else:
            found.append(name)
    return found


def ablations(priors: Sequence[str]) -> dict[str, list[str]]:
    """The priors of each fit, by its row's name: none, all but one, and all."""
    sets = [[], *([name for name in priors if name != left_out] for left_out in reversed(priors)), list(priors)]
    return {"+".join(["fit", *names]): names for names in sets}


def find_restorer(name: str) -> Method:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--restorer must name MODULE:FUNCTION, got {name}: {error}") from None


def main(
    folder: Annotated[Path, Argument(help="Clean clips: videos, or folders of frames.")],
    d_over_r0: Annotated[float, Option(min=0, max=MAX_D_OVER_R0)] = 2,
    size: Size = 540,
    frames: Annotated[int, Option(min=2, help="The most to take from the start of each clip.")] = 25,
    steps: Annotated[int, Option(min=1, max=MAX_STEPS)] = FieldSettings.steps,
    prior: Annotated[list[str], Option(help="The priors to try; one that can't be loaded is left out.")] = (*SOURCES,),
    weights: Annotated[Path | None, Option(help="A folder with the priors' weights, for offline use.")] = None,
    restorer: Annotated[
        str | None, Option(help="MODULE:FUNCTION from one NumPy frame to another, in place of a Wiener filter.")
    ] = None,
    only: Only = None,
    json_file: Json = None,
    overwrite: bool = False,
    seed: Seed = 0,
    device: str | None = None,
) -> None:
    """Simulate turbulence on each clip, restore it frame by frame, fit ConVRT to that, and score them all."""
    if unknown := [name for name in prior if name not in SOURCES]:
        raise InputError(f"There is no prior {unknown[0]}. --prior takes {', '.join(SOURCES)}.")
    restore_frame = find_restorer(restorer) if restorer else partial(wiener, Optics(d_over_r0))
    paths = [path for path in entries(folder) if path.is_dir() or path.suffix.lower() in CLIP_SUFFIXES]
    if not paths:
        raise InputError(f"{folder} holds no clip: neither a video nor a folder of frames.")
    truths = {path: read_clip(path, frames, size) for path in paths}
    media.check_outputs([json_file] if json_file else [], paths, overwrite)
    priors = loadable(prior, weights, device)

    def supervise(seen: np.ndarray) -> np.ndarray:
        return np.stack([restore_frame(frame) for frame in seen])

    def fit(on: list[str], seen: np.ndarray) -> np.ndarray:
        options = {"steps": steps, "weights": weights, "seed": seed} | {name: name in on for name in SOURCES}
        return restore_video(seen, preset="paper", supervision=supervise(seen), device=device, **options).frames

    methods: dict[str, Method] = {"supervision": supervise}
    methods |= {row: partial(fit, on) for row, on in ablations(priors).items()}
    methods["default"] = lambda seen: restore_video(seen, device=device).frames
    check_rows(only, methods)
    methods = {row: method for row, method in methods.items() if row in (only or methods)}

    title, scores = f"D/r0 = {d_over_r0:g}", {}
    perceptual = {"lpips": True, "weights": weights} if "lpips" in priors else {}
    for number, (path, truth) in enumerate(truths.items()):
        seen = simulate(truth, d_over_r0=d_over_r0, seed=seed + number, device=device)
        case = Case(restore_all(methods, seen, path.name), truth=truth, input=seen)
        scores |= compare({path.name: case}, device=device, **perceptual).scores
    say_means(title, Comparison(scores), "fit", "psnr")
    if json_file:
        options = {"size": size, "frames": frames, "steps": steps, "priors": priors, "restorer": restorer, "seed": seed}
        write_json(json_file, options, {title: Comparison(scores)})


if __name__ == "__main__":
    run(main)
