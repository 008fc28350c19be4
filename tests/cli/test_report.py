import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from turbulence import media
from turbulence.cli import report
from turbulence.evaluation import psnr
from turbulence.evaluation import report as page
from turbulence.motion.tilt_statistics import TiltCorrelation

CURVES = TiltCorrelation([0, 8, 16], [1, 0.8, 0.6], [1, 0.9, 0.7])


class Page(HTMLParser):
    def __init__(self, before, after, *cut, title="clip", d_over_r0=2.5, curves=CURVES):
        super().__init__()
        result = SimpleNamespace(d_over_r0=d_over_r0, sampling=2, tilt_rms=1, noise=0.01, tilt_correlation=curves)
        report.write_report(Path("report.html"), result, before, after, title, *cut)
        self.source, self.elements, self.texts = Path("report.html").read_text(encoding="utf-8"), [], []
        self.feed(self.source)
        self.pictures = {found["alt"]: found["src"] for tag, found in self.elements if tag == "img"}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def picture(self, name):
        data = base64.b64decode(self.pictures[name].partition(",")[2])
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.fixture(autouse=True)
def _a_short_summary(monkeypatch):
    monkeypatch.setattr(report, "summary", lambda result: "Done.")


def test_a_stills_page_is_whole_exact_and_keeps_names_as_text(frames):
    title = "</title><script>alert(1)</script>{{ 7*7 }} é"
    found = Page(frames, [frames[3]], title=f"{title}\udcff")
    assert found.texts.count(f"{title}\\udcff") == 2
    assert [tag for tag, _ in found.elements].count("script") == 1
    assert "2.50" in found.texts
    assert list(found.pictures) == ["After", "Before", "Tilt correlation against distance"]
    assert all(each.get("src", "data:").startswith("data:") and "href" not in each for _, each in found.elements)
    assert (found.picture("Before") == frames[0]).all()
    assert (found.picture("After") == frames[3]).all()


def test_a_videos_page_has_the_plots_and_gets_past_a_damaged_frame(frames):
    Path("in/9.png").write_bytes(b"broken")
    after = frames[1:5, 4:36, 2:42]
    nothing = {"d_over_r0": None, "curves": TiltCorrelation([], [], [])}
    found = Page(media.open_clip("in"), after, slice(1, 5), (2, 4, 40, 32), **nothing)
    assert "not estimated" in found.texts
    plots = [f"{plot}, {side}" for plot in ("KLT tracks", "x-t slice") for side in ("before", "after")]
    assert list(found.pictures)[2:] == [*plots, "Histogram of total variation"]
    assert psnr(found.picture("Before"), after[0]) > 30


def test_the_slider_of_a_long_noisy_clip_keeps_to_its_budget(monkeypatch):
    monkeypatch.setattr(page, "_BYTES", 200_000)
    monkeypatch.setattr(page, "_motion", lambda *_: None)
    clip = [np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)] * 100_000
    found = Page(clip, clip)
    pictures = re.findall(r"data:image/jpeg;base64,([^\"]*)", found.source)
    assert len(pictures) == 2 * 48
    assert sum(len(base64.b64decode(picture)) for picture in pictures) <= 200_000
    assert "48 of the 100000 frames" in found.source


def test_thermal_counts_are_shown_with_one_stretch(frames):
    counts = frames[..., 0].astype(np.uint16) + 20_000
    found = Page(counts, [counts[0] + 20])
    before, after = (found.picture(side).astype(float) for side in ("Before", "After"))
    assert np.ptp(before) > 240
    assert np.median(after - before) == pytest.approx(20, abs=5)
