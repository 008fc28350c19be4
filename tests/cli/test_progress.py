import pytest

from turbulence.cli.progress import show_progress


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("rich.console.monotonic", lambda: now[0])
    return now


def work(clock):
    """The first half of a job of 128 steps, which take a second each."""
    with show_progress() as progress:
        for step in range(65):
            clock[0] = step
            progress("read" if step < 20 else "fit", step / 128)


def test_log_gets_a_plain_line_for_each_tenth(clock, capsys):
    work(clock)
    assert capsys.readouterr().out.splitlines() == [
        "   0% read",
        "  10% read, 0:01:55 left",
        "  20% fit, 0:01:42 left",
        "  30% fit, 0:01:29 left",
        "  41% fit, 0:01:16 left",
        "  50% fit, 0:01:04 left",
    ]


def test_terminal_gets_a_bar_with_the_time_left(clock, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    work(clock)
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("fit", "━", "50%", "01:04"))
