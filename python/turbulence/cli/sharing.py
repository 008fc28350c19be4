"""Each output's work folder, and how the processes that run one command share out its jobs.

Whoever holds a job's lock runs it and writes its outputs. A process with no job left takes pieces off the others, and
takes a job over if its owner dies. So nothing belongs to a rank, and torchrun may restart and renumber them.
"""

import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from filelock import Timeout

from turbulence import media
from turbulence.cli.job import Job
from turbulence.cli.provenance import Provenance, stamp
from turbulence.cli.text import say
from turbulence.errors import InputError
from turbulence.media.outputs import writing
from turbulence.tiling.locks import lock_at


class Outcome(Enum):
    DONE = auto()  # by this process, or by another rank of its launch
    SKIPPED = auto()  # the outputs were made from the same input and options
    UNCHECKED = auto()  # skipped too: the output exists, with no record of what made it


def ranks() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def _restarts() -> int:
    return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))


class _Ownerless(Exception):
    """The job that a process was helping with is finished, or its owner is dead."""


class Desk:
    """A job's work folder. Beside the pieces it may hold `writing`, from when the outputs began to be put in place,
    `done`, which tells other ranks that the outputs are this launch's, and a `left` mark for each rank that saw so."""

    def __init__(self, job: Job, in_data_set: bool) -> None:
        self.job, self._overwrite, self._in_data_set = job, job.options["overwrite"], in_data_set
        self._skips = in_data_set and not self._overwrite
        target = Path(os.path.realpath(job.output))
        name = target.name[:50]
        beside = target.parent / f".{name}.{zlib.crc32(os.fsencode(target.name)):08x}"
        if target.is_dir() and not os.access(target.parent, os.W_OK):  # a mounted disk, say
            beside = target / ".turbulence"
        self.folder = Path(f"{beside}.work")
        if job.options["work"] is not None:
            self.folder = Path(job.options["work"], f"{name}.{zlib.crc32(os.fsencode(target)):08x}.work")
        self._provenance = Provenance(job, Path(f"{beside}.made"))
        self._lock = lock_at(self.folder / "lock")

    def outcome(self) -> Outcome | None:
        """None while there is work to do. An output that is skipped, but that other footage made, is refused."""
        if not media.is_written(self.job.output):
            return None
        if self._is_done():
            return Outcome.DONE
        if not self._skips or self._has("writing"):
            return None
        return Outcome.SKIPPED if self._provenance.check() else Outcome.UNCHECKED

    def settle(self, wait: bool) -> Outcome | None:
        """Run the job, unless it is finished. None if another process has it and we don't `wait`."""
        try:
            while not self._lock.is_locked:
                self.folder.mkdir(exist_ok=True, parents=self.job.options["work"] is not None)
                with suppress(FileNotFoundError):  # its last owner has just removed the folder
                    self._lock.acquire(-1 if wait else 0)
        except Timeout:
            return None
        except OSError as error:
            place = self.job.options["work"] or self.job.output
            cause = error.strerror if self.folder.parent.is_dir() else f"there is no folder {self.folder.parent}"
            raise InputError(f"{place} can't be written: {cause}.") from error
        try:
            outcome = self.outcome() or self._run()
        except BaseException:
            if any(self.folder.glob("*/*.pt")) or self._has("writing"):
                say(f"The finished pieces are in {self.folder}; the same command goes on from them.")
            else:
                self._clear()
            raise
        else:
            self._clear()
        finally:
            self._lock.release()
            with suppress(OSError):  # unless it is empty, it is of use to someone
                self.folder.rmdir()
        return outcome

    def assist(self) -> None:
        def progress(stage: str, share: float) -> None:
            with suppress(Timeout), self._lock.acquire(0):
                raise _Ownerless

        say(f"Helping with {self.job.output}.")
        with suppress(Exception):  # the owner reports what is wrong with the job, and may clear the folder under us
            self.job.assist(self.folder, progress)

    def leave(self, for_good: bool) -> None:
        """The last rank to leave for good removes the folder."""
        if self._is_done():
            with suppress(FileNotFoundError):
                (self.folder / f"left-{_restarts()}-{os.environ.get('RANK')}").touch()
            if for_good and len(list(self.folder.glob(f"left-{_restarts()}-*"))) >= ranks():
                shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self) -> Outcome:
        def before_writing() -> None:
            self._mark("writing")
            with writing(self._provenance.path):
                self._provenance.path.unlink(missing_ok=True)

        for mark in (self.folder / "done", *self.folder.glob("left-*")):  # of an earlier launch
            mark.unlink(missing_ok=True)
        record = self._provenance.describe() if self._in_data_set or self._provenance.path.exists() else None
        self.job.run(self.folder, self._overwrite or self._has("writing"), before_writing)
        if record:
            media.write_whole(self._provenance.path, record)
        if ranks() > 1 and not self._skips:
            self._mark("done", self._launch())
        return Outcome.DONE

    def _is_done(self) -> bool:
        """A rank that comes back with no restart counted belongs to a later launch."""
        if ranks() == 1 or not (self.folder / "done").exists() or not self._has("done", self._launch()):
            return False
        left = self.folder.glob(f"left-*-{os.environ.get('RANK')}")
        return all(int(mark.name.split("-")[1]) < _restarts() for mark in left)

    def _launch(self) -> object:
        """Its name, and its outputs as it left them."""
        found = [path.stat() for path in map(Path, self.job.outputs) if path.is_file()]
        found += [path.stat() for path in sorted(Path(self.job.output).glob("[0-9]*"))]
        return os.environ.get("TORCHELASTIC_RUN_ID"), [(each.st_size, each.st_mtime_ns) for each in found]

    def _clear(self) -> None:
        """All but the lock, and the marks that other ranks have yet to see."""
        keep = ("lock", "done", "left") if self._is_done() else ("lock",)
        for path in self.folder.glob("*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif not path.name.startswith(keep):
                path.unlink(missing_ok=True)

    def _identity(self, more: object) -> bytes:
        """The command, and the state of what it reads."""
        return ascii((sorted(self.job.options.items()), stamp(self.job), more)).encode()

    def _mark(self, name: str, more: object = None) -> None:
        media.write_whole(self.folder / name, self._identity(more))

    def _has(self, name: str, more: object = None) -> bool:
        try:
            return (self.folder / name).read_bytes() == self._identity(more)
        except OSError:
            return False


def share_out(jobs: Sequence[Job], in_data_set: bool) -> Iterator[tuple[Job, Outcome | Exception]]:
    """Each job once it has ended, whoever ran it. None is left to others: torchrun ends all ranks if one fails."""
    desks, failed = [Desk(job, in_data_set) for job in jobs], False
    queue = [(desk, False) for desk in desks]
    for desk, wait in queue:
        outcome: Outcome | Exception | None
        try:
            if wait and not desk.outcome():
                desk.assist()
            outcome = desk.settle(wait) if wait else desk.outcome() or desk.settle(wait)
        except Exception as error:
            outcome, failed = error, True
        if outcome is None:
            queue.append((desk, True))
        else:
            yield desk.job, outcome
    restarting = failed and _restarts() < int(os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0"))
    for desk in desks:
        desk.leave(for_good=not restarting)


def take_own_gpu() -> None:
    if "LOCAL_RANK" in os.environ:
        import torch

        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
