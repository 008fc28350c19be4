import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch

import turbkern
import turbulence


def test_version(run):
    assert run("--version") == (0, f"turbulence {turbulence.__version__}\n", "")


def test_no_command(run):
    assert run("") == (2, "", "turbulence: Give a command: restore, simulate, evaluate, demo or info.\n")


def test_info_gives_each_op_its_back_end_and_reason(run):
    outcome = run("info")
    rows = [line.split() for line in outcome.out.splitlines()]
    assert outcome.status == 0
    for op, backend in turbkern.backends("cpu").items():
        assert f"{op} {backend.name} {backend.reason}".split() in rows
    assert ["torch", metadata.version("torch")] in rows


@pytest.mark.parametrize(("arguments", "status"), [("restore --help", 0), ("restore in -o absent/out.png", 2)])
def test_help_and_early_refusals_do_not_load_torch(frames, arguments, status):
    command = [sys.executable, "-X", "importtime", "-m", "turbulence", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    modules = {line.split()[-1] for line in process.stderr.splitlines()}
    assert process.returncode == status
    assert "typer" in modules
    assert "torch" not in modules


@pytest.mark.parametrize(
    ("work", "status", "line"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130, "Interrupted."),
        (lambda: torch.empty(2**60, dtype=torch.uint8), 3, "Out of memory."),
        (lambda: bytearray(2**60), 3, "Out of memory."),
        (lambda: 1 / 0, 1, "Unexpected ZeroDivisionError: division by zero"),
    ],
    ids=["Ctrl-C", "torch's memory", "Python's memory", "bug"],
)
def test_failure_during_the_work(run, frames, monkeypatch, request, work, status, line):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr(turbulence, "restore_image", lambda *_, **__: work())
    outcome = run("restore in -o out.png --json out.json")
    assert outcome.status == status
    assert outcome.err.startswith(f"turbulence: {line}")
    assert outcome.err.count("\n") == 1
    assert list(Path().iterdir()) == [Path("in")]


def test_the_way_out_of_memory_suits_the_command(run, frames, monkeypatch):
    for name in ("restore_image", "simulate_stream"):
        monkeypatch.setattr(turbulence, name, lambda *_, **__: bytearray(2**60))
    for line in ("restore in -o out.png", "restore in -o {stem}.png"):
        assert "--tile" in run(line).err
    outcome = run("simulate in -o out/ --d-over-r0 1")
    assert outcome == (3, "", "turbulence: Out of memory. Shrink the pictures, or use another --device.\n")


def test_debug_variable_lets_the_exception_through(run, monkeypatch):
    monkeypatch.setenv("TURBULENCE_DEBUG", "1")
    with pytest.raises(ValueError, match="does not exist"):
        run("restore absent -o out.png")
