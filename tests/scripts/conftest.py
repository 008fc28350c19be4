import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a line in the test's own folder, and gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", line.split())
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(str(SCRIPTS / f"{sys.argv[0]}.py"), run_name="__main__")
        return ended.value.code, "".join(capsys.readouterr())

    return run
