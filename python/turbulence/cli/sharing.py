"""Each output's work folder, and how the processes that run one command share out its jobs.

Whoever holds a job's lock runs it and writes its outputs. A process with no job left takes pieces off the others, and
takes a job over if its owner dies. So nothing belongs to a rank, and torchrun may restart and renumber them.
"""

import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from turbulence import media
from turbulence.cli.job import Job
from turbulence.cli.text import say
from turbulence.errors import InputError


def ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


class _Ownerless(Exception):
    """The job that a process was helping with is finished, or its owner is dead."""


class Desk:
    """A job's work folder. Beside the pieces it may hold `writing`, from when the outputs began to be put in place,
    and `done`, which tells other ranks that the outputs are this command's and not older ones."""

    def __init__(self, job: Job, skip_finished: bool) -> None:
        self.job, self._overwrite = job, job.options["overwrite"]
        self._skips = skip_finished and not self._overwrite
        target = Path(os.path.realpath(job.output))
        name = target.name[:50]
        if job.options["work"] is not None:
            self.folder = Path(job.options["work"], f"{name}.{zlib.crc32(os.fsencode(target)):08x}.work")
        elif target.is_dir() and not os.access(target.parent, os.W_OK):  # a mounted disk, say
            self.folder = target / ".work"
        else:
            self.folder = target.parent / f".{name}.{zlib.crc32(os.fsencode(target.name)):08x}.work"
        self._lock = FileLock(self.folder / "lock")

    def is_finished(self) -> bool:
        return media.is_written(self.job.output) and (self._has("done") or (self._skips and not self._has("writing")))

    def settle(self, wait: bool) -> bool:
        """Run the job, unless it is finished. False if another process has it and we don't `wait`."""
        try:
            self.folder.mkdir(exist_ok=True, parents=self.job.options["work"] is not None)
            self._lock.acquire(-1 if wait else 0)
        except Timeout:
            return False
        except OSError as error:
            if self.is_finished():  # and its owner has just removed the folder
                return True
            place = self.job.options["work"] or self.job.output
            cause = error.strerror if self.folder.parent.is_dir() else f"there is no folder {self.folder.parent}"
            raise InputError(f"{place} can't be written: {cause}.") from error
        try:
            if not self.is_finished():
                self.job.run(self.folder, self._overwrite or self._has("writing"), lambda: self._mark("writing"))
                if ranks() > 1 and not self._skips:
                    self._mark("done")
        except BaseException:
            if any(self.folder.glob("*/*.pt")) or self._has("writing"):
                say(f"The finished pieces are in {self.folder}; the same command goes on from them.")
            elif not self._has("done"):
                shutil.rmtree(self.folder, ignore_errors=True)
            raise
        else:
            self._clear()
        finally:
            self._lock.release()
        return True

    def assist(self) -> None:
        def progress(stage: str, share: float) -> None:
            with suppress(Timeout), self._lock.acquire(0):
                raise _Ownerless

        say(f"Helping with {self.job.output}.")
        with suppress(Exception):  # the owner reports what is wrong with the job, and may clear the folder under us
            self.job.assist(self.folder, progress)

    def leave(self) -> None:
        """The last rank to leave removes the folder."""
        if self._has("done"):
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            with suppress(FileNotFoundError):
                (self.folder / f"left-{attempt}-{os.environ.get('RANK')}").touch()
            if len(list(self.folder.glob(f"left-{attempt}-*"))) >= ranks():
                shutil.rmtree(self.folder, ignore_errors=True)

    def _clear(self) -> None:
        (self.folder / "writing").unlink(missing_ok=True)  # before the lock goes
        for folder in self.folder.glob("*/") if self._has("done") else [self.folder]:
            shutil.rmtree(folder, ignore_errors=True)

    def _identity(self) -> bytes:
        """The command, and the size and age of what it reads."""
        files = [file for path in self.job.sources for file in (path, *path.glob("*")) if file.is_file()]
        stamps = sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
        return ascii((sorted(self.job.options.items()), stamps)).encode()

    def _mark(self, name: str) -> None:
        media.write_whole(self.folder / name, self._identity())

    def _has(self, name: str) -> bool:
        try:
            return (self.folder / name).read_bytes() == self._identity()
        except OSError:
            return False


def _reraise(job: Job, error: Exception) -> None:
    raise error


def share_out(jobs: Sequence[Job], skip_finished: bool, failed: Callable[[Job, Exception], None] = _reraise) -> None:
    """Return once every job is finished or has failed, whoever ran it: torchrun ends all ranks if one fails."""
    desks, failures = [Desk(job, skip_finished) for job in jobs], []

    def settle(desk: Desk, wait: bool) -> bool:
        try:
            return desk.settle(wait)
        except Exception as error:
            failed(desk.job, error)
            failures.append(desk)
            return True

    for desk in [desk for desk in desks if not (desk.is_finished() or settle(desk, wait=False))]:
        if not desk.is_finished():
            desk.assist()
        settle(desk, wait=True)
    if not failures:  # otherwise torchrun will start the command again
        for desk in desks:
            desk.leave()


def take_own_gpu() -> None:
    if "LOCAL_RANK" in os.environ:
        import torch

        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
