"""`turbulence evaluate`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from turbulence import media
from turbulence.cli.clip_sets import pair_clips
from turbulence.cli.options import Axes, Bayer, Channel, Device, Overwrite, parse_frames, parse_roi
from turbulence.cli.progress import show_progress
from turbulence.cli.text import say, say_table, say_wrote
from turbulence.errors import InputError

if TYPE_CHECKING:
    from turbulence.evaluation import Case, Comparison

STDOUT = "-"
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def evaluate(
    restored: Annotated[
        list[str],
        Argument(
            metavar="RESTORED",
            help="One path for each method: a picture, a video or a folder of frames. For several clips, a folder of "
            "videos or folders, or a path with {clip} for each clip's name; --truth and --input then follow suit.",
        ),
    ],
    truth: Annotated[str | None, Option(metavar="PATH", help="What the results should be, frame for frame.")] = None,
    source: Annotated[
        str | None, Option("--input", metavar="PATH", help="The footage that was restored. It is scored too.")
    ] = None,
    frames: Annotated[
        str, Option(metavar="A:B[:STEP]", help="Cut the truth and the input to these frames.", show_default="all")
    ] = ":",
    roi: Annotated[str | None, Option(metavar="X,Y,W,H", help="Cut the truth and the input to this region.")] = None,
    bayer: Bayer = None,
    axes: Axes = None,
    channel: Channel = None,
    border: Annotated[int, Option(metavar="N", help="Pixels left out of the scores on each side.")] = 8,
    match: Annotated[
        bool, Option("--match", help="First fit a shift, a gain and an offset, for a truth that was shot apart.")
    ] = False,
    lpips: Annotated[bool, Option("--lpips", help="Also give LPIPS, which needs the priors extra.")] = False,
    weights: Annotated[str | None, Option(metavar="FOLDER", help="Read LPIPS's weights from here.")] = None,
    device: Device = None,
    csv_file: Annotated[
        str | None, Option("--csv", metavar="FILE", help="Write the scores as CSV; - prints them.")
    ] = None,
    json_file: Annotated[
        str | None, Option("--json", metavar="FILE", help="Write the scores as JSON; - prints them.")
    ] = None,
    plots: Annotated[
        str | None, Option(metavar="FILE", help="Plot KLT tracks, x-t slices and the flow's total variation.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score restored stills or videos, with or without a truth."""
    selection, region = parse_frames(frames), None if roi is None else parse_roi(roi)
    if csv_file == json_file == STDOUT:
        raise InputError("Only one of --csv and --json can be printed. Give the other a file.")
    if plots is not None and Path(plots).suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"--plots must end in {', '.join(PLOT_SUFFIXES)}; got {plots}.")
    places = pair_clips([path for path in (truth, source, *restored) if path is not None])

    from turbulence.evaluation import Case, compare

    cases = {
        name: Case(
            {method: place[method] for method in restored},
            truth=truth and place[truth],
            input=source and media.open_clip(place[source], bayer=bayer, axes=axes, channel=channel),
            frames=selection,
            roi=region,
        )
        for name, place in places.items()
    }
    figures = {} if plots is None else _figure_paths(Path(plots), cases)
    outputs = [*(Path(file) for file in (csv_file, json_file) if file not in (None, STDOUT)), *figures]
    media.check_outputs(outputs, [path for case in cases.values() for path in case.paths], overwrite)

    with show_progress() if sys.stdout.isatty() else nullcontext() as progress:
        comparison = compare(
            cases, border=border, match=match, lpips=lpips, weights=weights, device=device, progress=progress
        )
    talking = STDOUT not in (csv_file, json_file)
    if talking:
        say_table(comparison.table())
        for note in _notes(comparison, truth, source, border):
            say(note)
    for file, text in ((csv_file, comparison.to_csv), (json_file, comparison.to_json)):
        if file is not None:
            _write(file, text())
    for path, case in figures.items():
        _plot(path, case)
    if talking and outputs:
        say_wrote(outputs)


def _figure_paths(path: Path, cases: dict[str, "Case"]) -> dict[Path, "Case"]:
    """With several clips, each video's name joins the file's."""
    videos = {name: case for name, case in cases.items() if len(case.reference) > 1}
    if not videos:
        raise InputError("--plots shows motion, which a still has none of. Leave it out.")
    return {path.with_stem(f"{path.stem}-{name}") if len(cases) > 1 else path: case for name, case in videos.items()}


def _plot(path: Path, case: "Case") -> None:
    from turbulence.evaluation.plots import plot_motion, render

    media.write_whole(path, render(plot_motion(case), path.suffix[1:].lower()))


def _write(file: str, text: str) -> None:
    data = text.encode(errors="backslashreplace")  # a file's name need not be UTF-8
    if file == STDOUT:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    else:
        media.write_whole(Path(file), data)


def _notes(comparison: "Comparison", truth: str | None, source: str | None, border: int) -> list[str]:
    notes = [f"A border of {border} pixels is left out."] if border else []
    if any(scores.e_warp is not None for scores in comparison.means.values()):
        if truth:
            notes.append("E_warp follows the truth's flow; lower is steadier.")
        else:
            notes.append("E_warp follows the input's flow. Blur lowers it, so the rank goes by jitter, in pixels.")
            notes.append("A result that is blurred, meaning softer than the input, gets no rank.")
            notes.append("A frozen picture has a low input PSNR where the scene moves.")
            if best := [method for method, scores in comparison.means.items() if scores.rank == 1]:
                notes.append(f"Steadiest without blurring: {', '.join(best)}.")
    if not (truth or source):
        notes.append("Give --truth or --input for more than sharpness.")
    return notes
