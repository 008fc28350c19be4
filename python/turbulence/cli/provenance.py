"""The hidden file beside a data set's output that tells what made it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import turbulence
from turbulence import media
from turbulence.cli.job import Job
from turbulence.errors import InputError
from turbulence.media.formats import may_be_frame
from turbulence.media.reading import reading

# Files count by their content, and the rest say only where the work is done.
_NO_BEARING = ("inputs", "supervision", "mask", "output", "json", "report", "overwrite", "work", "device")


def stamp(job: Job) -> str:
    """Changes whenever a file that the job reads may have. It reads none."""
    facts = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in _files(job)]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


class Provenance:
    def __init__(self, job: Job, path: Path) -> None:
        self._job, self.path = job, path

    def describe(self) -> bytes:
        """The file's content for this job."""
        job = self._job
        record = {
            "version": turbulence.__version__,
            "inputs": list(map(str, job.sources)),
            "stamp": stamp(job),
            "sha256": _digest(job),
            "options": self._options(),
            "outputs": list(map(self._relative, job.outputs)),
        }
        return f"{json.dumps(record, indent=2)}\n".encode()

    def check(self) -> bool:
        """Refuse an output that was not made from this job's input and options. False if there is no record."""
        job = self._job
        try:
            record = json.loads(self.path.read_bytes())
            difference = self._difference(record)
        except FileNotFoundError:
            return False
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError):
            difference = f"has a record that can't be read, {self.path}"
        if difference:
            raise InputError(f"{job.output} {difference}. Choose another output, or give --overwrite to replace it.")
        return True

    def _difference(self, record: dict[str, Any]) -> str | None:
        job, then, now = self._job, record["options"], self._options()
        if record["stamp"] != stamp(job) and record["sha256"] != _digest(job):
            return f"was made from another input: {record['inputs'][0]}, as it was then"
        if changed := [name for name in {**then, **now} if then.get(name) != now.get(name)]:
            return f"was made with another {' and '.join('--' + name.replace('_', '-') for name in changed)}"
        for output in job.outputs[1:]:
            if self._relative(output) not in record["outputs"] or not media.is_written(output):
                return f"exists, but no {output} that was made with it does"
        return None

    def _options(self) -> dict[str, Any]:
        options = self._job.options.items()
        return {name: value for name, value in options if value is not None and name not in _NO_BEARING}

    def _relative(self, output: str) -> str:
        """So that a data set may be moved."""
        return os.path.relpath(os.path.realpath(output), self.path.parent)


def _files(job: Job) -> list[Path]:
    listed = (sorted(filter(may_be_frame, path.glob("*"))) if path.is_dir() else [path] for path in job.sources)
    return [file for files in listed for file in files if file.is_file()]


def _digest(job: Job) -> str:
    """Of the files' content and, where there are several, of the names that order them."""
    digest, files = hashlib.sha256(), _files(job)
    for path in files:
        with reading(path), path.open("rb") as file:
            digest.update(os.fsencode(path.name) * (len(files) > 1) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
