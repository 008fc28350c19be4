from pathlib import Path

from numpy.testing import assert_array_equal

import turbkern
from turbulence.cli import demo
from turbulence.evaluation import psnr
from turbulence.media import read_still, write_still


def test_demo_restores_scores_and_draws(run, monkeypatch):
    truth = read_still(demo.PICTURE)[24:88, 80:144]
    write_still(Path("face.png"), truth)
    monkeypatch.setattr(demo, "PICTURE", Path("face.png"))
    demo.OUTPUT.write_text("from an earlier run")

    outcome = run("demo --device cpu")
    assert (outcome.status, outcome.err) == (0, "")

    sheet = read_still(demo.OUTPUT)
    panels = sheet[demo.LABEL_HEIGHT : -demo.MARGIN].reshape(64, 4, -1, 3)[:, :, demo.MARGIN : -demo.MARGIN]
    assert_array_equal(panels[:, 3], truth)
    assert sheet[: demo.LABEL_HEIGHT].min() < 64  # the labels' ink

    rows = [line.replace(" dB", "").split()[-4:] for line in outcome.out.splitlines() if " dB" in line]
    assert [row[0] for row in rows] == [f"{psnr(panels[:, index], truth):.2f}" for index in range(3)]
    frame, mean, restored = (float(row[2]) for row in rows)
    assert restored > max(frame, mean) + 1
    assert all(op in outcome.out for op in turbkern.backends("cpu"))
