"""Many clips in one command, each with an output named after it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turbulence import media
from turbulence.cli.failures import explain
from turbulence.cli.job import Job
from turbulence.cli.sharing import share_out
from turbulence.cli.text import complain, say
from turbulence.errors import InputError
from turbulence.preprocess.remarks import counted

STEM = "{stem}"
_NAMED = ("output", "json", "report", "supervision")


def restore_data_set(options: Mapping[str, Any]) -> int:
    """The exit status: that of the first clip to fail."""
    clips = media.split_inputs(options["inputs"])
    patterns = {name: options[name] for name in _NAMED if options[name] is not None}
    for name, pattern in patterns.items():
        if STEM not in pattern and len(clips) > 1:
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

    found = 0 if options["overwrite"] else sum(media.is_written(job.output) for job in jobs)
    skipped = f", skipping {found} whose output exists" * (found > 0)
    total = counted(len(jobs), "clip")
    say(f"Restoring {total} to {'video' if media.wants_video(jobs[0].output) else 'stills'}{skipped}.")
    statuses = []

    def failed(job: Job, error: Exception) -> None:
        message, status = explain(error, "restore")
        complain(f"{job.sources[0]} failed: {message}")
        statuses.append(status)

    share_out(jobs, skip_finished=True, failed=failed)
    say(f"{len(jobs) - len(statuses)} of {total} done{f'; {len(statuses)} failed' * bool(statuses)}.")
    return statuses[0] if statuses else 0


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
