import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import turbulence
from turbulence.cli.sharing import Desk
from turbulence.media import open_clip, outputs
from turbulence.tiling import locks

STACK = "--preset fast --sharpen 0 --device cpu --tile 128"

# The command, which logs each piece that it starts. On the first attempt, the last rank kills itself once three are
# started, and any other rank stays in its second piece until torchrun ends it. So nothing depends on who is faster.
WORKER = """
import os, signal, sys, time
from pathlib import Path
from turbulence.cli import main
from turbulence.restoration.windowed import schedule
from turbulence.tiling import locks

real, rank, log = schedule.restore_window, os.environ.get("RANK", "1"), Path("pieces.log")
is_first_attempt = not Path("killed").exists()
locks.LEASE = 3600  # a starved heartbeat is no death

def restore_window(*arguments):
    if not Path("out.mkv").exists():  # a helper may come too late, and is then turned away
        with log.open("a") as file:
            file.write(rank)
    if is_first_attempt and rank == "0" and log.read_text().count("0") == 2:
        time.sleep(3600)
    while is_first_attempt and rank == "1" and "RANK" in os.environ and len(log.read_text()) < 3:
        time.sleep(0.02)
    if is_first_attempt and rank == "1" and len(log.read_text()) >= 3:
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments)

schedule.restore_window = restore_window
sys.exit(main())
"""


@pytest.fixture(scope="module")
def clip(photo):
    """Two windows of three tiles."""
    return turbulence.simulate(np.tile(photo[50:74, :, 1], 2), d_over_r0=1.5, count=38, noise=0.004)


@pytest.fixture(scope="module")
def plain(clip):
    return turbulence.restore_video(clip, preset="fast", sharpen=0, device="cpu", tile=128).frames


@pytest.fixture(autouse=True)
def _files(clip):
    tifffile.imwrite("a.tif", clip)
    Path("worker.py").write_text(WORKER)


def launch(line):
    return subprocess.run([sys.executable, *line.split()], capture_output=True, text=True, timeout=1800, check=False)


def litter():
    return list(Path().rglob(".*"))


def test_a_killed_run_resumes(plain):
    line = f"worker.py restore a.tif -o out.mkv {STACK}"
    assert launch(line).returncode == -9
    assert not Path("out.mkv").exists()
    assert launch(line).returncode == 0
    assert len(Path("pieces.log").read_text()) == 6 + 1
    np.testing.assert_array_equal(list(open_clip("out.mkv")), plain)
    assert not litter()


def test_two_ranks_share_a_clip_and_survive_a_kill(plain):
    torchrun = "-m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    process = launch(f"{torchrun} --nproc-per-node 2 --max-restarts 1 worker.py restore a.tif -o out.mkv {STACK}")
    assert process.returncode == 0, process.stderr
    assert Path("killed").exists()
    assert set(log := Path("pieces.log").read_text()) == {"0", "1"}
    assert len(log) == 6 + 2  # each rank lost the piece that it had in hand
    assert np.abs(np.array(list(open_clip("out.mkv")), int) - plain).max() <= 1  # a rank has fewer threads
    assert not litter()


@pytest.mark.parametrize("output", ["out.png", "{stem}.png --overwrite"])
def test_a_late_rank_leaves_a_finished_output_alone(run, monkeypatch, output):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in 0, 1:
        monkeypatch.setenv("RANK", str(rank))
        outcome = run(f"restore a.tif -o {output} --frames 0:4 {STACK}")
        assert (outcome.status, "Wrote" in outcome.out) == (0, rank == 0)
    assert {path.suffix for path in litter()} <= {".made"}


@pytest.mark.parametrize(
    "later",
    [{}, {"WORLD_SIZE": "2", "RANK": "0"}, {"WORLD_SIZE": "2", "RANK": "1", "TORCHELASTIC_RUN_ID": "next"}],
    ids=["one process", "the same rank", "another launch"],
)
def test_a_mark_that_a_launch_left_stops_no_later_one(run, monkeypatch, later):
    for environment in ({"WORLD_SIZE": "2", "RANK": "0"}, later):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            assert "Wrote out.png" in run(f"restore a.tif -o out.png --overwrite --frames 0:4 {STACK}").out


def test_a_mark_does_not_vouch_for_an_output_that_has_changed(run, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        Path("out.png").write_bytes(b"stale")
        assert run(f"restore a.tif -o out.png --overwrite --frames 0:4 {STACK}").status == 0
        assert open_clip("out.png").first().shape == (24, 256)


@pytest.fixture
def claimed(monkeypatch):
    """The work folder of out.png, locked by a process on another machine that gives no sign of life."""
    monkeypatch.setattr(locks, "LEASE", 0.3)
    folder = Desk(SimpleNamespace(output="out.png", options={"overwrite": False, "work": None}), False).folder
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another-machine")
        with locks.lock_at(folder / "lock"):
            claim = (folder / "lock").read_bytes()
    assert b"another-machine" in claim
    (folder / "lock").write_bytes(claim)
    return folder


@pytest.mark.usefixtures("claimed")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_run_resumes_on_another_machine_without_flock(run, monkeypatch, code):
    def no_flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", no_flock)
    outcome = run(f"restore a.tif -o out.png --frames 0:4 {STACK}")
    assert (outcome.status, "Wrote out.png" in outcome.out) == (0, True)
    assert not litter()


def test_a_run_that_waits_outlives_the_folder_that_it_waits_in(run, monkeypatch, claimed):
    monkeypatch.setattr(Desk, "assist", lambda _: None)
    monkeypatch.setattr(time, "sleep", lambda _: shutil.rmtree(claimed))  # as its owner does at its end
    outcome = run(f"restore a.tif -o out.png --frames 0:4 {STACK}")
    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.parametrize("full_at", ["window-0-1.pt", "out.json"])
def test_a_full_disk_loses_nothing(run, monkeypatch, plain, full_at):
    def put_in_place(draft, path):
        if path.name == full_at:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(draft, path)

    real, command = outputs.put_in_place, f"restore a.tif -o out/ --json out.json {STACK}"
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "put_in_place", put_in_place)
        outcome = run(command)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "No space left" in outcome.err
    assert "the same command goes on" in outcome.out

    monkeypatch.setattr("turbulence.restoration.windowed.schedule.restore_window", None)
    assert run(command).status == 0
    np.testing.assert_array_equal(list(open_clip("out")), plain)
    assert not litter()
