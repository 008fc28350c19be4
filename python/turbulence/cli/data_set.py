"""Many clips in one command, each with an output named after it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turbulence import media
from turbulence.cli.failures import explain
from turbulence.cli.job import Job
from turbulence.cli.sharing import Outcome, share_out
from turbulence.cli.text import complain, say
from turbulence.errors import InputError, listed
from turbulence.preprocess.remarks import counted

STEM = "{stem}"
_NAMED = ("output", "json", "report", "supervision", "mask")


def restore_data_set(options: Mapping[str, Any]) -> int:
    """The exit status: that of the first clip to fail."""
    clips = media.split_inputs(options["inputs"], options["axes"])
    patterns = {name: options[name] for name in _NAMED if options[name] is not None}
    for name, pattern in patterns.items():
        if STEM not in pattern and len(clips) > 1 and name != "mask":
            raise InputError(f"--{name} {pattern} would serve all {len(clips)} clips. Put {STEM} in it.")
    jobs = [
        Job(
            {**options, "inputs": list(map(str, clip.paths))}
            | {name: pattern.replace(STEM, clip.stem) for name, pattern in patterns.items()}
        )
        for clip in clips
    ]
    _check_apart(jobs)
    jobs[0].check_options()
    for output in (output for job in jobs for output in job.outputs):
        try:
            Path(output).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{output} can't be written: {error.strerror}.") from error

    total = counted(len(jobs), "clip")
    say(f"Restoring {total} to {'video' if media.wants_video(jobs[0].output) else 'stills'}.")
    taken = {path for clip in clips for path in clip.paths}
    for path in dict.fromkeys(map(Path, options["inputs"])):
        if path not in taken:
            say(f"Skipped {path}: it is not footage.")
    statuses, skipped = [], 0
    for job, outcome in share_out(jobs, in_data_set=True):
        name = listed(job.options["inputs"])
        if isinstance(outcome, Exception):
            message, status = explain(outcome, "restore")
            complain(f"{name} failed: {message}")
            statuses.append(status)
        else:
            say(_ending(name, job, outcome))
            skipped += outcome is not Outcome.DONE
    others = "".join(f"; {count} {word}" for count, word in ((skipped, "skipped"), (len(statuses), "failed")) if count)
    say(f"{len(jobs) - skipped - len(statuses)} of {total} done{others}.")
    return statuses[0] if statuses else 0


def _ending(name: str, job: Job, outcome: Outcome) -> str:
    if outcome is Outcome.DONE:
        return f"Done with {name}."
    if outcome is Outcome.SKIPPED:
        return f"Skipped {name}: {job.output} was made from it, with these options."
    missing = "".join(f" {output} is not written." for output in job.outputs if not media.is_written(output))
    return f"Skipped {name}, unchecked: {job.output} exists, with no record of what made it.{missing}"


def _check_apart(jobs: list[Job]) -> None:
    """A clash would pass for a clip that is finished. Names that differ only in case clash on macOS and Windows."""

    def key(path: str | Path) -> str:
        return os.path.realpath(path).casefold()

    sources = {key(path) for job in jobs for path in job.sources}
    owners: dict[str, Job] = {}
    for job in jobs:
        for output in job.outputs:
            if key(output) in sources:
                raise InputError(f"{output} is one of the inputs, and is never written over. Choose another output.")
            if (owner := owners.setdefault(key(output), job)) is not job:
                raise InputError(f"{owner.sources[0]} and {job.sources[0]} would both be written to {output}.")
